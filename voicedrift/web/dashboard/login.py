"""Signing in and out, and the files that anyone may fetch."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from voicedrift.operations import keys, sessions
from voicedrift.web.api.access import Caller
from voicedrift.web.dashboard import cookies
from voicedrift.web.dashboard.routing import OpenPage, PrivatePage, go_to, sign_in_page

router = APIRouter(route_class=OpenPage)

_STATIC = files(__package__) / "static"
_STYLE = (files("voicedrift.web") / "look.css").read_bytes() + (_STATIC / "pages.css").read_bytes()
_ICON = (_STATIC / "icon.svg").read_bytes()
_SCRIPT = (_STATIC / "keys.js").read_bytes()
_CACHED = {"Cache-Control": "max-age=300"}


@router.get("/dashboard.css")
async def stylesheet() -> Response:
    return Response(_STYLE, headers=_CACHED, media_type="text/css")


@router.get("/icon.svg")
async def icon() -> Response:
    return Response(_ICON, headers=_CACHED, media_type="image/svg+xml")


@router.get("/keys.js")
async def script() -> Response:
    return Response(_SCRIPT, headers=_CACHED, media_type="text/javascript")


@router.get("/sign-in")
def sign_in_form(request: Request, next: str = "/") -> Response:
    return go_to(next) if cookies.signed_in(request) else sign_in_page(request, next, 200)


@router.post("/sign-in")
def sign_in(request: Request, key: Annotated[str, Form()] = "", next: str = "/") -> Response:
    found = keys.authenticate(key.strip())
    if found is None:
        return sign_in_page(request, next, 401, "That key is unknown or has been revoked.")
    if found.scope not in PrivatePage.scopes:
        return sign_in_page(request, next, 403, "That key is an app's; use a review or admin key.")
    response = go_to(next)
    if earlier := cookies.session_of(request):  # Or signing out would fall back on it.
        _end(earlier, response)
    session = sessions.begin(found)
    cookies.set_cookie(request, response, cookies.name_of(session), session.token)
    return response


def sign_out(request: Request, _: Caller) -> Response:
    return _end(request.state.session, go_to("/sign-in"))


def _end(session: sessions.Session, response: Response) -> Response:
    session.end()
    response.delete_cookie(cookies.name_of(session))
    return response


router.add_api_route("/sign-out", sign_out, methods=["POST"], route_class_override=PrivatePage)
