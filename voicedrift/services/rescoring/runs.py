"""A run's state: following it, finishing it, failing it."""

import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session, case, col, func, select, update

from voicedrift.errors import NotFound
from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading, writing
from voicedrift.services.webhooks import events

STOPPED = "The run was interrupted; give the same command again to resume it."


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


def finish(run_id: str) -> list[str]:
    """If it is fully read and scored. Returns the endpoints that have news."""
    waiting = select(Chunk.id).where(Chunk.run_id == run_id, col(Chunk.due_at).is_not(None))
    ready = select(Run).where(Run.id == run_id, Run.state == "scoring", ~waiting.exists())
    with writing() as db:
        run = db.exec(ready.with_for_update()).first()
        return _end(db, run, "finished") if run else []


def fail(run_id: str, error: str) -> list[str]:
    """Its scored chunks stay, for a resume."""
    going = select(Run).where(Run.id == run_id, col(Run.state).in_(["reading", "scoring"]))
    with writing() as db:
        run = db.exec(going.with_for_update()).first()
        if run is None:
            return []
        run.error = error
        waiting = (col(Chunk.run_id) == run_id) & col(Chunk.due_at).is_not(None)
        db.exec(update(Chunk).where(waiting).values(due_at=None))
        return _end(db, run, "failed")


def _end(db: Session, run: Run, state: str) -> list[str]:
    run.state, run.finished_at = state, time.time()
    data = status_of(db, run).model_dump(mode="json", exclude={"problems"})
    return events.announce(db, [events.News(f"run.{state}", f"{run.id}:{run.finished_at}", data)])


def close_overdue() -> list[str]:
    """End the runs whose reader died, or whose last worker did just before ending them."""
    abandoned = (col(Run.state) == "reading") & (col(Run.leased_until) <= time.time())
    with reading() as db:
        stopped = db.exec(select(Run.id).where(abandoned)).all()
        scoring = db.exec(select(Run.id).where(Run.state == "scoring")).all()
    news = [fail(run_id, STOPPED) for run_id in stopped] + [finish(run_id) for run_id in scoring]
    return [endpoint for endpoints in news for endpoint in endpoints]
