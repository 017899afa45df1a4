"""Events (alerts among them), the endpoints that want them, and each try at delivering one."""

import time
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from voicedrift.models.base import Base, Leased, child_of, partial_index
from voicedrift.schemas import new_id


class Event(Base, table=True):
    __tablename__ = "voicedrift_event"
    __table_args__ = (
        Index("voicedrift_event_type", "type", "created_at"),
        Index("voicedrift_event_persona", "persona", "created_at"),
        Index("voicedrift_event_conversation", "conversation_id", "persona"),
        Index("voicedrift_event_reply", "reply_id"),
        partial_index(
            "voicedrift_event_episode", "persona", "type", "created_at", where="reply_id IS NULL"
        ),
    )

    #: Derived from what happened, so that the same thing cannot be announced twice.
    id: str = Field(primary_key=True)
    type: str
    created_at: float = Field(index=True)
    persona: str | None = None
    conversation_id: str | None = None
    reply_id: str | None = None
    #: Of a persona's drift: when its first reply was said, and the first back in voice.
    started_at: float | None = None
    ended_at: float | None = None
    #: Never holds reply text.
    data: dict[str, Any] = Field(sa_type=JSON)


class Endpoint(Leased, table=True):
    __tablename__ = "voicedrift_endpoint"

    id: str = Field(default_factory=lambda: new_id()[:12], primary_key=True)
    created_at: float = Field(default_factory=time.time)
    url: str
    #: `standard` or `slack`.
    format: str
    # Empty means all.
    events: list[str] = Field(sa_type=JSON)
    personas: list[str] = Field(sa_type=JSON)
    include_text: bool
    allow_private: bool
    #: After a 410. Its deliveries wait for a replay.
    disabled: bool = False
    secret: str
    old_secret: str | None = None
    old_secret_until: float = 0


class Delivery(Base, table=True):
    __tablename__ = "voicedrift_delivery"
    __table_args__ = (
        Index("voicedrift_delivery_state", "endpoint_id", "state"),
        partial_index(
            "voicedrift_delivery_due", "endpoint_id", "due_at", where="due_at IS NOT NULL"
        ),
    )

    #: Sent as `webhook-id` on every attempt.
    id: str = Field(primary_key=True)
    endpoint_id: str = child_of("voicedrift_endpoint.id")
    event_id: str = child_of("voicedrift_event.id", index=True)
    created_at: float = Field(index=True)
    #: `pending`, `delivered` or `dead`.
    state: str = "pending"
    #: Failures since it was made or last replayed.
    failures: int = 0
    due_at: float | None = None
    #: The digest it belongs to, fixed before the first attempt so that retries keep their id.
    digest_id: str | None = None


class Attempt(Base, table=True):
    __tablename__ = "voicedrift_attempt"

    id: str = Field(default_factory=new_id, primary_key=True)
    delivery_id: str = child_of("voicedrift_delivery.id", index=True)
    created_at: float
    seconds: float
    status: int | None = None
    error: str | None = None
