"""Reply rows: making them, and writing them with their tallies and events in one transaction."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, and_, bindparam, case, column, literal_column, select, text

from voicedrift.coordination.leases import FINISHED, RESEND_SECONDS
from voicedrift.models import Reply, ReplyRecord, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import insert
from voicedrift.schemas import Submission
from voicedrift.settings import settings
from voicedrift.text import without_quotes
from voicedrift.webhooks import events

_reply, _tally = table_of(Reply), table_of(Tally)
_BY_ID = _reply.select().where(_reply.c.id.in_(bindparam("ids", expanding=True)))
_COUNTS = [name for name in Tally.model_fields if name not in ("persona", "hour")]
_EVENTS = {"warned": "reply.drifted", "recovered": "reply.recovered", "blocked": "reply.blocked"}
_NO_TEXT = dict.fromkeys(["user_message", "draft", "rewrite", "submission"])
# Copying this is five times as quick as constructing a record.
_BLANK = ReplyRecord(id="", digest="", persona="", said_at=0, created_at=0, state="")


def hashed(*texts: str) -> str:
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=12).hexdigest()


def digest(reply: Submission) -> str:
    return hashed(reply.persona, reply.text)


def history_digest(reply: Submission) -> str:
    return (
        hashed(*(f"{one.role}\0{one.content}" for one in reply.messages)) if reply.messages else ""
    )


def is_repeat(reply: Submission, record: ReplyRecord) -> bool:
    """Whether the record of its id is of this very reply. `_write` asks the same in SQL."""
    return (
        record.digest == digest(reply)
        and record.conversation_id == reply.conversation_id
        and record.history_digest in (None, history_digest(reply))
    )


def new_record(reply: Submission, **columns: object) -> ReplyRecord:
    asked = (one.content for one in reversed(reply.messages) if one.role == "user")
    given = {
        "id": reply.id,
        "digest": digest(reply),
        "history_digest": history_digest(reply),
        "sender": reply.sender,
        "persona": reply.persona,
        "conversation_id": reply.conversation_id,
        "turn": reply.turn,
        "said_at": reply.timestamp.timestamp(),
        "created_at": time.time(),
        "meta": reply.metadata or None,
        "user_message": next(asked, None),
    }
    return _BLANK.replace(**given | columns)


def open_record(reply: Submission, **columns: object) -> ReplyRecord:
    """One that keeps all that a worker needs to take the reply up again."""
    waiting = {
        "state": "pending",
        "due_at": time.time() + RESEND_SECONDS,
        "submission": reply.model_dump_json(exclude_defaults=True),
    }
    return new_record(reply, **waiting | columns)


def read(db: Connection, ids: Collection[str]) -> dict[str, ReplyRecord]:
    found = db.execute(_BY_ID, {"ids": list(ids)})
    return {row.id: _BLANK.replace(**row._asdict()) for row in found}


def write(db: Connection, batch: list[ReplyRecord]) -> list[ReplyRecord]:
    """Store records of distinct ids, over no verdict and no other reply. Returns those stored."""
    if not batch:
        return []
    # In one order everywhere, so that two workers' batches cannot deadlock.
    values = [_columns(record) for record in sorted(batch, key=lambda record: record.id)]
    dialect = db.dialect.name
    given = {"batch": to_json(values).decode()} if dialect == "postgresql" else values
    dates = {row.id: row._asdict() for row in db.execute(_write(dialect), given)}
    return [record.replace(**dates[record.id]) for record in batch if record.id in dates]


def end_recovery(db: Connection, record: ReplyRecord) -> ReplyRecord | None:
    """Store a recovering reply's verdict. None if it has got one meanwhile."""
    record = record.replace(
        **FINISHED,
        state="done",
        outcome=record.outcome or "warned",
        submission=None,
        alerted_at=record.created_at,
    )
    # Slow drift and settling may have dealt with the row meanwhile.
    theirs = ("watch_at", "episode", "voice_score", "readings")
    values = {name: value for name, value in _columns(record).items() if name not in theirs}
    undecided = (_reply.c.id == record.id) & (_reply.c.state == "recovering")
    return record if db.execute(_reply.update().where(undecided).values(values)).rowcount else None


def _columns(record: ReplyRecord) -> dict[str, Any]:
    if settings().store_text or record.state not in ("done", "failed"):
        return vars(record)
    reasons = without_quotes(record.reasons) if record.reasons else None
    return vars(record) | _NO_TEXT | {"reasons": reasons}


@cache
def _write(dialect: str) -> Any:
    statement = insert(Reply)
    if dialect == "postgresql":
        # One parameter and one prepared statement for any batch.
        names = list(_reply.c.keys())
        source = text(f"json_populate_recordset(NULL::{_reply.name}, CAST(:batch AS json))")
        statement = statement.from_select(names, select(*map(column, names)).select_from(source))
    new, old = statement.excluded, _reply.c
    values: dict[str, Any] = {name: new[name] for name in Reply.model_fields if name != "id"}
    # A waiting reply stays dated by its acceptance; a failed one that is sent again starts afresh.
    was_pending = old.state == literal_column("'pending'")
    values["created_at"] = case((was_pending, old.created_at), else_=new.created_at)
    values["alerted_at"] = case((new.alerted_at.is_not(None), values["created_at"]))
    undecided = and_(
        was_pending | (old.state == literal_column("'failed'")),
        old.digest == new.digest,
        old.conversation_id.is_not_distinct_from(new.conversation_id),
        old.history_digest.is_(None) | (old.history_digest == new.history_digest),
    )
    upsert = statement.on_conflict_do_update(index_elements=["id"], set_=values, where=undecided)
    return upsert.returning(old.id, old.created_at, old.alerted_at)


def conclude(db: Connection, done: list[ReplyRecord]) -> bool:
    """Count and announce newly stored verdicts. Returns whether a webhook is now due."""
    if not done:
        return False
    due = events.announce(db, [_event(record) for record in done if record.alerted_at])
    hours: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for record in done:
        hours[record.persona, int(record.created_at // 3600)].update(_counts(record))
    tallies = [{"persona": key[0], "hour": key[1], **hours[key]} for key in sorted(hours)]
    # Last, because every worker wants these rows and holds them until it commits.
    db.execute(_add_to_tally(db.dialect.name), tallies)
    return due


def _counts(record: ReplyRecord) -> dict[str, Any]:
    return {
        "replies": 1,
        "judged": int(record.judged),
        "alerts": int(record.alerted_at is not None),
        "blocked": int(record.outcome == "blocked"),
        "recoveries": int(record.recovery is not None),
        "recovered": int(record.outcome == "recovered"),
        "score_sum": record.score,
    }


@cache
def _add_to_tally(dialect: str) -> Any:
    statement = insert(Tally)
    sums = {name: _tally.c[name] + statement.excluded[name] for name in _COUNTS}
    return statement.on_conflict_do_update(index_elements=["persona", "hour"], set_=sums)


def _event(record: ReplyRecord) -> events.NewEvent:
    verdict = record.verdict()
    data = verdict.model_dump(exclude={"text"}) | {"reasons": without_quotes(verdict.reasons)}
    # With the time, since a purged id may be used again.
    subject = f"{record.id}:{record.alerted_at}"
    return events.NewEvent(
        _EVENTS[verdict.outcome], subject, data, record.persona, record.conversation_id, record.id
    )
