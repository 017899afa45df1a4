"""The part of a reply that its user reads, and the part of that which carries its voice."""

import re
from collections.abc import Iterator

import orjson

from voicedrift.text import storable
from voicedrift.voice import markup
from voicedrift.voice.markup import Part

_LINK = re.compile(r"\[([^\[\]\n]*+)\]\(https?://[^\s()\[\]]*+\)")
# ASCII only: scripts without spaces carry on right after an address.
_URL = re.compile(r" ?(?:https?://|\bwww\.)[!#-;=?-~]*[\w/=#]", re.ASCII)
#: A fence around a whole reply, with a language that says it holds no program.
_WRAPPED = re.compile(r"```(?:json|text|txt|plaintext|markdown|md)?[ \r]*+\n(.*)```", re.DOTALL)
_THOUGHT_KEY = re.compile(rf"{markup.THOUGHT}(?:_\w+)?|analysis|rationale|plan", re.IGNORECASE)
_TOOL_KEY = re.compile(rf"{markup.PAYLOAD}|arguments|args|parameters|input", re.IGNORECASE)
_SPOKEN_KEY = re.compile(
    r"(?:reply|replies|response|answer|text|content|messages?|output|speech|say|dialogue)$", re.I
)
_JSON_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")')


def voice_text(text: str) -> str:
    """The reply without code blocks, thoughts, tool payloads and URLs. Of JSON, what it says."""
    whole = text = storable(text)
    document = _json(text)
    if document is None and markup.may_have_markup(text):
        document = _json(text := _prose(text) or _unwrapped(text))
    if document is not None:
        text = "\n".join(map(_prose, _spoken(document)))
    if ("/" in text and "://" in text) or "www." in text:
        text = _URL.sub("", _LINK.sub(r"\1", text))
    return whole if len(text) == len(whole) else text.strip()


def without_thoughts(text: str) -> str:
    """The reply without its reasoning, and without a chat template's tokens."""
    if markup.may_have_markup(text) and _json(text) is None:
        text = "".join(p.text for p in markup.parts(text) if p.kind not in ("thought", "token"))
    return text.strip()


def as_read(text: str) -> str:
    """All that its user may see: the reply without its reasoning, and JSON as its strings."""
    text = without_thoughts(text)
    if (document := _json(_unfenced(text))) is None:
        return text
    return "\n".join(without_thoughts(string) for _, string in _strings(document, _THOUGHT_KEY))


def blocks(text: str) -> list[str]:
    """What a rewrite must keep: code blocks, thoughts and tool payloads, or JSON's structure."""
    if (document := _json(text)) is not None:
        spoken = set(_spoken(document))
        pieces = _JSON_STRING.split(text)
        strings = [string for string in map(orjson.loads, pieces[1::2]) if string not in spoken]
        return ["".join('""'.join(pieces[::2]).split()), *strings]
    return [part.text.strip() for part in markup.parts(text) if part.kind not in ("prose", "token")]


def _prose(text: str) -> str:
    prose = "".join(part.text for part in markup.parts(text) if part.kind == "prose")
    return "" if prose.isspace() else prose


def _unfenced(text: str) -> str:
    return wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text


def _unwrapped(text: str) -> str:
    """The JSON or the sentences in a reply that is one code block."""
    inside = _unfenced(text := without_thoughts(text))
    if inside is text:
        return ""
    if _json(inside) is not None:
        return inside
    lines = markup.lines(Part("prose", inside), likely_code=True)
    return "".join(line.text for line in lines if line.kind == "prose")


def _json(text: str) -> object:
    """None unless it is an object or an array."""
    if not text.rstrip().endswith(("}", "]")):
        return None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


def _spoken(document: object) -> Iterator[str]:
    """The strings that are sentences, or whose key says that they are the reply."""
    for key, string in _strings(document, _THOUGHT_KEY, _TOOL_KEY):
        if _SPOKEN_KEY.search(key[-20:]) or markup.SENTENCE_END.search(string):
            yield string


def _strings(document: object, *skipped: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """In order, each with its nearest key. JSON may nest deeper than Python recurses."""
    waiting = [("", document)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str):
            yield key, storable(value)
        elif isinstance(value, list):
            waiting += ((key, item) for item in reversed(value))
        elif isinstance(value, dict):
            items = reversed(value.items())
            waiting += (item for item in items if not any(s.fullmatch(item[0]) for s in skipped))
