"""The part of a reply that carries its voice."""

import re

import orjson

from voicedrift.text import storable

_THOUGHT = "think|thinking|thought|reasoning"
_PAYLOAD = "tool_calls?|tool_use|tool_result|tool_response|function_calls?|function_results?"

# A block that is never closed runs to the end, so no pattern scans the same text twice.
_BLOCK = re.compile(
    r"^[ \t]*+(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+(?=[\w \t\r]*+$)).*?"
    r"(?:^[ \t]*+(?P=fence)[`~]*+|(?<![`~])(?P=fence)[`~]*+[ \t\r]*+$|\Z)"
    r"|```.*?(?:```|\Z)"
    rf"|<(?P<tag>{_THOUGHT}|{_PAYLOAD})(?:\s[^<>]{{0,200}}+)?>.*?(?:</(?P=tag)>|\Z)"
    r"|(?:\[TOOL_CALLS\]|<\|python_tag\|>).*",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
# Some chat templates open the thought in the prompt, so the reply holds only the closing tag.
_OPEN_THOUGHT = re.compile(rf"\A.*</(?:{_THOUGHT})>", re.DOTALL | re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]\n]*+)\]\(https?://[^\s()\[\]]*+\)")
# ASCII only: scripts without spaces carry on right after an address.
_URL = re.compile(r" ?(?:https?://|\bwww\.)[!#-;=?-~]*[\w/=#]", re.ASCII)
_MARKERS = ("```", "~~~", "<", "[TOOL_CALLS]")


def voice_text(text: str) -> str:
    """The reply without code blocks, thoughts, tool payloads and URLs."""
    whole = text = storable(text)
    # Looking for one character first is ten times as quick.
    if any(marker[0] in text and marker in text for marker in _MARKERS):
        text = _OPEN_THOUGHT.sub("", _BLOCK.sub("", text))
    if _is_json(text):
        return ""
    if "://" in text or "www." in text:
        text = _URL.sub("", _LINK.sub(r"\1", text))
    return whole if len(text) == len(whole) else text.strip()


def without_thoughts(text: str) -> str:
    """The reply as its reader is meant to see it."""
    text = _BLOCK.sub(lambda b: "" if re.fullmatch(_THOUGHT, b["tag"] or "", re.I) else b[0], text)
    opened = _OPEN_THOUGHT.match(_BLOCK.sub(lambda block: " " * len(block[0]), text))
    return text[opened.end() if opened else 0 :].strip()


def blocks(text: str) -> list[str]:
    """The code blocks, thoughts and tool payloads, in order."""
    return [block[0].strip() for block in _BLOCK.finditer(text)]


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True
