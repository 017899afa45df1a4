"""A verdict, its tally, its alert and its pending deliveries are written in one transaction."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import Connection, bindparam, case, column, literal_column, select, text

from voicedrift.models import Reply, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import insert
from voicedrift.services.live import rows
from voicedrift.services.live.rows import Row
from voicedrift.services.webhooks import events
from voicedrift.text import without_quotes

_reply, _tally = table_of(Reply), table_of(Tally)
_BY_ID = _reply.select().where(_reply.c.id.in_(bindparam("ids", expanding=True)))
_COUNTS = [name for name in Tally.model_fields if name not in ("persona", "hour")]
_EVENTS = {"warned": "reply.drifted", "recovered": "reply.recovered", "blocked": "reply.blocked"}


def stored(db: Connection, ids: Collection[str]) -> dict[str, Row]:
    found = db.execute(_BY_ID, {"ids": list(ids)}).mappings()
    return {row["id"]: dict(row) for row in found}


def write(db: Connection, batch: list[Row]) -> list[Row]:
    """Store rows of distinct ids, over no verdict and no other text. Returns those stored."""
    if not batch:
        return []
    # In one order everywhere, so that two workers' batches cannot deadlock.
    values = [rows.as_stored(row) for row in sorted(batch, key=lambda row: row["id"])]
    dialect = db.dialect.name
    given = {"batch": json.dumps(values)} if dialect == "postgresql" else values
    dates = {row.id: row._asdict() for row in db.execute(_write(dialect), given)}
    return [row | dates[row["id"]] for row in batch if row["id"] in dates]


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
    undecided = (old.digest == new.digest) & (
        was_pending | (old.state == literal_column("'failed'"))
    )
    upsert = statement.on_conflict_do_update(index_elements=["id"], set_=values, where=undecided)
    return upsert.returning(old.id, old.created_at, old.alerted_at)


def conclude(db: Connection, done: list[Row]) -> list[str]:
    """Count and announce newly stored verdicts. Returns the endpoints that have news."""
    if not done:
        return []
    endpoints = events.announce(db, [_news(row) for row in done if row["alerted_at"]])
    hours: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for row in done:
        hours[row["persona"], int(row["created_at"] // 3600)].update(_counts(row))
    tallies = [{"persona": key[0], "hour": key[1], **hours[key]} for key in sorted(hours)]
    # Last, because every worker wants these rows and holds them until it commits.
    db.execute(_add_to_tally(db.dialect.name), tallies)
    return endpoints


def _counts(row: Row) -> dict[str, Any]:
    return {
        "replies": 1,
        "judged": int(rows.is_judged(row)),
        "alerts": int(row["alerted_at"] is not None),
        "blocked": int(row["outcome"] == "blocked"),
        "recoveries": int(row["recovery"] is not None),
        "recovered": int(row["outcome"] == "recovered"),
        "score_sum": row["score"],
    }


@cache
def _add_to_tally(dialect: str) -> Any:
    statement = insert(Tally)
    sums = {name: _tally.c[name] + statement.excluded[name] for name in _COUNTS}
    return statement.on_conflict_do_update(index_elements=["persona", "hour"], set_=sums)


def _news(row: Row) -> events.News:
    verdict = rows.verdict_of(row)
    data = verdict.model_dump(exclude={"text"}) | {"reasons": without_quotes(verdict.reasons)}
    # With the time, since a purged id may be used again.
    subject = f"{row['id']}:{row['alerted_at']}"
    return events.News(
        _EVENTS[verdict.outcome],
        subject,
        data,
        verdict.persona,
        verdict.conversation_id,
        verdict.id,
    )
