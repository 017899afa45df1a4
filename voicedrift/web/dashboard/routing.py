"""What every page gets without asking: checks of the session, the key's reach and the form, and
errors as pages."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from voicedrift import limits
from voicedrift.errors import Conflict, Forbidden, TooLarge, UnknownPersona, VoicedriftError
from voicedrift.models import ApiKey
from voicedrift.models.database import reading
from voicedrift.operations.keys import Scope
from voicedrift.personas.contracts import Snapshot, snapshot_of
from voicedrift.schemas import Id, invalid
from voicedrift.web.api import access, uploads
from voicedrift.web.api.failures import unexpected
from voicedrift.web.dashboard import cookies
from voicedrift.web.dashboard.rendering import here, persona_link, render

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A character takes up to four bytes, and a form spells each byte with three.
_FIELD_BYTES = 12 * limits.RULE_PHRASES * (limits.PHRASE_CHARS + 2)
_STALE_FORM = "This form is out of date or came from another site; go back and reload the page."


class OpenPage(APIRoute):
    """A page for anyone."""

    def get_route_handler(self) -> Handler:
        answer = APIRoute.get_route_handler(self)

        async def guarded(request: Request) -> Response:
            try:
                response = await self.refusal(request) or await answer(request)
            except Exception as error:
                response = _error_page(error)
            finally:
                await request.close()
            return _with_headers(response)

        return guarded

    async def refusal(self, request: Request) -> Response | None:
        await self.check_form(request, request.cookies.get(cookies.VISITOR))
        return None

    async def check_form(self, request: Request, cookie: str | None) -> None:
        if request.method == "POST":
            form = await self.read_form(request)
            if not cookies.token_fits(cookie, form.get("token")):
                raise Forbidden(_STALE_FORM)

    async def read_form(self, request: Request) -> FormData:
        return await request.form(max_files=0, max_fields=10, max_part_size=_FIELD_BYTES)


class PrivatePage(OpenPage, access.AnyKey):
    """A page for those who have signed in. A limited key passes by the API's rule: the path's
    `name` is in its reach, or the route takes the `Caller` and keeps to it."""

    scopes: tuple[Scope, ...] = access.ReviewKey.scopes

    async def refusal(self, request: Request) -> Response | None:
        session = request.state.session = await run_in_threadpool(cookies.session_of, request)
        if session is None:
            return sign_in_page(request, here(request) if request.method == "GET" else "/", 401)
        await self.admit(request)
        await self.check_form(request, session.token)
        return None

    async def identify(self, request: Request) -> ApiKey:
        key: ApiKey = request.state.session.key
        return key


class AdminPage(PrivatePage):
    scopes = access.AdminKey.scopes


class UploadPage(PrivatePage):
    """One whose form may carry files."""

    async def read_form(self, request: Request) -> FormData:
        # Browsers always say a form's length, and the server holds them to it.
        length = request.headers.get("content-length")
        if length is None:
            raise HTTPException(411, "An upload must say its length; check the proxy's settings.")
        if int(length) > limits.UPLOAD_BYTES:
            raise TooLarge(f"That is over the limit of {limits.UPLOAD_BYTES:,} bytes; split it.")
        with uploads.place():
            return await request.form(max_files=2, max_fields=12, max_part_size=_FIELD_BYTES)


def _snapshot(name: Id) -> Snapshot:
    try:
        with reading() as db:
            return snapshot_of(db, name)
    except (UnknownPersona, Conflict):  # The persona's own page says why.
        raise HTTPException(303, headers={"Location": persona_link(name)}) from None


#: The path's persona, for a page that needs its fingerprint.
Built = Annotated[Snapshot, Depends(_snapshot)]


def sign_in_page(request: Request, back: str, status: int, problem: str = "") -> Response:
    visitor = request.cookies.get(cookies.VISITOR) or secrets.token_urlsafe()
    response = render(
        "sign_in.html", status, token=cookies.form_token(visitor), back=back, problem=problem
    )
    cookies.set_cookie(request, response, cookies.VISITOR, visitor)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Cookie"
    return response


def go_to(path: str) -> Response:
    """A redirect, never to another site: browsers read `//host` and `/\\host` as one."""
    local = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
    return RedirectResponse(path if local else "/", 303)


def answer_browsers_with_pages(app: FastAPI) -> None:
    """Where no route fits, a browser gets a page, and any other caller the API's error."""
    as_json: Any = app.exception_handlers[HTTPException]

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Any:
        if error.status_code not in (404, 405) or "html" not in request.headers.get("accept", ""):
            return await as_json(request, error)
        error.detail = "There is no page at this address."
        return _with_headers(_error_page(error))


def _error_page(error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    if isinstance(error, HTTPException):
        response = render("error.html", error.status_code, message=error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        error = invalid(problem | {"loc": problem["loc"][1:]})
    known = error if isinstance(error, VoicedriftError) else unexpected(error)
    return render("error.html", known.status, message=str(known))


def _with_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
