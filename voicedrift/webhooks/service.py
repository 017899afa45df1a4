"""Adding, listing and removing endpoints, rotating secrets, and replaying what they missed."""

import base64
import secrets
import time
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session, col, delete, func, select, update

from voicedrift.errors import NotFound
from voicedrift.models import Delivery, Endpoint
from voicedrift.models.database import reading, writing
from voicedrift.schemas import Id
from voicedrift.webhooks import transport
from voicedrift.webhooks.events import EventType

#: How long the old secret still signs after a rotation.
OVERLAP_SECONDS = 24 * 3600


class NewEndpoint(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(max_length=2000)
    format: Literal["standard", "slack"] = "standard"
    events: list[EventType] = Field([], description="Empty means all.")
    personas: list[Id] = Field([], description="Empty means all.")
    include_text: bool = False
    allow_private: bool = False


class EndpointInfo(NewEndpoint):
    model_config = ConfigDict(extra="ignore")

    id: str
    created_at: datetime
    disabled: bool
    pending: int = 0
    dead: int = 0


class EndpointSecret(BaseModel):
    id: str
    secret: str


def add(new: NewEndpoint) -> EndpointSecret:
    transport.check_url(new.url, allow_private=new.allow_private)
    endpoint = Endpoint(**new.model_dump(), secret=_new_secret())
    with writing() as db:
        db.add(endpoint)
    return EndpointSecret(id=endpoint.id, secret=endpoint.secret)


def infos() -> list[EndpointInfo]:
    with reading() as db:
        return [
            EndpointInfo(
                **endpoint.model_dump(),
                pending=_count(db, endpoint.id, "pending"),
                dead=_count(db, endpoint.id, "dead"),
            )
            for endpoint in db.exec(select(Endpoint).order_by(col(Endpoint.created_at))).all()
        ]


def remove(endpoint_id: str) -> None:
    # Its long history goes first, since alerts wait from the endpoint's deletion to the commit.
    with writing() as db:
        db.exec(delete(Delivery).where(col(Delivery.endpoint_id) == endpoint_id))
    with writing() as db:
        db.delete(_find(db, endpoint_id))


def rotate(endpoint_id: str) -> EndpointSecret:
    with writing() as db:
        endpoint = _find(db, endpoint_id)
        endpoint.old_secret, endpoint.secret = endpoint.secret, _new_secret()
        endpoint.old_secret_until = time.time() + OVERLAP_SECONDS
    return EndpointSecret(id=endpoint.id, secret=endpoint.secret)


def replay(endpoint_id: str) -> int:
    """Enable the endpoint and make all it has not received due now. The caller wakes it."""
    missed = (col(Delivery.endpoint_id) == endpoint_id) & col(Delivery.state).in_(
        ["pending", "dead"]
    )
    again = update(Delivery).where(missed).values(state="pending", failures=0, due_at=time.time())
    with writing() as db:
        _find(db, endpoint_id).disabled = False
        return db.exec(again).rowcount


def find(endpoint_id: str) -> Endpoint:
    with reading() as db:
        return _find(db, endpoint_id)


def _find(db: Session, endpoint_id: str) -> Endpoint:
    endpoint = db.get(Endpoint, endpoint_id)
    if endpoint is None:
        raise NotFound(f"There is no endpoint {endpoint_id!r}; see `voicedrift webhook list`.")
    return endpoint


def _count(db: Session, endpoint_id: str, state: str) -> int:
    query = select(func.count()).where(Delivery.endpoint_id == endpoint_id, Delivery.state == state)
    return db.exec(query).one()


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
