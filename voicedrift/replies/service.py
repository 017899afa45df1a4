"""Accepting, retrying, dismissing and labelling the replies that the database holds."""

import time
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Update
from sqlmodel import Session, col, delete, func, select, update

from voicedrift import limits
from voicedrift.coordination import leases
from voicedrift.coordination.batching import Batcher
from voicedrift.errors import IdConflict, InvalidInput, Overloaded, VoicedriftError, WorkFailed
from voicedrift.models import Reply
from voicedrift.models.database import insert, writing
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas.contracts import snapshots_of
from voicedrift.replies import queries, scoring, store
from voicedrift.schemas import Id, Submission
from voicedrift.settings import settings

# An expression, so that SQLite takes the small index of errors and not that of personas.
_PERSONA: Any = col(Reply.persona) + ""


class Dismissal(BaseModel):
    """Which failures to delete: those that meet every filter."""

    model_config = ConfigDict(extra="forbid")

    ids: list[Id] | None = Field(None, min_length=1, max_length=limits.BATCH_REPLIES)
    persona: Id | None = None
    all: bool = Field(False, description="Needed when there is no filter.")


def accept(replies: Sequence[Submission]) -> None:
    """Store all or none. From here on the sweep sees to it that each gets a verdict."""
    waiting = select(func.count()).where(col(Reply.due_at).is_not(None))
    with writing() as db:
        for snapshot in snapshots_of(
            db.connection(), {reply.persona for reply in replies}
        ).values():
            if isinstance(snapshot, VoicedriftError):
                raise snapshot
        if db.exec(waiting).one() >= settings().max_backlog:
            raise Overloaded.backlog(settings().max_backlog)
        for conflict in _store(db, replies, due_at=time.time() + leases.RESEND_SECONDS):
            raise IdConflict.of(conflict.id)


def adopt(replies: Sequence[Submission]) -> None:
    """Take over replies whose task was lost. Nobody hears of a conflict, so it is kept."""
    with writing() as db:
        conflicts = _store(db, replies, due_at=time.time())
    keep_conflicts(conflicts)


def _store(db: Session, replies: Sequence[Submission], due_at: float) -> list[Submission]:
    """Returns those whose id belongs to another reply."""
    replies = sorted(replies, key=lambda reply: reply.id)
    batch = [store.open_record(reply, due_at=due_at) for reply in replies]
    if batch:
        db.connection().execute(insert(Reply).on_conflict_do_nothing(), [*map(vars, batch)])
    stored = store.read(db.connection(), {reply.id for reply in replies})
    conflicts = [reply for reply in replies if not store.is_repeat(reply, stored[reply.id])]
    for reply, record in zip(replies, batch, strict=True):
        if stored[reply.id].state == "failed" and store.is_repeat(reply, stored[reply.id]):
            # Its text may not have been kept.
            sent = record.model_dump(include={"submission", "sender", "meta"})
            db.exec(_reopen(due_at).where(col(Reply.id) == reply.id).values(sent))
    return conflicts


def keep_conflicts(replies: Sequence[Submission]) -> None:
    """Record them as failures under ids of their own, which a retry then scores."""
    failures = {}
    for reply in replies:
        marks = store.digest(reply), store.history_digest(reply), reply.conversation_id or ""
        own_id = f"{reply.id[: limits.ID_CHARS - 9]}~{store.hashed(*marks)[:8]}"
        renamed = reply.model_copy(update={"id": own_id})
        failures[own_id] = scoring.failure(renamed, IdConflict.of(reply.id))
    if failures:
        with writing() as db:
            store.write(db.connection(), list(failures.values()))


def retry(reply_id: str) -> list[tuple[Submission, scoring.Scored]]:
    """Score a stored reply, counting the workers it takes down."""
    with leases.lease(Reply, reply_id, Reply.state == "pending") as row:
        if row is None:
            return []
        reply = Submission.model_validate_json(str(row.submission))
        if leases.keeps_crashing(row):
            with writing() as db:
                store.write(db.connection(), [scoring.failure(reply, WorkFailed(leases.CRASHED))])
            raise WorkFailed(leases.CRASHED)
        if leases.runs_alone(row):
            return [(reply, scoring.score([scoring.Request(reply)])[0])]
        return [(reply, _score_together(scoring.Request(reply)))]


_score_together = Batcher(scoring.score)


def reopen_failures(reach: Reach = EVERY_PERSONA) -> int:
    """Hand every failed reply whose text was kept back to the sweep. Returns how many."""
    kept = col(Reply.error).is_not(None), col(Reply.submission).is_not(None)
    with writing() as db:
        return db.exec(_reopen(time.time()).where(*kept, reach.covers(_PERSONA))).rowcount


def dismiss_failures(chosen: Dismissal, reach: Reach = EVERY_PERSONA) -> int:
    """Delete failed replies, which frees their ids. It removes data, so it takes an admin key."""
    if not (chosen.ids or chosen.persona or chosen.all):
        raise InvalidInput("Say which failures to dismiss: their ids, a persona's, or all.")
    failed = delete(Reply).where(col(Reply.error).is_not(None), col(Reply.state) == "failed")
    if chosen.ids:
        failed = failed.where(col(Reply.id).in_(chosen.ids))
    if chosen.persona:
        reach.require(chosen.persona)
        failed = failed.where(chosen.persona == _PERSONA)
    with writing() as db:
        return db.exec(failed.where(reach.covers(_PERSONA))).rowcount


def _reopen(due_at: float) -> Update:
    again = {"state": "pending", "error": None, "error_code": None, "created_at": time.time()}
    return update(Reply).where(col(Reply.state) == "failed").values(**again, due_at=due_at)


def set_label(
    reply_id: str, label: bool | None, reach: Reach = EVERY_PERSONA
) -> queries.Transcript:
    """True is in voice, false is off voice, and None takes the label away."""
    with writing() as db:
        db.exec(update(Reply).where(queries.is_decided(reply_id, reach)).values(label=label))
    return queries.transcript(reply_id, reach)
