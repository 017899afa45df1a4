"""What load balancers and Prometheus ask."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from voicedrift.broker import depth
from voicedrift.errors import BrokerUnavailable
from voicedrift.operations import metrics
from voicedrift.tasks.app import app
from voicedrift.web.api import access
from voicedrift.web.gateway import chat

router = access.router_for(access.AdminKey, "monitoring", prefix="")
open_router = APIRouter(tags=["monitoring"])


@open_router.get("/healthz", openapi_extra={"security": []})
async def check_health() -> dict[str, str]:
    """Says that this server answers. `voicedrift doctor` checks what it depends on."""
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics() -> Response:
    """For Prometheus. All figures are the whole system's, but for the unscored replies."""
    try:
        queues = depth.waiting(app)
    except BrokerUnavailable:
        queues = None
    figures = metrics.exposition(queues, chat.client().unscored.copy())
    return PlainTextResponse(figures, media_type=metrics.CONTENT_TYPE)
