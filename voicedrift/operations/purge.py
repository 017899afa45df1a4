"""Deleting replies by age, persona or conversation, with everything recorded about them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Table, false, func, select, union
from sqlmodel import Session

from voicedrift.errors import InvalidInput
from voicedrift.models import Attempt, Delivery, Event, Reply, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import database, reading, writing
from voicedrift.personas.lessons import Lessons
from voicedrift.runs import removal
from voicedrift.runs import service as run_service

_BATCH = 500
_reply, _event, _tally = table_of(Reply), table_of(Event), table_of(Tally)
_delivery, _attempt = table_of(Delivery), table_of(Attempt)
_IS_SETTLED = _reply.c.state.in_(["done", "failed"])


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


@dataclass(frozen=True)
class Selection:
    """A reply must meet every filter that is given."""

    #: Seconds since 1970. A reply's age counts from when it was stored.
    before: float | None = None
    persona: str | None = None
    conversation: str | None = None

    def __post_init__(self) -> None:
        if {self.before, self.persona, self.conversation} == {None}:
            raise InvalidInput("A purge needs an age, a persona or a conversation.")

    def of(self, table: Table) -> list[Any]:
        named = {"persona": self.persona, "conversation_id": self.conversation}
        conditions = [table.c[name] == value for name, value in named.items() if value is not None]
        return conditions + ([] if self.before is None else [table.c.created_at < self.before])

    def replies(self) -> list[Any]:
        return self.of(_reply) + ([] if self.before is None else [_IS_SETTLED])

    def tallies(self) -> list[Any]:
        """Whole hours only. A tally holds no text, and knows no conversation."""
        conditions = [] if self.persona is None else [_tally.c.persona == self.persona]
        if self.before is not None:
            conditions.append(_tally.c.hour < int(self.before // 3600))
        return conditions if self.conversation is None else [false()]

    def in_fingerprints(self) -> Lessons:
        return Lessons(self.before, self.persona, self.conversation, self.replies())

    def in_runs(self) -> removal.Removal:
        return removal.Removal(self.before, self.persona, self.conversation)


def count(selection: Selection) -> Purged:
    """What `purge` would delete."""
    replies = select(_reply.c.id).where(*selection.replies())
    events = union(
        select(_event.c.id).where(*selection.of(_event)),
        select(_event.c.id).where(_event.c.reply_id.in_(replies)),
    )
    deliveries = select(_delivery.c.id).where(_delivery.c.event_id.in_(events))
    in_runs = selection.in_runs()
    return Purged(
        replies=_size(replies),
        events=_size(events),
        deliveries=_size(deliveries),
        attempts=_size(select(_attempt.c.id).where(_attempt.c.delivery_id.in_(deliveries))),
        tallies=_size(select(_tally.c.hour).where(*selection.tallies())),
        run_replies=sum(map(in_runs.count, in_runs.chunks())),
        lessons=selection.in_fingerprints().count(),
        awaiting=_awaiting(selection),
    )


def purge(selection: Selection, *, rewrite: bool = True) -> Purged:
    """Safe to interrupt and repeat. Writers wait for the `rewrite` of a SQLite file."""
    # First, since the replies' rows tell how old their lessons are.
    lessons = selection.in_fingerprints()
    deleted = Counter(lessons=lessons.remove())
    for ids in _batches(_reply.c.id, selection.replies()):
        with _in_turn() as db:
            # Chosen again, since a failed reply may have been sent anew.
            chosen = _reply.delete().where(_reply.c.id.in_(ids), *selection.replies())
            gone = db.scalars(chosen.returning(_reply.c.id)).all()
            deleted.update(_delete_events(db, _event.c.reply_id.in_(gone)), replies=len(gone))
    for ids in _batches(_event.c.id, selection.of(_event)):
        with _in_turn() as db:
            deleted.update(_delete_events(db, _event.c.id.in_(ids)))
    for hours in _batches(_tally.c.hour, selection.tallies()):
        with _in_turn() as db:
            chosen = _tally.delete().where(_tally.c.hour.in_(hours), *selection.tallies())
            deleted["tallies"] += db.exec(chosen).rowcount
    run_service.stop_abandoned()
    in_runs = selection.in_runs()
    for chunk_id in in_runs.chunks():
        with _in_turn() as db:
            deleted["run_replies"] += in_runs.remove(db, chunk_id)
    overwritten = rewrite and database().is_sqlite and _rewrite_files()
    if lessons.unreadable:
        raise InvalidInput(
            f"All else is purged, but a fingerprint of {min(lessons.unreadable)!r} cannot be read "
            "and may hold such replies; `voicedrift persona remove` deletes it."
        )
    totals = {**deleted, "awaiting": _awaiting(selection), "overwritten": overwritten}
    return Purged.model_validate(totals)


def _batches(key: Any, conditions: list[Any]) -> Iterator[list[Any]]:
    """Until nothing matches, so the caller must delete each."""
    while True:
        with reading() as db:
            keys = list(db.scalars(select(key).where(*conditions).limit(_BATCH)))
        if keys:
            yield keys
        if len(keys) < _BATCH:
            return


@contextmanager
def _in_turn() -> Iterator[Session]:
    """SQLite has one writer and no queue, so without a pause live scoring might never get in."""
    with writing() as db:
        began = time.monotonic()
        yield db
    if database().is_sqlite:
        time.sleep(time.monotonic() - began)


def _delete_events(db: Session, condition: Any) -> dict[str, int]:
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
    waiting = select(_reply.c.id).where(*selection.of(_reply), ~_IS_SETTLED)
    in_runs = selection.in_runs()
    return _size(waiting) + sum(map(in_runs.count, in_runs.chunks(spared=True)))


def _size(query: Any) -> int:
    with reading() as db:
        return int(db.scalar(select(func.count()).select_from(query.subquery())) or 0)


def _rewrite_files() -> bool:
    """SQLite zeroes a deleted row, but not the copies left when it moved that row between pages,
    nor those in its journal. Only a rewrite removes them."""
    with reading() as db:
        db.connection().exec_driver_sql("VACUUM")
        return not db.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
