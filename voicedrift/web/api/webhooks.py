"""Webhook endpoints, and the record of what was sent to them."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from voicedrift.broker.sending import or_leave_to_sweep
from voicedrift.models.pagination import Page
from voicedrift.tasks.webhooks import deliver_webhooks
from voicedrift.web.api import access
from voicedrift.web.api.inputs import PathId, Whole
from voicedrift.webhooks import deliveries
from voicedrift.webhooks import queries as webhook_queries
from voicedrift.webhooks import service as webhook_service
from voicedrift.webhooks.queries import DeliveryFilter, DeliveryInfo
from voicedrift.webhooks.service import EndpointInfo, EndpointSecret, NewEndpoint

router = access.router_for(access.AdminKey, "webhooks")


class Replayed(BaseModel):
    replayed: int


class Tested(BaseModel):
    status: int | None = Field(description="What the endpoint answered.")
    error: str | None = Field(description="Null on success.")
    seconds: float


@router.get("/webhooks")
def list_endpoints(_: Whole) -> Page[EndpointInfo]:
    return Page.whole(webhook_service.infos())


@router.post("/webhooks", status_code=201)
def add_endpoint(new: NewEndpoint) -> EndpointSecret:
    """Add an endpoint. Its signing secret is shown only now."""
    return webhook_service.add(new)


@router.delete("/webhooks/{id}", status_code=204)
def remove_endpoint(id: PathId) -> None:
    """Remove an endpoint with its deliveries."""
    webhook_service.remove(id)


@router.post("/webhooks/{id}/test")
def test_endpoint(id: PathId) -> Tested:
    """Send a signed test event now."""
    return Tested(**deliveries.test(id)._asdict())


@router.post("/webhooks/{id}/replay", status_code=202)
def replay_deliveries(id: PathId) -> Replayed:
    """Enable the endpoint, and send its dead and pending deliveries again."""
    count = webhook_service.replay(id)
    with or_leave_to_sweep():
        deliver_webhooks.delay(id)
    return Replayed(replayed=count)


@router.post("/webhooks/{id}/rotate")
def rotate_secret(id: PathId) -> EndpointSecret:
    """Make a new secret. For a day, deliveries are signed with the old secret too."""
    return webhook_service.rotate(id)


@router.get("/deliveries")
def list_deliveries(wanted: Annotated[DeliveryFilter, Query()]) -> Page[DeliveryInfo]:
    """Deliveries, each with its attempts."""
    return webhook_queries.deliveries(wanted)
