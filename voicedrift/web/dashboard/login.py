"""Signing in and out, and the two files that the sign-in page needs."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from voicedrift.operations import keys
from voicedrift.web.dashboard import sessions
from voicedrift.web.dashboard.routing import OpenPage, PrivatePage, go_to, sign_in_page

router = APIRouter(route_class=OpenPage)

_STATIC = files(__package__) / "static"
_STYLE = (files("voicedrift.web") / "look.css").read_bytes() + (_STATIC / "pages.css").read_bytes()
_ICON = (_STATIC / "icon.svg").read_bytes()
_CACHED = {"Cache-Control": "max-age=300"}


@router.get("/dashboard.css")
async def stylesheet() -> Response:
    return Response(_STYLE, headers=_CACHED, media_type="text/css")


@router.get("/icon.svg")
async def icon() -> Response:
    return Response(_ICON, headers=_CACHED, media_type="image/svg+xml")


@router.get("/sign-in")
def sign_in_form(request: Request, next: str = "/") -> Response:
    return go_to(next) if sessions.signed_in(request) else sign_in_page(request, next, 200)


@router.post("/sign-in")
def sign_in(request: Request, key: Annotated[str, Form()] = "", next: str = "/") -> Response:
    key = key.strip()
    found = keys.authenticate(key)
    if found is None:
        return sign_in_page(request, next, 401, "That key is unknown or has been revoked.")
    if found.scope != "admin" or found.reach.limited:
        return sign_in_page(request, next, 403, "Use an admin key for all personas.")
    response = go_to(next)
    sessions.begin(request, response, key, found)
    return response


def sign_out() -> Response:
    response = go_to("/sign-in")
    response.delete_cookie(sessions.COOKIE)
    return response


router.add_api_route("/sign-out", sign_out, methods=["POST"], route_class_override=PrivatePage)
