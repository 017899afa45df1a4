"""Labelling a round of replies, learning from the labels, and undoing that."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from voicedrift.errors import VoicedriftError
from voicedrift.personas import calibration
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.personas.contracts import Snapshot
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import review
from voicedrift.replies.review import Labels
from voicedrift.web.dashboard.forms import done
from voicedrift.web.dashboard.rendering import here, page, persona_link
from voicedrift.web.dashboard.routing import POLICY, Built, PrivatePage, go_to

router = APIRouter(route_class=PrivatePage)


@router.get("/personas/{name}/review")
def summary(request: Request, snapshot: Built, result: str | None = None) -> Response:
    learnt = request.state.session.kept("learnt", result)
    # Once it is undone or replaced, its figures and its recommendation no longer hold.
    holds = learnt and (learnt["persona"], learnt["version"]) == (
        snapshot.persona,
        snapshot.version,
    )
    return _summary(request, snapshot, learnt if holds else None)


def _summary(
    request: Request, snapshot: Snapshot, learnt: object, problem: VoicedriftError | None = None
) -> Response:
    versions = {each.version: each for each in persona_queries.versions(snapshot.persona)}
    return page(
        request,
        "review.html",
        problem,
        snapshot=snapshot,
        labels=review.labels(snapshot.persona),
        active=versions[snapshot.version],
        learnt=learnt,
    )


@router.post("/personas/{name}/review")
def begin_round(request: Request, snapshot: Built) -> Response:
    """The round is drawn once, so replies that arrive meanwhile move nothing in it."""
    name = snapshot.persona
    if ids := review.draw(name):
        return go_to(persona_link(name, "/round", id=request.state.session.keep("round", ids)))
    message = "There is nothing to review: no recent reply is stored with its text and no label."
    return done(request, persona_link(name, "/review"), message)


@router.get("/personas/{name}/round")
def show_round(
    request: Request, snapshot: Built, id: str = "", at: Annotated[int, Query(ge=1)] = 1
) -> Response:
    ids = request.state.session.kept("round", id)
    if ids is None:
        return go_to(persona_link(snapshot.persona, "/review"))
    found = reply_queries.transcripts(snapshot.persona, ids)
    # A reply that was purged meanwhile keeps its place, so that the others keep theirs.
    replies, at = [found.get(reply_id) for reply_id in ids], min(at, len(ids) + 1)
    response = page(
        request,
        "round.html",
        name=snapshot.persona,
        replies=replies,
        at=at,
        previous=here(request, at=at - 1),
        following=here(request, at=at + 1),
        labels=Labels.of((one.outcome != "shipped", one.label, 1) for one in found.values()),
    )
    response.headers["Content-Security-Policy"] = f"{POLICY}; script-src 'self'"
    return response


@router.post("/personas/{name}/learn")
def learn(request: Request, snapshot: Built) -> Response:
    name = snapshot.persona
    try:
        learnt = calibration.calibrate(name, calibration.stored(name))
    except VoicedriftError as error:
        return _summary(request, snapshot, None, error)
    kept = request.state.session.keep("learnt", learnt.model_dump(mode="json"))
    return go_to(persona_link(name, "/review", result=kept))


@router.post("/personas/{name}/rollback")
def roll_back(
    request: Request, snapshot: Built, to: Annotated[int, Query(ge=1)], next: str = ""
) -> Response:
    """It names the version, so that a second click goes no further back."""
    name = snapshot.persona
    persona_service.rollback(name, to)
    undo = persona_link(name, "/rollback", to=snapshot.version, next=next)
    return done(request, next or persona_link(name), f"Version {to} is in use again.", undo)
