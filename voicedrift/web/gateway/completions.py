"""A chat completion in OpenAI's format, whole or as server-sent events, passed through guards."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from voicedrift.client.calls import arun
from voicedrift.client.streaming import Guard
from voicedrift.providers.llm import BROKEN_OFF
from voicedrift.web.gateway.upstream import UpstreamFailed, require_room

Json = dict[str, Any]

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^(?:\xef\xbb\xbf)?data: ?(.*?)\r?$", re.MULTILINE)


class _Part(NamedTuple):
    """An event or a whole body. Only its bytes are kept: parsed, it takes ten times the room."""

    raw: bytes
    #: By choice. Empty for sound that comes without its words.
    texts: dict[int, str]


class Completion:
    """Under `warn` it only reads along. Otherwise it holds each part until its text may pass."""

    def __init__(self, new_guard: Callable[[], Guard], streams: bool, holds: bool) -> None:
        self._new_guard, self._streams, self._holds = new_guard, streams, holds
        self.guards: dict[int, Guard] = {}
        self._held: deque[_Part] = deque()
        self._size = 0
        self._unread = bytearray()
        #: The choices that have begun and have no finish reason yet.
        self._open: set[int] = set()
        self._finished = self.malformed = False
        #: Whether the stream has said `[DONE]`.
        self.is_done = False
        #: The part in which the server reported an error.
        self.error: Json | None = None

    @property
    def is_whole(self) -> bool:
        broken = self.error is not None or (self.malformed and self._holds)
        return self._finished and not self._open and not broken

    def require_whole(self) -> None:
        if not self.is_whole:
            raise UpstreamFailed("The LLM's answer broke off or is no chat completion; try again.")

    async def add(self, chunk: bytes) -> bytes:
        """Takes the next bytes of a stream, or a whole body. Gives the bytes that may pass."""
        passed = b""
        for raw in self._events(chunk) if self._streams else [chunk]:
            part = _Part(raw, self._read(raw))
            if self._holds:
                self._held.append(part)
                self._size += len(raw)
            else:
                passed += raw
            for index, text in part.texts.items():
                if (released := await arun(self.guards[index].add(text))) and self._holds:
                    passed += self._release(index, released)
        require_room(self._size + len(self._unread))
        return passed

    async def flush(self) -> bytes:
        """The stream has ended, perhaps without its last blank line."""
        return await self.add(b"\n\n") if self._unread.strip() else b""

    async def end(self, details: Callable[[int], Json]) -> bytes:
        """Have every choice scored, and give all that is still held. Raises DriftBlocked."""
        self.require_whole()
        ending = [arun(guard.end(details(index))) for index, guard in self.guards.items()]
        held = list(self._held)
        for index, rest in zip(self.guards, await asyncio.gather(*ending), strict=True):
            if rest != "".join(part.texts.get(index, "") for part in held):
                for place, part in enumerate(held):
                    if index in part.texts:
                        held[place], rest = self._saying(part, index, rest), ""
        return b"".join(part.raw for part in held)

    def _events(self, chunk: bytes) -> list[bytes]:
        searched = max(len(self._unread) - 3, 0)
        self._unread += chunk
        ends = [found.end() for found in _EVENT_END.finditer(self._unread, searched)]
        events = [bytes(self._unread[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
        del self._unread[: ends[-1] if ends else 0]
        return events

    def _read(self, raw: bytes) -> dict[int, str]:
        data = self._data(raw)
        if not data:
            return {}
        if data.startswith(b"[DONE]"):
            self.is_done, self._finished, self._open = True, True, set()
            return {}
        texts: dict[int, str] = {}
        try:
            document = json.loads(data)
            for place, choice in enumerate(document.get("choices") or ()):
                index, ending = _index(choice, place), choice.get("finish_reason")
                message = self._message(choice)
                if (text := _text(message)) or message.get("audio"):
                    texts[index] = text
                    if index not in self.guards:
                        self._add_guard(index)
                if ending in BROKEN_OFF or choice.get("error"):
                    self.error = document
                elif ending or not self._streams:
                    self._finished = True
                    self._open.discard(index)
                elif text or not self._finished:
                    self._open.add(index)
            if document.get("error"):
                self.error = document
        except (ValueError, TypeError, AttributeError, RecursionError):
            self.malformed = True
        return texts

    def _add_guard(self, index: int) -> None:
        self.guards[index] = self._new_guard()
        if len(self.guards) > 1:  # Or one choice's sentence would take another's text along.
            for guard in self.guards.values():
                guard.by_sentence = False

    def _data(self, raw: bytes) -> bytes:
        return b"\n".join(_DATA.findall(raw)) if self._streams else raw

    def _message(self, choice: Json) -> Json:
        return choice.get("delta" if self._streams else "message") or {}

    def _release(self, index: int, text: str) -> bytes:
        """The held parts up to the end of `text`. One that goes on past it is cut in two."""
        passed = b""
        while text:
            part = self._held.popleft()
            own = part.texts.get(index, "")
            if len(own) > len(text):
                self._held.appendleft(self._saying(part, index, own[len(text) :]))
                part = self._saying(part, index, text, alone=True)
            passed, text = passed + part.raw, text[len(own) :]
        return passed

    def _saying(self, part: _Part, index: int, text: str, *, alone: bool = False) -> _Part:
        """The part with another text for one choice and, if `alone`, with nothing else."""
        document = json.loads(self._data(part.raw))
        [choice] = (c for place, c in enumerate(document["choices"]) if _index(c, place) == index)
        message = self._message(choice)
        # These tell the old text too.
        for holder, name in ((message, "refusal"), (message, "audio"), (choice, "logprobs")):
            holder.update({name: None} if name in holder else {})
        message["content"] = text
        if alone:
            # A client joins the deltas' strings, so the role may come only once.
            delta = {"content": text}
            document["choices"] = [{"index": index, "delta": delta, "finish_reason": None}]
            document.pop("usage", None)
        raw = json.dumps(document).encode()
        return _Part(event(raw) if self._streams else raw, part.texts | {index: text})


def event(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"


def _index(choice: Json, place: int) -> int:
    return int(choice.get("index", place) or 0)


def _text(message: Json) -> str:
    """All that a user would read or hear."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    spoken = (message.get("audio") or {}).get("transcript")
    return "".join((content, message.get("refusal") or "", spoken or ""))
