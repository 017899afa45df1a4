"""A run's state: following it, finishing it, failing it."""

import time
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session, case, col, delete, func, select, update

from voicedrift.errors import NotFound
from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading, writing
from voicedrift.models.pagination import Page, Paging, page
from voicedrift.runs import holders
from voicedrift.runs.outages import OUTAGE_SECONDS
from voicedrift.settings import settings
from voicedrift.webhooks import events

STOPPED = "The run was interrupted; give the same command again to resume it."
IS_GOING = col(Run.state).in_(["reading", "scoring"])


class RunStatus(BaseModel):
    id: str
    state: str = Field(description="`reading`, `scoring`, `finished` or `failed`.")
    error: str | None
    source: str
    format: str
    created_at: datetime
    finished_at: datetime | None
    replies: int = Field(description="Read so far.")
    done: int
    judged: int
    alerts: int
    alert_rate: float = Field(description="Alerts among the judged replies.")
    failed: int = Field(description="Replies that the embedder refused.")
    broken: int = Field(description="Records that could not be read or routed.")
    problems: list[dict[str, str]] = Field(description="The first thousand broken records.")
    skipped: dict[str, int]
    notes: list[str]


def status(run_id: str) -> RunStatus:
    with reading() as db:
        return status_of(db, _found(db.get(Run, run_id), run_id))


def recent(limit: int) -> list[RunStatus]:
    with reading() as db:
        found = db.exec(select(Run).order_by(col(Run.created_at).desc()).limit(limit)).all()
        return [status_of(db, run) for run in found]


def listed(paging: Paging) -> Page[RunStatus]:
    with reading() as db:
        return page(db, select(Run), (Run.created_at, Run.id), paging, partial(status_of, db))


def status_of(db: Session, run: Run) -> RunStatus:
    sums: dict[str, Any] = {
        "replies": Chunk.replies,
        "done": case((col(Chunk.results).is_not(None), Chunk.replies), else_=0),
        "judged": Chunk.judged,
        "alerts": Chunk.alerts,
        "failed": Chunk.failed,
    }
    query = select(*(func.coalesce(func.sum(column), 0) for column in sums.values()))
    counts = dict(zip(sums, db.exec(query.where(Chunk.run_id == run.id)).one(), strict=True))
    rate = counts["alerts"] / max(counts["judged"], 1)
    return RunStatus(**run.model_dump(), **counts, alert_rate=rate)


def lock(db: Session, run_id: str) -> Run:
    return _found(db.get(Run, run_id, with_for_update=True), run_id)


def _found(run: Run | None, run_id: str) -> Run:
    if run is None:
        raise NotFound(f"There is no run {run_id!r}; see `voicedrift runs list`.")
    return run


def finish(run_id: str) -> bool:
    """If it is fully read and scored. Returns whether this call ended it."""
    waiting = select(Chunk.id).where(Chunk.run_id == run_id, col(Chunk.due_at).is_not(None))
    ready = select(Run).where(Run.id == run_id, Run.state == "scoring", ~waiting.exists())
    with writing() as db:
        run = db.exec(ready.with_for_update()).first()
        if run:
            _end(db, run, "finished")
        return run is not None


def fail(run_id: str, error: str, *conditions: Any) -> bool:
    """Its scored chunks stay, for a resume."""
    going = select(Run).where(Run.id == run_id, IS_GOING, *conditions)
    with writing() as db:
        run = db.exec(going.with_for_update()).first()
        if run is None:
            return False
        run.error = error
        pause(db, run_id)
        _end(db, run, "failed")
        if not settings().store_text:  # The others still hold text, which a resume reads anew.
            db.exec(delete(Chunk).where(col(Chunk.run_id) == run_id, col(Chunk.results).is_(None)))
        return True


def pause(db: Session, run_id: str) -> None:
    waiting = (col(Chunk.run_id) == run_id) & col(Chunk.due_at).is_not(None)
    db.exec(update(Chunk).where(waiting).values(due_at=None))


def _end(db: Session, run: Run, state: str) -> None:
    run.state, run.finished_at = state, time.time()
    data = status_of(db, run).model_dump(mode="json", exclude={"problems"})
    events.announce(
        db.connection(), [events.NewEvent(f"run.{state}", f"{run.id}:{run.finished_at}", data)]
    )


def stop_abandoned() -> None:
    """A run stops with the command that started it, so that nobody pays for unwanted results."""
    with reading() as db:
        going = db.exec(select(Run).where(IS_GOING)).all()
    for run in going:
        # No lease is renewed while the database is away.
        if (run.holder or run.state == "reading") and holders.is_free(run, OUTAGE_SECONDS):
            fail(run.id, STOPPED, col(Run.leased_until) == run.leased_until)


def close_overdue() -> None:
    """End the runs whose command died, or whose last worker did just before ending them."""
    with reading() as db:
        scoring = db.exec(select(Run.id).where(Run.state == "scoring")).all()
    for run_id in scoring:
        finish(run_id)
    stop_abandoned()
