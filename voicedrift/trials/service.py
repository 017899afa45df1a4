"""Starting a trial, following it, and deleting it."""

import time
from typing import NamedTuple

from sqlmodel import col, delete, func, select, update

from voicedrift import providers
from voicedrift.coordination.leases import RESEND_SECONDS
from voicedrift.errors import InvalidInput, WorkFailed
from voicedrift.models import Dialogue, Trial
from voicedrift.models.database import reading, writing
from voicedrift.personas import builds, contracts, fingerprints, measurement
from voicedrift.settings import settings
from voicedrift.trials.findings import Findings
from voicedrift.trials.plan import Arm, Plan, scripts

#: How long a trial outlives a command that was killed.
_KEPT_SECONDS = 60


class Progress(NamedTuple):
    done: int
    replies: int
    findings: Findings | None


def plan_for(name: str, prompt: str | None, model: str | None) -> Plan:
    """The persona's prompt and the configured model stand in for what is not given."""
    with reading() as db:
        snapshot = contracts.snapshot_of(db, name)
        lineage = fingerprints.lineage(db, snapshot.fingerprint_id)
        build = builds.behind(db, lineage)
    providers.check_llm(model)
    if snapshot.scoring == "cosine" and (mismatch := measurement.other_embedder(snapshot)):
        raise mismatch
    current = Arm(prompt=(lineage[0].prompt or "").strip(), model=settings().llm_model or model)
    candidate = Arm(
        prompt=current.prompt if prompt is None else prompt.strip(), model=model or current.model
    )
    if not candidate.prompt:
        why = f"Persona {name!r} has no prompt" if prompt is None else "The prompt is empty"
        raise InvalidInput(f"{why}; give the one to test with --prompt.")
    return Plan(
        snapshot=snapshot,
        candidate=candidate,
        baseline=current if current.prompt and current != candidate else None,
        built_with=build.llm if build else None,
    )


def start(plan: Plan) -> str:
    """Store a trial. The caller publishes its id, and must `follow` it to keep it alive."""
    now = time.time()
    trial = Trial(
        persona=plan.snapshot.persona,
        plan=plan.model_dump(mode="json"),
        due_at=now + RESEND_SECONDS,
        expires_at=now + _KEPT_SECONDS,
    )
    with writing() as db:
        fingerprints.lock_persona(db, trial.persona)
        db.add(trial)
        db.flush()  # Its dialogues refer to it.
        # The arms take turns, so that a provider's bad minute falls on both.
        db.add_all(
            Dialogue(
                id=f"{trial.id}:{number:03}:{arm}",
                trial_id=trial.id,
                arm=arm,
                script=script,
                due_at=now,
            )
            for number, script in enumerate(scripts())
            for arm in plan.arms()
        )
    return trial.id


def follow(trial_id: str) -> Progress:
    """Raises the first failure, since findings from what is left could be a false pass."""
    sums = func.sum(Dialogue.turns), func.sum(func.json_array_length(Dialogue.script))
    theirs = select(*sums, func.min(Dialogue.error)).where(Dialogue.trial_id == trial_id)
    with reading() as db:
        done, replies, error = db.exec(theirs).one()
        trial = db.get(Trial, trial_id)
    if trial is None:
        raise WorkFailed(
            "The test was dropped: its persona was removed, or this command stood still too long."
        )
    if error := error or trial.error:
        raise WorkFailed(f"The test has no result. {error}")
    if trial.expires_at < (later := time.time() + _KEPT_SECONDS) - _KEPT_SECONDS / 10:
        with writing() as db:
            db.exec(update(Trial).where(col(Trial.id) == trial_id).values(expires_at=later))
    return Progress(done, replies, Findings(**trial.findings) if trial.findings else None)


def remove(trial_id: str) -> None:
    """Its workers stop after the call that they are in."""
    with writing() as db:
        db.exec(delete(Trial).where(col(Trial.id) == trial_id))


def remove_abandoned() -> None:
    with reading() as db:
        abandoned = db.exec(select(Trial.id).where(Trial.expires_at < time.time())).all()
    for trial_id in abandoned:
        remove(trial_id)
