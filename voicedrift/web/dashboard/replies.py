"""One reply or conversation: finding it, reading it and labelling it."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from voicedrift.errors import NotFound
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.replies.queries import EpisodeFilter, Transcript, Unscored
from voicedrift.schemas import Id
from voicedrift.web.api.access import Caller
from voicedrift.web.charts import Point
from voicedrift.web.dashboard.rendering import anchor, link, page, turn_link
from voicedrift.web.dashboard.routing import PrivatePage, go_to

router = APIRouter(route_class=PrivatePage)

_TURNS = 50


@router.get("/find")
def find(request: Request, key: Caller, id: str = "") -> Response:
    """Straight to the reply or conversation, if only one has that id."""
    found = {}
    for wanted in dict.fromkeys([id, id.strip()]):  # A pasted id often brings a space along.
        with suppress(NotFound):
            name = reply_queries.stored(wanted, key.reach).persona
            found[link("/reply", id=wanted)] = "A reply", name
        for name in reply_queries.personas_in(wanted, key.reach):
            found[link("/conversation", persona=name, id=wanted)] = "A conversation", name
    return go_to(*found) if len(found) == 1 else page(request, "find.html", id=id, found=found)


@router.get("/reply")
def reply(request: Request, key: Caller, id: Id) -> Response:
    return page(request, "reply.html", reply=reply_queries.stored(id, key.reach))


@router.get("/conversation")
def conversation(
    request: Request,
    key: Caller,
    persona: Id,
    id: Id,
    at: str = "",
    number: Annotated[int | None, Query(alias="page", ge=1)] = None,
) -> Response:
    """A conversation. A long one is shown in parts: by default, the part with the reply `at`."""
    key.reach.require(persona)
    replies = reply_queries.turns(persona, id)
    pages = -(-len(replies) // _TURNS)
    place = next((place for place, reply in enumerate(replies) if reply.id == at), 0)
    number = min(number or place // _TURNS + 1, pages)
    start = (number - 1) * _TURNS
    shown = list(enumerate(replies[start : start + _TURNS], start + 1))
    episodes = reply_queries.episodes(EpisodeFilter(persona=persona, conversation_id=id)).items
    thresholds = [reply.threshold for _, reply in shown if isinstance(reply, Transcript)]
    return page(
        request,
        "conversation.html",
        name=persona,
        id=id,
        replies=replies,
        shown=shown,
        scores=[_point(id, place, reply) for place, reply in shown],
        threshold=thresholds[-1] if thresholds else None,
        slides={episode.data["first_reply_id"] for episode in episodes},
        number=number,
        pages=pages,
    )


def _point(conversation_id: str, place: int, reply: Transcript | Unscored) -> Point:
    label = str(place if reply.turn is None else reply.turn)
    if isinstance(reply, Unscored) or not reply.judged:
        return Point(label, None)
    to_reply = turn_link(reply.persona, conversation_id, reply.id)
    return Point(label, reply.draft_score, f"{reply.draft_score:.2f}, {reply.outcome}", to_reply)


@router.post("/label")
def label(
    key: Caller, id: Id, voice: Annotated[Literal["in", "off", "unsure"], Form()], next: str = "/"
) -> Response:
    reply_service.set_label(id, {"in": True, "off": False, "unsure": None}[voice], key.reach)
    return go_to(f"{next}#{anchor(id)}")
