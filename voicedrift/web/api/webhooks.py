"""Webhook endpoints, and the record of what was sent to them."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from voicedrift.services.paging import Page
from voicedrift.services.webhooks import deliveries, endpoints, history
from voicedrift.services.webhooks.endpoints import EndpointInfo, EndpointSecret, NewEndpoint
from voicedrift.services.webhooks.history import DeliveryFilter, DeliveryInfo
from voicedrift.tasks.webhooks import wake
from voicedrift.web.api import access, waking
from voicedrift.web.api.paths import PathId

router = access.router_for(access.AdminKey, "webhooks")


class Replayed(BaseModel):
    replayed: int


class Tested(BaseModel):
    status: int | None = Field(description="What the endpoint answered.")
    error: str | None = Field(description="Null on success.")
    seconds: float


@router.get("/webhooks")
def list_endpoints() -> Page[EndpointInfo]:
    return Page.whole(endpoints.infos())


@router.post("/webhooks", status_code=201)
def add_endpoint(new: NewEndpoint) -> EndpointSecret:
    """The signing secret is shown only now."""
    return endpoints.add(new)


@router.delete("/webhooks/{id}", status_code=204)
def remove_endpoint(id: PathId) -> None:
    """Its deliveries go with it."""
    endpoints.remove(id)


@router.post("/webhooks/{id}/test")
def test_endpoint(id: PathId) -> Tested:
    """Send a signed test event now."""
    return Tested(**deliveries.test(id)._asdict())


@router.post("/webhooks/{id}/replay", status_code=202)
def replay_deliveries(id: PathId) -> Replayed:
    """Enable the endpoint, and send its dead and pending deliveries again."""
    count = endpoints.replay(id)
    with waking.or_leave_to_sweep():
        wake([id])
    return Replayed(replayed=count)


@router.post("/webhooks/{id}/rotate")
def rotate_secret(id: PathId) -> EndpointSecret:
    """For a day, deliveries are signed with the old secret too."""
    return endpoints.rotate(id)


@router.get("/deliveries")
def list_deliveries(wanted: Annotated[DeliveryFilter, Query()]) -> Page[DeliveryInfo]:
    """Each with its attempts."""
    return history.deliveries(wanted)
