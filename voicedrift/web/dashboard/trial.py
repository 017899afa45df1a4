"""Trying a reply out. It stores no verdict."""

from fastapi import APIRouter, Request, Response

from voicedrift.errors import VoicedriftError
from voicedrift.personas import measurement
from voicedrift.schemas import Submission
from voicedrift.web.dashboard.forms import Form
from voicedrift.web.dashboard.rendering import page, persona_link
from voicedrift.web.dashboard.routing import Built, PrivatePage, go_to

router = APIRouter(route_class=PrivatePage)


@router.get("/personas/{name}/try")
def try_form(request: Request, snapshot: Built, result: str | None = None) -> Response:
    tried = request.state.session.kept("tried", result)
    text = tried["text"] if tried else ""
    return page(request, "try.html", snapshot=snapshot, text=text, result=tried)


@router.post("/personas/{name}/try")
def try_reply(request: Request, snapshot: Built, sent: Form) -> Response:
    """The result gets an address of its own, so that Back and Reload never post again."""
    try:
        text = Submission.of(snapshot.persona, text=sent["text"]).text
        result = measurement.other_embedder(snapshot) or measurement.measure([text], [snapshot])[0]
        if isinstance(result, VoicedriftError):
            raise result
    except VoicedriftError as error:
        return page(request, "try.html", error, snapshot=snapshot, text=sent["text"], result=None)
    tried = result._asdict() | snapshot.model_dump(include={"threshold", "scoring"})
    kept = request.state.session.keep("tried", tried | {"text": text})
    return go_to(persona_link(snapshot.persona, "/try", result=kept))
