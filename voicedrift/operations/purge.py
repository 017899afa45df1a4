"""Deleting replies with everything recorded about them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import func, select, union
from sqlmodel import Session

from voicedrift.errors import InvalidInput
from voicedrift.models import Attempt, Delivery, Event, Reply, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import database, reading, writing
from voicedrift.models.selection import IS_SETTLED, Selection
from voicedrift.operations import histories
from voicedrift.personas.lessons import Lessons
from voicedrift.replies import slow_drift
from voicedrift.runs import service as run_service
from voicedrift.runs.removal import Removal

_BATCH = 500
_reply, _event, _tally = table_of(Reply), table_of(Event), table_of(Tally)
_delivery, _attempt = table_of(Delivery), table_of(Attempt)


class Purged(BaseModel):
    replies: int = Field(0, description="Live replies, with their verdicts.")
    events: int = 0
    deliveries: int = 0
    attempts: int = 0
    tallies: int = 0
    run_replies: int = Field(0, description="Replies inside stored runs.")
    lessons: int = Field(0, description="Replies that `calibrate` had put in fingerprints.")
    awaiting: int = Field(0, description="Old enough, but kept until they are scored.")
    overwritten: bool = Field(
        False, description="Whether the bytes have left the database's files."
    )


def count(selection: Selection) -> Purged:
    """What `purge` would delete."""
    selection, found = selection.resolved(), Counter[str]()
    episodes: set[str] = set()
    for part in selection.parts(_BATCH):
        replies = select(_reply.c.id).where(*selection.replies(), *part)
        events: Any = select(_event.c.id).where(_event.c.reply_id.in_(replies))
        if selection.is_by_reply:
            with reading() as db:
                new = set(db.scalars(_episodes_of(replies))) - episodes
            episodes |= new
            events = union(events, select(_event.c.id).where(_event.c.id.in_(new)))
        else:
            events = union(events, select(_event.c.id).where(*selection.of(_event)))
        deliveries = select(_delivery.c.id).where(_delivery.c.event_id.in_(events))
        attempts = select(_attempt.c.id).where(_attempt.c.delivery_id.in_(deliveries))
        found.update(replies=_size(replies), events=_size(events))
        found.update(deliveries=_size(deliveries), attempts=_size(attempts))
    in_runs = Removal(selection)
    found.update(
        tallies=_size(select(_tally.c.hour).where(*selection.tallies())),
        run_replies=sum(map(in_runs.count, in_runs.chunks())),
        lessons=Lessons(selection).count(),
        awaiting=_awaiting(selection),
    )
    return Purged.model_validate(found)


def purge(selection: Selection, *, rewrite: bool = True) -> Purged:
    """Safe to interrupt and repeat. Writers wait for the `rewrite` of a SQLite file."""
    selection, deleted = selection.resolved(), Counter[str]()
    try:
        for step in steps(selection, _BATCH):
            deleted.update(step)
    except InvalidInput:  # All else is purged.
        _rewrite_files(rewrite)
        raise
    return Purged(**deleted, awaiting=_awaiting(selection), overwritten=_rewrite_files(rewrite))


def steps(selection: Selection, rows: int) -> Iterator[dict[str, int]]:
    """Delete a resolved selection, and say after each transaction what went."""
    # Copies first, since only the replies' rows tell their metadata, text and age.
    if selection.metadata:
        yield from _steps_in_runs(Removal(selection))
    if selection.is_by_reply:
        histories.remove(selection, rows)
    lessons = Lessons(selection)
    yield {"lessons": lessons.remove()}
    for part in selection.parts(rows):
        for ids in _batches(_reply.c.id, [*selection.replies(), *part], rows):
            yield _in_turn(partial(_delete_replies, selection, ids))
    if not selection.is_by_reply:
        for ids in _batches(_event.c.id, selection.of(_event), rows):
            yield _in_turn(partial(_delete_events, _event.c.id.in_(ids)))
    for hours in _batches(_tally.c.hour, selection.tallies(), rows):
        yield _in_turn(partial(_delete_tallies, selection, hours))
    # Last, since a run may have copied replies until they were gone.
    yield from _steps_in_runs(Removal(selection))
    slow_drift.look_again()
    if lessons.unreadable:
        raise InvalidInput(
            f"All else is purged, but a fingerprint of {min(lessons.unreadable)!r} cannot be read "
            "and may hold such replies; `voicedrift persona remove` deletes it."
        )


def _steps_in_runs(in_runs: Removal) -> Iterator[dict[str, int]]:
    run_service.stop_abandoned()
    for chunk_id in in_runs.chunks():
        yield _in_turn(partial(_delete_in_run, in_runs, chunk_id))


def _batches(key: Any, conditions: list[Any], rows: int) -> Iterator[list[Any]]:
    """Until nothing matches, so the caller must delete each."""
    while True:
        with reading() as db:
            keys = list(db.scalars(select(key).where(*conditions).limit(rows)))
        if keys:
            yield keys
        if len(keys) < rows:
            return


def _in_turn(delete: Callable[[Session], dict[str, int]]) -> dict[str, int]:
    """SQLite has one writer and no queue, so without a pause live scoring might never get in."""
    with writing() as db:
        began = time.monotonic()
        deleted = delete(db)
    if database().is_sqlite:
        time.sleep(time.monotonic() - began)
    return deleted


def _delete_in_run(in_runs: Removal, chunk_id: str, db: Session) -> dict[str, int]:
    return {"run_replies": in_runs.remove(db, chunk_id)}


def _delete_replies(selection: Selection, ids: list[str], db: Session) -> dict[str, int]:
    # Chosen again, since a failed reply may have been sent anew.
    chosen = _reply.c.id.in_(ids), *selection.replies()
    replies = select(_reply.c.id).where(*chosen)
    episodes = db.scalars(_episodes_of(replies)).all() if selection.is_by_reply else []
    gone = db.scalars(_reply.delete().where(*chosen).returning(_reply.c.id)).all()
    theirs = _event.c.reply_id.in_(gone)
    events = _delete_events(theirs | _event.c.id.in_(episodes) if episodes else theirs, db)
    return {"replies": len(gone), **events}


def _episodes_of(replies: Any) -> Any:
    """The events of their conversations as a whole. The other filters find these by themselves."""
    same = (_event.c[name] == _reply.c[name] for name in ("conversation_id", "persona"))
    query = select(_event.c.id).where(_reply.c.id.in_(replies), *same)
    return query.where(_event.c.type + "" == "conversation.drifted").distinct()


def _delete_tallies(selection: Selection, hours: list[int], db: Session) -> dict[str, int]:
    chosen = _tally.delete().where(_tally.c.hour.in_(hours), *selection.tallies())
    return {"tallies": db.exec(chosen).rowcount}


def _delete_events(condition: Any, db: Session) -> dict[str, int]:
    events = select(_event.c.id).where(condition)
    theirs = _delivery.c.event_id.in_(events)
    deliveries = select(_delivery.c.id).where(theirs)
    statements = {
        "attempts": _attempt.delete().where(_attempt.c.delivery_id.in_(deliveries)),
        "deliveries": _delivery.delete().where(theirs),
        "events": _event.delete().where(condition),
    }
    return {name: db.exec(statement).rowcount for name, statement in statements.items()}


def _awaiting(selection: Selection) -> int:
    if selection.before is None:
        return 0
    waiting = select(_reply.c.id).where(*selection.of(_reply), ~IS_SETTLED)
    live = sum(_size(waiting.where(*part)) for part in selection.parts(_BATCH))
    in_runs = Removal(selection)
    return live + sum(map(in_runs.count, in_runs.chunks(spared=True)))


def _size(query: Any) -> int:
    with reading() as db:
        return int(db.scalar(select(func.count()).select_from(query.subquery())) or 0)


def _rewrite_files(wanted: bool) -> bool:
    """SQLite zeroes a deleted row, but not the copies left when it moved that row between pages,
    nor those in its journal. Only a rewrite removes them."""
    if not (wanted and database().is_sqlite):
        return False
    with reading() as db:
        db.connection().exec_driver_sql("VACUUM")
        return not db.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
