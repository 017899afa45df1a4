"""Who may call a route. The key is checked before any of the body is read."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from voicedrift.errors import Forbidden, InvalidInput, VoicedriftError
from voicedrift.models import ApiKey
from voicedrift.models.reach import Reach
from voicedrift.operations import keys, sessions
from voicedrift.web.api import failures, inputs

#: What `/docs` sends in place of a key. Another site can make a browser send its cookies, but
#: cannot read that page to learn this.
PAGE_HEADER = "Voicedrift-Page-Token"


class Unauthorized(VoicedriftError):
    code = "unauthorized"
    status = 401


def page_token(cookie: str) -> str:
    return sessions.mac(cookie, "api")


def _key_of_page(request: Request) -> ApiKey:
    """That of the session whose cookie the request's token was made from."""
    token = request.headers[PAGE_HEADER].encode()
    cookies = request.cookies.values()
    session = sessions.find(
        [one for one in cookies if secrets.compare_digest(page_token(one).encode(), token)]
    )
    if session is None:
        raise Unauthorized("This page's session has ended; reload it and sign in again.")
    return session.key


def known_key(key: str) -> ApiKey:
    if found := keys.authenticate(key):
        return found
    raise Unauthorized("That key is unknown or revoked; see `voicedrift key list`.")


async def _caller(request: Request) -> ApiKey:
    key: ApiKey = request.state.key
    return key


#: The request's key. A route that takes this promises to keep to its `reach`.
Caller = Annotated[ApiKey, Depends(_caller)]


class AnyKey(APIRoute):
    """A route that needs a key. Not a dependency, since FastAPI reads the body before those.

    A key that is limited to personas passes only where the path's `name` is one of them, or the
    route has no `name` and takes the `Caller`. So a new route is closed to it until it says so.
    """

    scopes: tuple[keys.Scope, ...] = get_args(keys.Scope)

    async def admit(self, request: Request) -> None:
        key = request.state.key = await self.identify(request)
        if key.scope not in self.scopes:
            needed = " or ".join(self.scopes)
            raise Forbidden(f"This takes a key of scope {needed}; that key's is {key.scope}.")
        if key.reach.limited:
            self.keep_to(key.reach, request)

    def keep_to(self, reach: Reach, request: Request) -> None:
        if "name" in request.path_params:
            reach.require(request.path_params["name"])
        elif all(each.call is not _caller for each in self.dependant.dependencies):
            raise Forbidden(f"This concerns every persona, and that key is limited to {reach}.")

    def check_query(self, request: Request) -> None:
        """Or `/v1/purge?dry_run=true` would delete. A route with a query checks its own."""
        if (
            self.path.startswith("/v1/")
            and request.query_params
            and not self.dependant.query_params
        ):
            where = "; its fields go in the JSON body" if self.body_field else ""
            raise InvalidInput(f"{request.method} {self.path_format} takes no query{where}.")

    async def identify(self, request: Request) -> ApiKey:
        if "authorization" not in request.headers and PAGE_HEADER in request.headers:
            return await run_in_threadpool(_key_of_page, request)
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Unauthorized(
                "Send `Authorization: Bearer KEY`; `voicedrift key create` makes a key."
            )
        return await self.authenticate(key)

    async def authenticate(self, key: str) -> ApiKey:
        return keys.remembered(key) or await run_in_threadpool(known_key, key)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admitted(request: Request) -> Response:
            try:
                await self.admit(request)
                self.check_query(request)
                return await handle(await inputs.with_json(request) if self.body_field else request)
            except (VoicedriftError, RequestValidationError, HTTPException):
                raise
            except Exception as error:
                raise failures.unexpected(error) from None

        return admitted


class ScoreKey(AnyKey):
    scopes = ("score", "admin")


class ChatKey(AnyKey):
    scopes = ("chat", "admin")


class ReviewKey(AnyKey):
    scopes = ("review", "admin")


class AdminKey(AnyKey):
    scopes = ("admin",)


def router_for(who: type[APIRoute], tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=who, responses=failures.RESPONSES)
