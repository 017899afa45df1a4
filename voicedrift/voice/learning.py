"""Learning a new version of a fingerprint from its traffic."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from voicedrift import limits
from voicedrift.errors import InvalidInput
from voicedrift.text import storable
from voicedrift.voice.building import build_voice, wording
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.fingerprint import CONTRAST_REPLIES, Fingerprint, group_names
from voicedrift.voice.kinship import is_another_voice
from voicedrift.voice.prose import voice_text
from voicedrift.voice.terms import Floats

Mask = NDArray[np.bool_]

THRESHOLDS = (0.15, 0.20, 0.25, 0.30, 0.35, 0.40, 0.45, 0.50, 0.60, 0.70)

#: The most replies that one log adds to each side of a fingerprint.
_NEW_REPLIES = 400
_FEWEST_UNLABELLED = 10
#: Unlabelled replies are first trusted by rank, then by their held-out score.
_TRUSTED_SHARE = 0.8
_TRUSTED_SCORE = 0.45
_ROUNDS = 2
#: A log is checked for being another voice from five times the usual share of alerts.
_SUSPICIOUS_SHARE = 0.25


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
    #: The log's replies learnt as in voice, learnt as off voice, and left out: those that are
    #: suspect, too short to judge, copies, or more than a fingerprint needs.
    used: int
    contrasted: int
    dropped: int
    #: The share of the log's judged replies that alert, each scored by a model not fitted on it.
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
    threshold: float = DEFAULT_THRESHOLD,
) -> Learned:
    """Add a log's replies to a fingerprint. A label is True in voice, False off voice, or None.

    Most unlabelled replies are taken to be in voice.
    """
    log = _Log(fp, texts, groups)
    if labels is not None and len(labels) != len(texts):
        raise InvalidInput(f"Got {len(labels)} labels for {len(texts)} replies; pass one for each.")
    marks = np.array([None] * len(texts) if labels is None else labels, np.float64)
    before = log.scores(fp)
    judged = ~np.isnan(before)
    own, off, unlabelled = judged & (marks == 1), judged & (marks == 0), judged & np.isnan(marks)
    if not (own | off).any() and unlabelled.sum() < _FEWEST_UNLABELLED:
        raise InvalidInput(
            f"The log has {judged.sum()} replies long enough to judge; learning without labels "
            f"needs at least {_FEWEST_UNLABELLED}."
        )

    learnt = log.refit(own, off) if (own | off).any() else fp
    if unlabelled.sum() >= _FEWEST_UNLABELLED:
        learnt = _learn_unlabelled(log, learnt, own, off, unlabelled)
    after = log.scores(learnt)

    used = len(set(learnt.replies) - set(fp.replies))
    contrasted = len(set(learnt.contrast) - set(fp.contrast))
    table = _table(after[own], after[off]) if own.any() and off.any() else []
    best = max(table, key=lambda row: (row.f1, -abs(row.threshold - threshold)), default=None)
    return Learned(
        learnt,
        used,
        contrasted,
        len(texts) - used - contrasted,
        float((before[judged] > threshold).mean()),
        float((after[judged] > threshold).mean()),
        table,
        None if best is None else best.threshold,
    )


def _learn_unlabelled(
    log: "_Log", learnt: Fingerprint, own: Mask, off: Mask, unlabelled: Mask
) -> Fingerprint:
    scores = log.scores(learnt)
    alerting = float((scores[unlabelled] > DEFAULT_THRESHOLD).mean())
    if alerting > _SUSPICIOUS_SHARE and is_another_voice(
        learnt.replies, log.texts[unlabelled].tolist()
    ):
        raise InvalidInput(
            f"The log is plainly in another voice: {alerting:.0%} of its replies alert, and they "
            "lack what marks this one. Check the persona, or label the replies that are in voice."
        )
    trusted = scores <= np.quantile(scores[unlabelled], _TRUSTED_SHARE)
    for _ in range(_ROUNDS):
        trusted = log.scores(log.refit(own | unlabelled & trusted, off)) <= _TRUSTED_SCORE
    return log.refit(own | unlabelled & trusted, off)


class _Log:
    """A log's replies, and the fingerprints that come of adding some of them to `base`."""

    def __init__(
        self, base: Fingerprint, texts: Sequence[str], groups: Sequence[Hashable] | None
    ) -> None:
        if isinstance(texts, str):
            raise InvalidInput("Pass the log's replies as a list of strings, not as one string.")
        self.base = base
        self.texts = np.array([storable(text) for text in texts], object)
        self.keys = _keys(self.texts.tolist())
        self.groups = (None,) * len(texts) if groups is None else group_names(groups, len(texts))
        # A long log is sampled a whole conversation at a time, so the rest stay truly held out.
        members: dict[Hashable, list[int]] = {}
        for row, group in enumerate(self.groups):
            members.setdefault(row if group is None else group, []).append(row)
        shuffled = random.Random(0).sample(list(members.values()), len(members))
        self.order = [row for rows in shuffled for row in rows]

    def scores(self, fp: Fingerprint) -> Floats:
        """NaN where not judged. A reply that `fp` learnt from gets its held-out score."""
        held_out = dict(
            zip(_keys(fp.replies + fp.contrast), to_score(fp.voice.held_out), strict=True)
        )
        direct = fp.voice_scores(self.texts.tolist())
        scores = [held_out.get(key, score) for key, score in zip(self.keys, direct, strict=True)]
        return np.where(np.isnan(direct), np.nan, scores)

    def refit(self, own: Mask, off: Mask) -> Fingerprint:
        base = self.base
        replies = self._merge(base.replies, own, off, limits.FINGERPRINT_REPLIES)
        contrast = tuple(self._merge(base.contrast, off, own, CONTRAST_REPLIES))
        known = dict(zip(self.texts, self.groups, strict=True))
        known.update(zip(base.replies, base.groups or (), strict=False))
        groups = tuple(known.get(reply) for reply in replies)
        voice = build_voice(replies, contrast, groups)
        return replace(base, replies=tuple(replies), contrast=contrast, groups=groups, voice=voice)

    def _merge(self, old: Sequence[str], added: Mask, removed: Mask, room: int) -> list[str]:
        """When room runs out the earliest replies stay, since they define the voice."""
        gone = {self.keys[row] for row in removed.nonzero()[0]}
        kept = {key: text for key, text in zip(_keys(old), old, strict=True) if key not in gone}
        fresh = {self.keys[row]: self.texts[row] for row in self.order if added[row]}
        new = [text for key, text in fresh.items() if key not in kept][:_NEW_REPLIES]
        return [*list(kept.values())[: room - len(new)], *new]


def _keys(replies: Sequence[str]) -> list[str]:
    return [wording(voice_text(reply)) for reply in replies]


def _table(own: Floats, off: Floats) -> list[ThresholdRow]:
    rows = []
    for threshold in THRESHOLDS:
        caught, false = int((off > threshold).sum()), int((own > threshold).sum())
        precision, recall = caught / max(caught + false, 1), caught / len(off)
        rows.append(
            ThresholdRow(threshold, precision, recall, 2 * caught / (caught + false + len(off)))
        )
    return rows
