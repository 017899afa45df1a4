"""Who may call a route. The key is checked before any of the body is read."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from voicedrift.errors import VoicedriftError
from voicedrift.operations import keys
from voicedrift.web.api import failures, inputs


class Unauthorized(VoicedriftError):
    code = "unauthorized"
    status = 401


class Forbidden(VoicedriftError):
    code = "forbidden"
    status = 403


class AnyKey(APIRoute):
    """A route that needs a key. Not a dependency, since FastAPI reads the body before those."""

    async def admit(self, request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Unauthorized(
                "Send `Authorization: Bearer KEY`; `voicedrift key create` makes a key."
            )
        found = keys.remembered(key) or await run_in_threadpool(keys.authenticate, key)
        if found is None:
            raise Unauthorized("That key is unknown or revoked; see `voicedrift key list`.")
        request.state.key_id, request.state.is_admin = found.id, found.scope == "admin"

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admitted(request: Request) -> Response:
            try:
                await self.admit(request)
                return await handle(await inputs.with_json(request) if self.body_field else request)
            except (VoicedriftError, RequestValidationError, HTTPException):
                raise
            except Exception as error:
                raise failures.unexpected(error) from None

        return admitted


class AdminKey(AnyKey):
    async def admit(self, request: Request) -> None:
        await super().admit(request)
        if not request.state.is_admin:
            raise Forbidden("A scoring key can only score replies; this takes an admin key.")


def router_for(who: type[APIRoute], tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=who, responses=failures.RESPONSES)
