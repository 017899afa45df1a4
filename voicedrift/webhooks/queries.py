"""What was sent to the endpoints, or is still to be, with every attempt."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlmodel import col, select

from voicedrift.models import Attempt, Delivery, Event
from voicedrift.models.database import reading
from voicedrift.models.pagination import Page, Paging, page
from voicedrift.schemas import Id

State = Literal["pending", "delivered", "dead"]


class AttemptInfo(BaseModel):
    created_at: datetime
    seconds: float
    status: int | None = Field(description="What the endpoint answered.")
    error: str | None = Field(description="Null on success.")


class DeliveryInfo(BaseModel):
    id: str = Field(description="Sent as `webhook-id`, unless it is part of a digest.")
    digest_id: str | None = Field(description="The `webhook-id` of the digest that counts it.")
    endpoint_id: str
    created_at: datetime
    state: State
    due_at: datetime | None = Field(description="When it is next tried.")
    type: str | None = None
    persona: str | None = None
    reply_id: str | None = None
    attempts: list[AttemptInfo] = []


class DeliveryFilter(Paging):
    endpoint_id: Id | None = None
    state: State | None = None


def deliveries(wanted: DeliveryFilter) -> Page[DeliveryInfo]:
    query = select(Delivery).filter_by(
        **wanted.model_dump(include={"endpoint_id", "state"}, exclude_none=True)
    )
    with reading() as db:
        found = page(db, query, (Delivery.created_at, Delivery.id), wanted, lambda row: row)
        event_ids = {row.event_id for row in found.items}
        events = {
            event.id: event.model_dump(include={"type", "persona", "reply_id"})
            for event in db.exec(select(Event).where(col(Event.id).in_(event_ids)))
        }
        sent_as = {row.digest_id or row.id for row in found.items}
        tries = select(Attempt).where(col(Attempt.delivery_id).in_(sent_as))
        attempts = defaultdict(list)
        for attempt in db.exec(tries.order_by(col(Attempt.created_at))):
            attempts[attempt.delivery_id].append(AttemptInfo(**attempt.model_dump()))
    items = [
        DeliveryInfo(
            **row.model_dump(),
            **events.get(row.event_id, {}),
            attempts=attempts[row.digest_id or row.id],
        )
        for row in found.items
    ]
    return Page(items=items, next_cursor=found.next_cursor)
