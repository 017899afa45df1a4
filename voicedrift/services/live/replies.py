"""Replies that the database holds without a verdict yet, and looking any reply up."""

import time
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Update
from sqlmodel import Session, col, func, select, update

from voicedrift import limits
from voicedrift.errors import NotFound, Overloaded, VoicedriftError, WorkFailed
from voicedrift.models import Reply
from voicedrift.models.database import insert, reading, writing
from voicedrift.schemas import Submission, Verdict
from voicedrift.services import leases
from voicedrift.services.coalescing import Coalescer
from voicedrift.services.live import recording, rows, scoring
from voicedrift.services.live.rows import Row
from voicedrift.services.personas.contracts import terms_for
from voicedrift.settings import settings


class Undecided(BaseModel):
    """An accepted reply with no verdict: still on its way, or given up on."""

    id: str
    persona: str
    created_at: datetime
    state: str = Field(description="`pending`, `recovering` or `failed`.")
    error_code: str | None
    error: str | None


def accept(replies: Sequence[Submission]) -> None:
    """Store all or none. From here on the sweep sees to it that each gets a verdict."""
    waiting = select(func.count()).where(col(Reply.due_at).is_not(None))
    with writing() as db:
        for terms in terms_for(db.connection(), {reply.persona for reply in replies}).values():
            if isinstance(terms, VoicedriftError):
                raise terms
        if db.exec(waiting).one() >= settings().max_backlog:
            raise Overloaded.backlog(settings().max_backlog)
        for clash in _store(db, replies, due_at=time.time() + leases.RESEND_SECONDS):
            raise rows.conflict(clash.id)


def adopt(replies: Sequence[Submission]) -> None:
    """Take over replies whose task was lost. Nobody is there to hear of a clash, so it is kept."""
    with writing() as db:
        clashes = _store(db, replies, due_at=time.time())
    keep_clashes(clashes)


def _store(db: Session, replies: Sequence[Submission], due_at: float) -> list[Submission]:
    """Returns those whose id belongs to another text."""
    batch = [rows.open_row(reply, due_at=due_at) for reply in sorted(replies, key=lambda r: r.id)]
    if batch:
        db.connection().execute(insert(Reply).on_conflict_do_nothing(), batch)
    stored = recording.stored(db.connection(), {reply.id for reply in replies})
    clashes = [reply for reply in replies if stored[reply.id]["digest"] != rows.digest(reply)]
    failed = [row["id"] for row in stored.values() if row["state"] == "failed"]
    if again := set(failed) - {reply.id for reply in clashes}:
        db.exec(_reopen(due_at).where(col(Reply.id).in_(again)))
    return clashes


def keep_clashes(replies: Sequence[Submission]) -> None:
    """Record them as failures under ids of their own, which a retry then scores."""
    failures = {}
    for reply in replies:
        own_id = f"{reply.id[: limits.ID_CHARS - 9]}~{rows.digest(reply)[:8]}"
        renamed = reply.model_copy(update={"id": own_id})
        failures[own_id] = scoring.failure(renamed, rows.conflict(reply.id))
    if failures:
        with writing() as db:
            recording.write(db.connection(), list(failures.values()))


def retry(reply_id: str) -> scoring.Scored:
    """Score a stored reply, counting the workers it takes down."""
    with leases.lease(Reply, reply_id, Reply.state == "pending") as row:
        if row is None:
            return scoring.Scored()
        reply = Submission.model_validate_json(str(row.submission))
        if leases.keeps_crashing(row):
            with writing() as db:
                recording.write(
                    db.connection(), [scoring.failure(reply, WorkFailed(leases.CRASHED))]
                )
            return scoring.Scored()
        if leases.runs_alone(row):
            return scoring.score([scoring.Request(reply)])[0]
        return _score_together(scoring.Request(reply))


_score_together = Coalescer(scoring.score)


def find(reply_id: str) -> Verdict | Undecided:
    with reading() as db:
        row: Row | None = recording.stored(db.connection(), [reply_id]).get(reply_id)
    if row is None:
        raise NotFound(f"There is no reply {reply_id!r}.")
    return rows.verdict_of(row) if row["state"] == "done" else Undecided.model_validate(row)


def failures(limit: int) -> list[Undecided]:
    """The newest replies that were given up on."""
    query = select(Reply).where(col(Reply.error).is_not(None), Reply.state == "failed")
    with reading() as db:
        found = db.exec(query.order_by(col(Reply.created_at).desc()).limit(limit))
        return [Undecided.model_validate(row, from_attributes=True) for row in found]


def reopen_failures() -> int:
    """Hand every failed reply back to the sweep. Returns how many."""
    with writing() as db:
        return db.exec(_reopen(time.time()).where(col(Reply.error).is_not(None))).rowcount


def _reopen(due_at: float) -> Update:
    again = {"state": "pending", "error": None, "error_code": None, "created_at": time.time()}
    return update(Reply).where(col(Reply.state) == "failed").values(**again, due_at=due_at)
