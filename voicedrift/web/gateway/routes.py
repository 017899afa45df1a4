"""The gateway's two paths, and who may use them."""

from functools import lru_cache, partial
from typing import Annotated

from fastapi import Header, Request, Response

from voicedrift import limits
from voicedrift.client.calls import LastKnown, arun
from voicedrift.errors import BadSetting, DatabaseUnavailable, InvalidInput, NotFound
from voicedrift.models import ApiKey
from voicedrift.models.database import reading
from voicedrift.operations import keys
from voicedrift.personas import fingerprints
from voicedrift.personas.contracts import snapshot_of
from voicedrift.providers import openai_api
from voicedrift.schemas import Id
from voicedrift.web.api import access, inputs
from voicedrift.web.api.failures import Failure
from voicedrift.web.api.inputs import PathId
from voicedrift.web.gateway import upstream
from voicedrift.web.gateway.chat import Chat, Setup
from voicedrift.web.gateway.relay import Relay

_READ_SECONDS = 10
# While the database is down, chats under `warn` go on, for the keys that were in use before.
_keys = LastKnown[ApiKey](max_idle=3600)
_setups = LastKnown[Setup](lambda setup: setup.action == "warn")

_REQUEST = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"type": "object"},
            "example": {"model": "gpt-4.1-mini", "messages": [{"role": "user", "content": "Hi"}]},
        }
    },
}


class _ChatKey(access.ChatKey):
    async def authenticate(self, key: str) -> ApiKey:
        if found := keys.remembered(key):
            return _keys.keep(found.digest, found)
        load = partial(access.known_key, key)
        return await arun(_keys.read(keys.digest(key), load, _READ_SECONDS, _late()))


router = access.router_for(_ChatKey, "gateway", prefix="/openai/{name}")


@router.post(
    "/v1/chat/completions",
    responses={409: {"model": Failure, "description": "Blocked. `details` is the verdict."}},
    openapi_extra={"requestBody": _REQUEST},
)
async def complete_chat(
    name: PathId, request: Request, x_conversation_id: Annotated[Id | None, Header()] = None
) -> Response:
    """OpenAI's call of the same path, forwarded. The reply is put under the persona's contract."""
    setup = await _setup(name, request)
    parsed = await inputs.with_json(request, limits.CHAT_REQUEST_BYTES)
    if not isinstance(body := await parsed.json(), dict):
        raise InvalidInput("The body must be a JSON object, with `model` and `messages`.")
    chat = Chat(setup, body, request.state.key.id, x_conversation_id)
    return Relay(partial(chat.answer, await parsed.body()))


@router.get("/v1/models")
async def list_models(name: PathId, request: Request) -> Response:
    """OpenAI's call of the same path, forwarded."""
    await _setup(name, request)
    async with upstream.request("GET", "/models") as answer:
        return Response(await answer.whole(), answer.status, answer.headers)


@router.api_route("/{path:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def refuse_other_calls(path: str) -> Response:
    if path.startswith("v1/responses"):
        raise NotFound(
            "The gateway has no Responses API; use chat completions. In the OpenAI Agents SDK, "
            "call set_default_openai_api('chat_completions'); in LangChain, pass "
            "use_responses_api=False."
        )
    raise NotFound(
        "The gateway's base URL is /openai/PERSONA/v1, and it answers only POST /chat/completions "
        "and GET /models; send other calls straight to the LLM's server."
    )


async def _setup(name: str, request: Request) -> Setup:
    if upstream.VIA in request.headers.get("via", ""):
        raise BadSetting(
            f"The gateway's {openai_api.URL} leads to a gateway; set it to the LLM's server there."
        )
    openai_api.access()
    return await arun(_setups.read(name, partial(_read_setup, name), _READ_SECONDS, _late()))


def _read_setup(name: str) -> Setup:
    with reading() as db:
        found = snapshot_of(db, name)
    prompt = _prompt(found.fingerprint_id)
    return Setup(persona=name, action=found.action, release=found.release, prompt=prompt)


@lru_cache(maxsize=1000)
def _prompt(fingerprint_id: str) -> str | None:
    with reading() as db:
        return fingerprints.prompt_of(db, fingerprint_id)


def _late() -> DatabaseUnavailable:
    return DatabaseUnavailable(
        f"The database did not answer within {_READ_SECONDS} s; run `voicedrift doctor`."
    )
