"""Rules about users' text that every layer shares."""

import re
from collections.abc import Iterable

_SURROGATE = re.compile("[\ud800-\udfff]")
# A quoted sentence may hold quotes of its own, so ours end only where the list or the reason does.
_QUOTED = re.compile(r"“(.+?)”(?=, “|\Z)", re.DOTALL)


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 cannot hold, with U+FFFD."""
    if not text.isascii():
        try:
            text.encode("utf-16")  # Ten times as quick as the search.
        except UnicodeEncodeError:
            text = _SURROGATE.sub("\ufffd", text)
    return text.replace("\x00", "\ufffd")


def quoted_phrases(reasons: Iterable[str]) -> list[str]:
    """The reply's own words that reasons name. Reasons put those, and only those, in “quotes”."""
    return [phrase for reason in reasons for phrase in _QUOTED.findall(reason)]


def without_quotes(reasons: Iterable[str]) -> list[str]:
    """Reasons for places that must not hold reply text."""
    return [_QUOTED.sub("…", reason) for reason in reasons]
