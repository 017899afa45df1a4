"""Learning a new version of a fingerprint from its traffic."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voicedrift import limits
from voicedrift.errors import InvalidInput
from voicedrift.voice.fingerprint import Fingerprint


@dataclass(frozen=True)
class ThresholdRow:
    """How well alerts above `threshold` find the replies labelled off voice."""

    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Learned:
    fingerprint: Fingerprint
    #: Replies learnt as in voice, learnt as off voice, and left out.
    used: int
    contrasted: int
    dropped: int
    #: The share of the log's judged replies that alert; after, each is scored held out.
    alert_rate_before: float
    alert_rate_after: float
    #: Empty, and None, unless the log has both labels.
    table: list[ThresholdRow]
    recommended: float | None


def learn(
    fp: Fingerprint,
    texts: Sequence[str],
    labels: Sequence[bool | None] | None = None,
    groups: Sequence[Hashable] | None = None,
    *,
    threshold: float = 0.30,
) -> Learned:
    marks = np.array([None] * len(texts) if labels is None else labels, object)
    own, off, unknown = (np.equal(marks, np.array(mark)) for mark in (True, False, None))

    def scores(fingerprint: Fingerprint) -> list[float]:
        return [s.score for s in fingerprint.score(texts, distances=[0.0] * len(texts))]

    before = np.array(scores(fp))
    if unknown.any() and not own.any() and np.median(before[unknown]) > 0.7:
        raise InvalidInput("Most of this log is plainly in another voice; check the persona.")
    own |= unknown & (before <= np.quantile(before, 0.8))

    def refit(rows: np.ndarray) -> Fingerprint:
        replies = [*fp.replies, *(texts[row] for row in np.flatnonzero(own & rows))]
        contrast = [*fp.contrast, *(texts[row] for row in np.flatnonzero(off & rows))]
        built = Fingerprint.from_replies(replies[: limits.FINGERPRINT_REPLIES], contrast)
        return replace(built, embedder=fp.embedder, mean_vector=fp.mean_vector)

    odd = np.arange(len(texts)) % 2 == 1
    after = np.where(odd, scores(refit(~odd)), scores(refit(odd)))
    table = []
    for limit in (0.2, 0.3, 0.45) if off.any() else ():
        alerts = (after > limit) & ~unknown
        hits = float((alerts & off).sum())
        flagged, wanted = int(alerts.sum()), int(off.sum())
        table.append(
            ThresholdRow(
                limit, hits / max(flagged, 1), hits / wanted, 2 * hits / (flagged + wanted)
            )
        )
    return Learned(
        refit(odd | ~odd),
        int(own.sum()),
        int(off.sum()),
        int((~own & ~off).sum()),
        float((before > threshold).mean()),
        float((after > threshold).mean()),
        table,
        max(table, key=lambda row: row.f1).threshold if table else None,
    )
