"""A new fingerprint version learnt from traffic and its labels, on request."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from sqlmodel import col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict, VoicedriftError
from voicedrift.models import Reply
from voicedrift.models.database import reading, writing
from voicedrift.personas import contracts, fingerprints, measurement
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.samples import group_of
from voicedrift.voice import Sample
from voicedrift.voice.learning import Mask, learn
from voicedrift.voice.rules import without_allowed
from voicedrift.voice.terms import Floats

#: How many of a log's replies are looked at.
REPLIES = 2000

_THRESHOLDS = {
    "voice": (0.15, 0.20, 0.25, 0.30, 0.35, 0.40, 0.45, 0.50, 0.60, 0.70),
    "cosine": tuple(step / 20 for step in range(1, 20)),
}
_ONLY_ALERTS = (
    "Only alerts are labelled, so missed drift cannot be counted: there is no recall and no "
    "recommended threshold. Label some replies that passed, too."
)


class Flagged(BaseModel):
    """Of the judged replies with one label, how many alert. `after` is cross-validated."""

    labelled: int
    before: int
    after: int


class ThresholdRow(BaseModel):
    """How well alerts above `threshold` find the replies labelled off voice."""

    threshold: float
    precision: float
    recall: float
    f1: float


class Calibration(BaseModel):
    persona: str
    previous_version: int
    version: int = Field(description="The same as before if there was nothing to learn.")
    threshold: float
    scoring: str = Field(description="The score that all these figures are about.")
    used: int
    contrasted: int
    unlearnt: int = Field(description="Replies whose label was taken back or changed.")
    dropped: int
    alert_rate_before: float
    alert_rate_after: float
    false_alarms: Flagged
    caught: Flagged
    table: list[ThresholdRow] = Field(description="Empty unless recall can be measured.")
    recommended: float | None
    notes: list[str]


class Log(NamedTuple):
    samples: list[Sample]
    #: For stored traffic: each reply's distance, and whether it alerted when it was said.
    distances: list[float] | None = None
    alerted: list[bool] | None = None


def from_file(name: str, replies: Sequence[LoggedReply]) -> Log:
    return Log([Sample(r.text, r.label, group_of(r), origin=r.id or name) for r in replies])


def stored(name: str) -> Log:
    """The persona's labelled replies and those that were, then its latest unlabelled ones."""
    own = select(Reply).where(Reply.persona == name, col(Reply.draft).is_not(None))
    own = own.order_by(col(Reply.created_at).desc()).limit(REPLIES)
    with reading() as db:
        snapshot = contracts.snapshot_of(db, name)
    lessons = fingerprints.load(snapshot.fingerprint_id).lessons
    were_labelled = col(Reply.id).in_([one.origin for one in lessons if one.label is not None])
    with reading() as db:
        queries = own.where(were_labelled), own.where(col(Reply.label).is_not(None)), own
        found = [list(db.exec(query)) for query in queries]
    rows = list({row.id: row for rows in found for row in rows}.values())[:REPLIES]
    return Log(
        [Sample(str(row.draft), row.label, row.conversation_id, row.id) for row in rows],
        [row.distance or 0.0 for row in rows],
        [row.alerted_at is not None for row in rows],
    )


def calibrate(name: str, log: Log) -> Calibration:
    with reading() as db:
        snapshot = contracts.snapshot_of(db, name)
    active = fingerprints.load(snapshot.fingerprint_id)
    samples = [one._replace(text=without_allowed(snapshot.rules, one.text)) for one in log.samples]
    learned = learn(active, samples)
    before, after, notes = learned.before, learned.after, learned.notes
    judged = ~np.isnan(before)
    if snapshot.scoring == "cosine":
        before = after = np.array(log.distances or _distances(snapshot, samples)).clip(0, 1)
        notes.append("Learning moves no cosine distance; it serves slow drift alone.")

    version = snapshot.version
    if learned.fingerprint is not active:
        note = f"{learned.used:,} replies learnt as in voice, {learned.contrasted:,} as off voice."
        with writing() as db:
            persona = fingerprints.lock_persona(db, name)
            if not snapshot.is_current(persona):
                raise Conflict(f"Persona {name!r} got another fingerprint meanwhile; try again.")
            # Unlabelled traffic has done what settling would.
            settles = snapshot.settles and all(
                one.label is not None for one in learned.fingerprint.lessons
            )
            version = fingerprints.add_successor(
                db, persona, learned.fingerprint, "calibration", note, settles=settles
            )

    own, off = (judged & [one.label is label for one in samples] for label in (True, False))
    alerts_before, alerts_after = before > snapshot.threshold, after > snapshot.threshold
    alerted = np.array(log.alerted or alerts_before)
    only_alerts = alerted[own | off].all()
    if off.any() and only_alerts:
        notes.append(_ONLY_ALERTS)
    measurable = own.any() and off.any() and not only_alerts
    stands_for = _weights(alerted, judged, own | off)
    thresholds = _THRESHOLDS[snapshot.scoring] if measurable else ()
    table = [_row(each, after > each, own * stands_for, off * stands_for) for each in thresholds]
    best = max(
        table, key=lambda row: (row.f1, -abs(row.threshold - snapshot.threshold)), default=None
    )
    false_alarms, caught = (
        Flagged(labelled=of.sum(), before=alerts_before[of].sum(), after=alerts_after[of].sum())
        for of in (own, off)
    )
    return Calibration(
        persona=name,
        previous_version=snapshot.version,
        version=version,
        threshold=snapshot.threshold,
        scoring=snapshot.scoring,
        used=learned.used,
        contrasted=learned.contrasted,
        unlearnt=learned.unlearnt,
        dropped=len(samples) - learned.used - learned.contrasted,
        alert_rate_before=alerts_before[judged].sum() / max(judged.sum(), 1),
        alert_rate_after=alerts_after[judged].sum() / max(judged.sum(), 1),
        false_alarms=false_alarms,
        caught=caught,
        table=table,
        recommended=best.threshold if best else None,
        notes=notes,
    )


def _distances(snapshot: Snapshot, samples: Sequence[Sample]) -> list[float]:
    if mismatch := measurement.other_embedder(snapshot):
        raise mismatch
    distances = []
    for result in measurement.measure([one.text for one in samples], [snapshot] * len(samples)):
        if isinstance(result, VoicedriftError):
            raise result
        distances.append(result.distance)
    return distances


def _weights(alerted: Mask, judged: Mask, labelled: Mask) -> Floats:
    """How many replies each label stands for. People label alerts far more often than traffic
    has them, which would hide the misses and favour a high threshold."""
    weights = np.zeros(len(judged))
    for kind in (alerted, ~alerted):
        weights[kind & labelled] = (kind & judged).sum() / max((kind & labelled).sum(), 1)
    return weights


def _row(threshold: float, alerts: Mask, own: Floats, off: Floats) -> ThresholdRow:
    """`own` and `off` weigh the replies with each label, and are zero elsewhere."""
    caught, false = off[alerts].sum(), own[alerts].sum()
    return ThresholdRow(
        threshold=threshold,
        precision=caught / max(caught + false, 1),
        recall=caught / off.sum(),
        f1=2 * caught / (caught + false + off.sum()),
    )
