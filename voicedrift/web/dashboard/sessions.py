"""Who is signed in, and whether a form came from our own page.

The cookie holds the key, encrypted under that key's stored hash. So it needs no table or shared
secret and ends with the key. A cookie alone reveals no key, and a copy of the database makes none.
"""

import base64
import hashlib
import hmac
import secrets

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from voicedrift.models import ApiKey
from voicedrift.models.database import reading
from voicedrift.operations import keys
from voicedrift.settings import settings

COOKIE = "voicedrift_session"
#: Before sign-in there is no session for a form's token to come from, so this stands in.
VISITOR_COOKIE = "voicedrift_visitor"
SECONDS = 12 * 3600


def signed_in(request: Request) -> bool:
    """Whether the request is signed in. Reads the database."""
    key_id, _, sealed = request.cookies.get(COOKIE, "").partition(".")
    digest = _digest_of(key_id) if key_id.isalnum() else None
    if digest is None:
        return False
    try:
        key = _cipher(digest).decrypt(sealed.encode(), ttl=SECONDS).decode()
    except InvalidToken:
        return False
    found = keys.authenticate(key)
    return found is not None and found.scope == "admin" and not found.reach.limited


def begin(request: Request, response: Response, key: str, found: ApiKey) -> None:
    sealed = _cipher(found.digest).encrypt(key.encode()).decode()
    set_cookie(request, response, COOKIE, f"{found.id}.{sealed}")


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Behind a proxy that ends TLS, only the browser's Origin may tell.
    https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, SECONDS, secure=https, httponly=True, samesite="lax")


def form_token(cookie: str) -> str:
    """The CSRF token. Only a page of ours can know it, since no other can read the cookie."""
    return hmac.new(cookie.encode(), b"form", hashlib.sha256).hexdigest()


def token_fits(cookie: str | None, token: object) -> bool:
    return bool(cookie and secrets.compare_digest(form_token(cookie).encode(), str(token).encode()))


def _digest_of(key_id: str) -> str | None:
    configured = settings().api_key
    found = keys.authenticate(configured.get_secret_value()) if configured else None
    if found is None or found.id != key_id:
        with reading() as db:
            found = db.get(ApiKey, key_id)
    return found.digest if found and not found.revoked_at else None


def _cipher(digest: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(digest.encode(), b"session", "sha256")))
