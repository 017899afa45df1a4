"""A request's inputs: its body, refused as soon as it passes a limit, and the ids in its path."""

import json
import re
from array import array
from collections.abc import AsyncIterator
from itertools import accumulate
from typing import Annotated, Any

from fastapi import Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.schemas import Id

# Metadata may use the whole limit, and in a batch it lies three levels down.
_DEPTH = limits.JSON_DEPTH + 3
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))

#: A name or id in a URL's path, cleaned as it was when stored.
PathId = Annotated[Id, Path()]


class NoFilter(BaseModel):
    """The query of a list that comes whole. A filter that it lacks must not pass for none."""

    model_config = ConfigDict(extra="forbid")

    limit: int | None = Field(None, description="Ignored, since this list comes whole.")


Whole = Annotated[NoFilter, Query()]


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = TooLarge(f"The body is over the limit of {limit:,} bytes; send it in parts.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise InvalidInput("The connection closed before the body ended.") from None


class Nesting:
    """Follows the depth and size of JSON that arrives in pieces, without parsing it."""

    def __init__(self) -> None:
        self.deepest = self.values = self._depth = self._in_string = 0
        self._half_escape = b""

    def add(self, chunk: bytes) -> None:
        plain = _ESCAPE.sub(b"", self._half_escape + chunk)
        self._half_escape = b"\\" * plain.endswith(b"\\")
        parts = plain.split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string = (self._in_string + len(parts) - 1) % 2
        steps = array("b", outside.translate(_STEPS, _NOT_BRACKETS))
        self.deepest = max(self.deepest, max(accumulate(steps, initial=self._depth)))
        self._depth += sum(steps)
        self.values += sum(map(outside.count, b",[{"))


def _small(value: dict[str, Any]) -> dict[str, Any]:
    """Validation would make an error of each unknown key."""
    if len(value) > limits.OBJECT_KEYS:
        raise TooLarge(f"An object in the body is over the limit of {limits.OBJECT_KEYS:,} keys.")
    return value


class _Parsed(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        # The API takes nothing but JSON, whatever `curl -d` calls it.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._bytes = body
        try:
            self._value = json.loads(body.decode("utf-8-sig"), object_hook=_small) if body else None
        except TooLarge:
            raise
        except ValueError as error:
            cause = error if isinstance(error, json.JSONDecodeError) else "in UTF-8"
            raise InvalidInput(f"The body is not valid JSON ({cause}).") from None

    async def body(self) -> bytes:
        return self._bytes

    async def json(self) -> Any:
        return self._value


async def with_json(request: Request, limit: int = limits.REQUEST_BYTES) -> Request:
    """The same request, its body read and parsed."""
    nesting, received = Nesting(), []
    async for chunk in chunks(request, limit):
        received.append(chunk)
        nesting.add(chunk)
        if nesting.deepest > _DEPTH:
            raise TooLarge(
                f"The body is nested deeper than the limit of {limits.JSON_DEPTH} levels."
            )
        if nesting.values > limits.REQUEST_VALUES:
            raise TooLarge(
                f"The body is over the limit of {limits.REQUEST_VALUES:,} values; send it in parts."
            )
    return _Parsed(request, b"".join(received))


class _AnyText(PathConvertor):
    """`{id:text}`, for the ids that users choose. Unlike `path`, it takes line breaks too."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())
