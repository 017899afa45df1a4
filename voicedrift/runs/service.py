"""Ending a run: finishing it, failing it, and stopping it when its command is gone."""

import time
from typing import Any

from sqlmodel import Session, col, delete, select, update

from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading, writing
from voicedrift.runs.queries import OUTAGE_SECONDS, status_of
from voicedrift.settings import settings
from voicedrift.webhooks import events

STOPPED = "The run was interrupted; give the same command again to resume it."
IS_GOING = col(Run.state).in_(["reading", "scoring"])


def finish(run_id: str) -> bool:
    """End a run that is fully read and scored. Returns whether this call ended it."""
    waiting = select(Chunk.id).where(Chunk.run_id == run_id, col(Chunk.due_at).is_not(None))
    ready = select(Run).where(Run.id == run_id, Run.state == "scoring", ~waiting.exists())
    with writing() as db:
        run = db.exec(ready.with_for_update()).first()
        if run:
            _end(db, run, "finished")
        return run is not None


def fail(run_id: str, error: str, *conditions: Any) -> bool:
    """End a run with an error. Its scored chunks stay, for a resume."""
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
    """Fail the runs whose command has died."""
    # A run that is fully read and has no holder was left to the workers.
    needs_command = col(Run.holder).is_not(None) | (col(Run.state) == "reading")
    # No lease is renewed while the database is away.
    expired = col(Run.leased_until) <= time.time() - OUTAGE_SECONDS
    with reading() as db:
        abandoned = db.exec(select(Run.id).where(IS_GOING, needs_command, expired)).all()
    for run_id in abandoned:
        fail(run_id, STOPPED, needs_command, expired)


def close_overdue() -> None:
    """End the runs whose command died, or whose last worker did just before ending them."""
    with reading() as db:
        scoring = db.exec(select(Run.id).where(Run.state == "scoring")).all()
    for run_id in scoring:
        finish(run_id)
    stop_abandoned()
