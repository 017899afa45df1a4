"""Adding a persona, and building its fingerprint anew."""

from fastapi import APIRouter, Request, Response

from voicedrift import limits, providers
from voicedrift.chatlogs import LoggedReply, open_log, read_card
from voicedrift.errors import Conflict, InvalidInput, VoicedriftError
from voicedrift.personas import builds, samples
from voicedrift.schemas import ContractChange, Id, Sources
from voicedrift.tasks.fingerprint import start_build
from voicedrift.voice import MINIMUM_REPLIES
from voicedrift.web.api.access import Caller
from voicedrift.web.dashboard.forms import Form, Sent
from voicedrift.web.dashboard.rendering import page, persona_link
from voicedrift.web.dashboard.routing import UploadPage, go_to

router = APIRouter(route_class=UploadPage)


@router.get("/add-persona")
def add_form(request: Request, _: Caller) -> Response:
    return _form(request, None, Sent())


@router.post("/add-persona")
def add(request: Request, key: Caller, sent: Form) -> Response:
    name = sent["name"].strip()
    try:
        key.reach.require(name)
        sources = _sources(name, sent)
        if not (sources.prompt or sources.examples):
            raise InvalidInput("Give it some replies, a prompt or a character card to build from.")
        if sources.prompt and len(sources.examples or ()) < MINIMUM_REPLIES:
            _require_llm()
        start_build(builds.add(name, sources, ContractChange()))
    except Conflict:
        taken = Conflict(f"There is a persona named {name!r} already; choose another name.")
        return _form(request, None, sent, taken)
    except VoicedriftError as error:
        return _form(request, None, sent, error)
    return go_to(persona_link(name))


@router.get("/personas/{name}/rebuild")
def rebuild_form(request: Request, name: Id) -> Response:
    return _form(request, name, Sent())


@router.post("/personas/{name}/rebuild")
def rebuild(request: Request, name: Id, sent: Form) -> Response:
    try:
        start_build(builds.rebuild(name, _sources(name, sent), forget=bool(sent["forget"])))
    except VoicedriftError as error:
        return _form(request, name, sent, error)
    return go_to(persona_link(name))


def _form(
    request: Request, name: str | None, sent: Sent, problem: VoicedriftError | None = None
) -> Response:
    has_llm = providers.llm_configured()
    return page(request, "build.html", problem, name=name, sent=sent, has_llm=has_llm)


def _require_llm() -> None:
    if not providers.llm_configured():
        raise InvalidInput(
            "The server has no LLM to write replies from a prompt or a card. "
            f"Paste or upload at least {MINIMUM_REPLIES} replies as well."
        )


def _sources(name: str, sent: Sent) -> Sources:
    prompt, card = sent["prompt"].strip() or None, None
    if sent.file_name("card"):
        if prompt:
            raise InvalidInput("A character card has its own prompt, so give only one of the two.")
        with sent.file("card") as path:
            card = read_card(path)
    speaker, replies = sent["speaker"].strip() or name, list[LoggedReply]()
    if sent.lines("replies"):
        with sent.file("replies") as path, open_log(path) as log:
            replies += samples.sample(str(path), log, limits.EXAMPLES, speaker).replies
    if sent.file_name("log"):
        with sent.file("log") as path, open_log(path, **sent.log_options()) as log:
            replies += samples.sample(str(path), log, limits.EXAMPLES, speaker).replies
    return samples.sources_of(prompt, card, replies)
