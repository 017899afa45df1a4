"""Rules about users' text that every layer shares."""

import re
from collections.abc import Iterable

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# A quoted sentence may hold quotes of its own, so ours end only where the list or the reason does.
_QUOTED = re.compile(r"“(.+?)”(?=, “|\Z)", re.DOTALL)


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 cannot hold, with U+FFFD."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def quoted_phrases(reasons: Iterable[str]) -> list[str]:
    """The reply's own words that reasons name. Reasons put those, and only those, in “quotes”."""
    return [phrase for reason in reasons for phrase in _QUOTED.findall(reason)]


def without_quotes(reasons: Iterable[str]) -> list[str]:
    """Reasons for places that must not hold reply text."""
    return [_QUOTED.sub("…", reason) for reason in reasons]
