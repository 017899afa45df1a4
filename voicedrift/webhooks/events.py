"""Recording that something happened, with a pending delivery for each endpoint that wants it."""

import hashlib
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from voicedrift.models import Delivery, Endpoint, Event
from voicedrift.models.base import table_of
from voicedrift.models.database import insert

EventType = Literal[
    "reply.drifted",
    "reply.recovered",
    "reply.blocked",
    "conversation.drifted",
    "persona.drifted",
    "build.finished",
    "build.failed",
    "run.finished",
    "run.failed",
]

#: A Slack endpoint gets at most one message in this time.
DIGEST_SECONDS = 900

# The lock holds up only an endpoint's removal, which then sees the deliveries made for it.
_ENDPOINTS = table_of(Endpoint).select().with_for_update(read=True, key_share=True)


class NewEvent(NamedTuple):
    type: str
    #: What tells this event from others of its type and persona.
    subject: str
    data: dict[str, Any]
    persona: str | None = None
    conversation_id: str | None = None
    reply_id: str | None = None
    started_at: float | None = None
    ended_at: float | None = None


def announce(db: Connection, events: Sequence[NewEvent]) -> bool:
    """In the caller's transaction, once per event. Returns whether a webhook is now due."""
    if not events:
        return False
    now = time.time()
    made = {_id(item): item for item in events}
    values = [
        {"id": key, "created_at": now}
        | {k: v for k, v in made[key]._asdict().items() if k != "subject"}
        for key in sorted(made)
    ]
    new = db.execute(_insert_event(db.dialect.name), values).scalars().all()
    deliveries = [
        {
            "id": f"msg_{key}{endpoint.id}",
            "endpoint_id": endpoint.id,
            "event_id": key,
            "created_at": now,
            "due_at": _next_digest(now) if endpoint.format == "slack" else now,
        }
        for endpoint in db.execute(_ENDPOINTS).all()
        for key in new
        if _wants(endpoint, made[key])
    ]
    if deliveries:
        db.execute(table_of(Delivery).insert(), deliveries)
    return any(row["due_at"] == now for row in deliveries)


@cache
def _insert_event(dialect: str) -> Any:
    return insert(Event).on_conflict_do_nothing().returning(table_of(Event).c.id)


def _id(item: NewEvent) -> str:
    named = f"{item.type}\0{item.persona}\0{item.subject}"
    return hashlib.blake2b(named.encode(), digest_size=12).hexdigest()


def _wants(endpoint: Any, item: NewEvent) -> bool:
    return (not endpoint.events or item.type in endpoint.events) and (
        not endpoint.personas or item.persona in endpoint.personas
    )


def _next_digest(now: float) -> float:
    return (now // DIGEST_SECONDS + 1) * DIGEST_SECONDS
