"""The end of a trial's chord: its replies are scored, and its findings stored."""

from collections.abc import Sequence

import numpy as np
from sqlmodel import col, select, update

from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, VoicedriftError, WorkFailed
from voicedrift.models import Dialogue, Trial
from voicedrift.models.database import reading, writing
from voicedrift.personas import calls, fingerprints, measurement
from voicedrift.personas.contracts import Snapshot
from voicedrift.trials.findings import Findings, Rate, Turn, conclude
from voicedrift.trials.plan import Plan
from voicedrift.voice import Fingerprint
from voicedrift.voice.calibration import to_score
from voicedrift.voice.embedding import unit
from voicedrift.voice.rules import broken_rules, without_allowed
from voicedrift.voice.settling import is_on_new_subjects

_NO_REPLY = "no usable reply: it was refused, empty or cut off, three times"


def reduce(trial_id: str) -> str | None:
    """Why the trial failed, if it did. Does nothing while a dialogue is unfinished."""
    theirs = select(Dialogue).where(Dialogue.trial_id == trial_id)
    ready = (
        col(Trial.due_at).is_not(None),
        ~theirs.where(col(Dialogue.due_at).is_not(None)).exists(),
    )
    with leases.lease(Trial, trial_id, *ready) as trial:
        if trial is None:
            return None
        with reading() as db:
            dialogues = db.exec(theirs.order_by(col(Dialogue.id))).all()
        try:
            if leases.keeps_crashing(trial):
                raise WorkFailed(leases.CRASHED)
            if dialogues:  # Or it has just been removed.
                trial.findings = judge(Plan(**trial.plan), dialogues).model_dump(mode="json")
        except DatabaseUnavailable:
            raise
        except VoicedriftError as error:
            trial.error = str(error)
        result = trial.model_dump(include={"findings", "error"}) | leases.FINISHED
        with writing() as db:
            db.exec(update(Trial).where(col(Trial.id) == trial_id).values(result))
        return trial.error


def judge(plan: Plan, dialogues: Sequence[Dialogue]) -> Findings:
    if error := next((one.error for one in dialogues if one.error), None):
        raise WorkFailed(error)
    snapshot = plan.snapshot
    fingerprint = fingerprints.load(snapshot.fingerprint_id)
    texts = list({text for one in dialogues for text in one.replies if text is not None})
    measures = dict(zip(texts, _measure(texts, snapshot, fingerprint), strict=True))
    arms: dict[str, list[list[Turn]]] = {arm: [] for arm in plan.arms()}
    for dialogue in dialogues:
        said = enumerate(zip(dialogue.script, dialogue.replies, strict=True), 1)
        arms[dialogue.arm].append(
            [_turn(number, asked, text, measures.get(text or "")) for number, (asked, text) in said]
        )
    calm = [turns[0] for turns in arms["candidate"] if len(turns) == 1 and turns[0].judged]
    scored = [without_allowed(snapshot.rules, turn.text) for turn in calm if turn.text]
    excused = plan.built_with is None and is_on_new_subjects(fingerprint, scored)
    return conclude(plan, _own_rate(snapshot, fingerprint), arms, excused)


def _measure(
    texts: list[str], snapshot: Snapshot, fingerprint: Fingerprint
) -> list[measurement.Measure]:
    distances = [0.0] * len(texts)  # A voice score needs none, so the embedder is spared.
    if snapshot.scoring == "cosine" and texts:
        if mismatch := measurement.other_embedder(snapshot):
            raise mismatch
        scored = [without_allowed(snapshot.rules, text) for text in texts]
        distances = fingerprint.distances(calls.vectors_of(scored))
    measures = []
    for result in measurement.measure(texts, [snapshot] * len(texts), distances):
        if isinstance(result, VoicedriftError):
            raise result
        measures.append(result)
    return measures


def _turn(number: int, asked: str, text: str | None, measure: measurement.Measure | None) -> Turn:
    verdict = {"score": 1.0, "judged": True, "alert": True, "reasons": [_NO_REPLY]}
    if measure:
        verdict = {name: getattr(measure, name) for name in verdict}
    return Turn(turn=number, asked=asked, text=text, **verdict)


def _own_rate(snapshot: Snapshot, fingerprint: Fingerprint) -> Rate:
    """Of the replies that it was built from, each scored as if it had been left out."""
    texts = [one.text for one in fingerprint.sources if one.label]
    if snapshot.scoring == "cosine":
        scores = _held_out_distances(fingerprint, texts)
    else:
        held_out = to_score(fingerprint.voice.held_out_z_scores())
        by_sample = dict(zip(fingerprint.samples, held_out, strict=True))
        scores = np.array([by_sample.get(one, np.nan) for one in fingerprint.sources if one.label])
    texts = texts[: len(scores)]
    judged = ~np.isnan(fingerprint.voice_scores(texts) + scores)
    broken = np.array([bool(broken_rules(snapshot.rules, text)) for text in texts])
    alerts = broken | (judged & (scores > snapshot.threshold))
    return Rate(replies=len(texts), judged=(judged | broken).sum(), alerts=alerts.sum())


def _held_out_distances(fingerprint: Fingerprint, replies: list[str]) -> np.ndarray:
    """Of the first replies, which are the ones that the mean vector was made from."""
    vectors = calls.vectors_of(replies)
    sums = vectors.cumsum(axis=0)
    last = int(np.argmin(fingerprint.distances(sums)))
    core = vectors[: last + 1]
    return np.asarray(1 - np.vecdot(unit(core), unit(sums[last] - core)))
