"""Checks on a vendor's key and address. The messages name the variable, never its value."""

import os
from urllib.parse import urlsplit

from voicedrift.errors import BadSetting


def read_key(variable: str) -> str:
    """The key in this environment variable, or an empty string."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadSetting(f"{variable} holds a character that no key has; copy the key again.")
    return key


def checked_url(variable: str, url: str | None) -> str | None:
    url = (url or "").strip().rstrip("/")
    if not url:
        return None
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise BadSetting(f"{variable} is not valid: it must look like http://host:8080/v1.")
    return url
