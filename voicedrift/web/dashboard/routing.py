"""What every page gets without asking: the sign-in check, the form check, and errors as pages."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from voicedrift import limits
from voicedrift.errors import VoicedriftError
from voicedrift.schemas import invalid
from voicedrift.web.api.failures import unexpected
from voicedrift.web.dashboard import sessions
from voicedrift.web.dashboard.rendering import here, render

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A character takes up to four bytes, and a form spells each byte with three.
_FIELD_BYTES = 12 * limits.REPLY_CHARS + 100
_STALE_FORM = "This form is out of date or came from another site; go back and reload the page."


class OpenPage(APIRoute):
    """A page for anyone."""

    token_cookie = sessions.VISITOR_COOKIE

    def get_route_handler(self) -> Handler:
        answer = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                response = await self.refusal(request) or await answer(request)
            except RequestValidationError as error:
                problem = error.errors()[0]
                response = _error_page(422, str(invalid(problem | {"loc": problem["loc"][1:]})))
            except VoicedriftError as error:
                response = _error_page(error.status, str(error))
            except HTTPException as error:
                response = _error_page(error.status_code, error.detail)
            except Exception as error:
                response = _error_page(500, str(unexpected(error)))
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded

    async def refusal(self, request: Request) -> Response | None:
        if request.method != "POST":
            return None
        form = await request.form(max_files=0, max_fields=10, max_part_size=_FIELD_BYTES)
        fits = sessions.token_fits(request.cookies.get(self.token_cookie), form.get("token"))
        return None if fits else _error_page(403, _STALE_FORM)


class PrivatePage(OpenPage):
    """A page for those who have signed in."""

    token_cookie = sessions.COOKIE

    async def refusal(self, request: Request) -> Response | None:
        if not await run_in_threadpool(sessions.signed_in, request):
            return sign_in_page(request, here(request) if request.method == "GET" else "/", 401)
        return await super().refusal(request)


def sign_in_page(request: Request, back: str, status: int, problem: str = "") -> Response:
    visitor = request.cookies.get(sessions.VISITOR_COOKIE) or secrets.token_urlsafe()
    response = render(
        "sign_in.html", status, token=sessions.form_token(visitor), back=back, problem=problem
    )
    sessions.set_cookie(request, response, sessions.VISITOR_COOKIE, visitor)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Cookie"
    return response


def go_to(path: str) -> Response:
    """A redirect, never to another site: browsers read `//host` and `/\\host` as one."""
    local = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
    return RedirectResponse(path if local else "/", 303)


def _error_page(status: int, message: str) -> Response:
    return render("error.html", status, message=message)
