"""Stored replies: the feed, a conversation, labels, and those that failed."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.replies.queries import EpisodeFilter, Filter, Transcript, VerdictFilter
from voicedrift.schemas import Id, parse
from voicedrift.web.charts import Point
from voicedrift.web.dashboard.rendering import anchor, page
from voicedrift.web.dashboard.routing import PrivatePage, go_to

router = APIRouter(route_class=PrivatePage)

_FEED = 25
_TURNS = 50


@router.get("/alerts")
def feed(
    request: Request,
    persona: Id | None = None,
    show: Literal["alerts", "warned", "recovered", "blocked", "all"] = "alerts",
    cursor: str | None = None,
) -> Response:
    outcome = None if show in ("alerts", "all") else show
    wanted = parse(
        VerdictFilter, {"persona": persona, "outcome": outcome, "cursor": cursor, "limit": _FEED}
    )
    found = reply_queries.verdicts(wanted) if show == "all" else reply_queries.alerts(wanted)
    return page(request, "feed.html", name=persona, show=show, cursor=cursor, found=found)


@router.get("/conversation")
def conversation(
    request: Request,
    persona: Id,
    id: Id,
    at: str = "",
    number: Annotated[int | None, Query(alias="page", ge=1)] = None,
) -> Response:
    """A conversation. A long one is shown in parts: by default, the part with the reply `at`."""
    turns = list(enumerate(reply_queries.conversation(persona, id), 1))
    parts = [turns[start : start + _TURNS] for start in range(0, len(turns), _TURNS)]
    place = next((place for place, reply in turns if reply.id == at), 1)
    number = min(number or (place - 1) // _TURNS + 1, len(parts))
    shown = parts[number - 1]
    episodes = reply_queries.episodes(EpisodeFilter(persona=persona, conversation_id=id)).items
    return page(
        request,
        "conversation.html",
        name=persona,
        id=id,
        replies=[reply for _, reply in turns],
        shown=shown,
        scores=[Point(str(place), _draft_score(reply), reply.outcome) for place, reply in shown],
        slides={episode.data["first_reply_id"] for episode in episodes},
        number=number,
        pages=len(parts),
    )


def _draft_score(reply: Transcript) -> float | None:
    if not reply.judged:
        return None
    return reply.score if reply.original_score is None else reply.original_score


@router.post("/label")
def label(
    id: Id, voice: Annotated[Literal["in", "off", "unsure"], Form()], next: str = "/"
) -> Response:
    reply_service.set_label(id, {"in": True, "off": False, "unsure": None}[voice])
    return go_to(f"{next}#{anchor(id)}")


@router.get("/failures")
def failures(request: Request, cursor: str | None = None) -> Response:
    return page(request, "failures.html", found=reply_queries.failures(Filter(cursor=cursor)))


@router.post("/failures")
def retry_failures() -> Response:
    reply_service.reopen_failures()
    return go_to("/failures")
