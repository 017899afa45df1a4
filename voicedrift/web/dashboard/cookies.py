"""The cookies of a session, and the token that shows a form to be from our own page."""

import secrets

from fastapi import Request, Response

from voicedrift.operations import sessions
from voicedrift.operations.sessions import Session

#: Browsers share cookies between a host's ports, so each session's has a name of its own.
_SESSION = "voicedrift_session_"
#: Before sign-in there is no session for a form's token to come from, so this stands in.
VISITOR = "voicedrift_visitor"


def session_of(request: Request) -> Session | None:
    """Reads the database."""
    return sessions.find([v for name, v in request.cookies.items() if name.startswith(_SESSION)])


def signed_in(request: Request) -> bool:
    return session_of(request) is not None


def name_of(session: Session) -> str:
    return _SESSION + session.id[:8]


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Behind a proxy that ends TLS, only the browser's Origin may tell.
    https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, sessions.SECONDS, secure=https, httponly=True, samesite="lax")


def form_token(cookie: str) -> str:
    """The CSRF token. Only a page of ours can know it, since no other can read the cookie."""
    return sessions.mac(cookie, "form")


def token_fits(cookie: str | None, token: object) -> bool:
    return bool(cookie and secrets.compare_digest(form_token(cookie).encode(), str(token).encode()))
