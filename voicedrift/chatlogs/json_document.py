"""One JSON document of any size, read an array item at a time.

Items go through the standard decoder one by one, so that a broken one costs only itself;
event parsers stop for good at the first fault.
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from voicedrift import limits
from voicedrift.chatlogs.decoding import NOT_DECODED, TOO_LONG, UNDECODED
from voicedrift.chatlogs.json_values import (
    LENIENT,
    TOO_DENSE,
    check_depth,
    count_values,
    problem,
    too_dense,
)
from voicedrift.chatlogs.records import Broken, Record, Records

#: An object up to this size is parsed whole. A larger one has its long arrays streamed.
WHOLE_CHARS = 2**21
_CHUNK_CHARS = 2**18
_GAP = re.compile(r"(?:[\s,:\ufeff]++|(?://|```).*+)*+")
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\\n]++|\\.)*+)(?P<closed>")?|[\[\]{},]')
# The search for a broken record's end gives up after this many tokens.
_MOST_TOKENS = 2 * limits.RECORD_VALUES


class _TooLarge(Exception):
    """The value is larger than the caller will hold."""


class _Lost(Exception):
    """No later record can be found."""


class _Cursor:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        #: The text of the value that was read last.
        self.last = ""
        #: Whether an object or array was broken. A stray quote in one can hide its true end.
        self.unsure = False

    def peek(self) -> str:
        """The first character of the next value or closing bracket; empty at the end."""
        while True:
            gap = _GAP.match(self._buffer, self._at)
            self._at = gap.end() if gap else self._at
            if self._at < len(self._buffer):
                return self._buffer[self._at]
            if not self._read_more():
                return ""

    def step(self) -> None:
        self._at += 1

    def close(self) -> None:
        self._text, self._buffer, self._at = io.StringIO(), "", 0

    def value(self) -> Any:
        """The next value. A broken one is passed over and raises ValueError."""
        try:
            value, self.last = self._decode(limits.RECORD_BYTES)
        except (ValueError, RecursionError, _TooLarge) as error:
            why = str(error) if isinstance(error, _TooLarge) else problem(error)
            self._pass_over(why)
            raise ValueError(why) from error
        self._at += len(self.last)
        return _checked(value, self.last)

    def small_value(self) -> Any:
        """The next value if it is small and sound. Otherwise None, and the cursor stays."""
        try:
            value, self.last = self._decode(WHOLE_CHARS)
            _checked(value, self.last)
        except (ValueError, RecursionError, _TooLarge):
            return None
        self._at += len(self.last)
        return value

    def _decode(self, most: int) -> tuple[Any, str]:
        self.last = ""
        while True:
            try:
                value, end = LENIENT.raw_decode(self._buffer, self._at)
            except ValueError as error:
                if self._may_be_cut(error) and self._grow(most):
                    continue
                raise
            # A number at the buffer's end may go on.
            if end < len(self._buffer) - 2 or not self._grow(most):
                return value, self._buffer[self._at : end]

    def _may_be_cut(self, error: Exception) -> bool:
        """Whether the fault may only be that the buffer ends inside a string, word or escape."""
        if not isinstance(error, json.JSONDecodeError):
            return False
        return error.pos > len(self._buffer) - 12 or error.msg.startswith("Unterminated")

    def _grow(self, most: int) -> bool:
        """Read more of an unfinished value, in steps too small to overshoot a limit by much."""
        held = len(self._buffer) - self._at
        if held > most:
            raise _TooLarge(TOO_LONG)
        if too_dense(self._buffer[self._at :]):
            raise _TooLarge(TOO_DENSE)
        return self._read_more(min(held, most - held, WHOLE_CHARS))

    def _read_more(self, size: int = 0) -> bool:
        more = self._text.read(max(size, _CHUNK_CHARS))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _pass_over(self, why: str) -> None:
        """Move to the end of a broken value by counting its brackets, and hold none of it."""
        self.unsure |= self._buffer.startswith(("{", "["), self._at)
        depth = tokens = 0
        while True:
            unfinished = ""
            for token in _TOKEN.finditer(self._buffer, self._at):
                if token["string"] and not token["closed"] and token.end() >= len(self._buffer) - 1:
                    unfinished = '"' + self._buffer[token.end() :]
                    break
                depth += (token[0] in "[{") - (token[0] in "]}")
                if depth <= 0:
                    # A bracket that closes the enclosing array is left for its reader.
                    self._at = token.end() if depth == 0 else max(token.start(), self._at + 1)
                    return
                tokens += 1
            if tokens > _MOST_TOKENS:
                raise _Lost(why)
            self._buffer, self._at = unfinished, 0
            if not self._read_more():
                raise _Lost(f"{why} or is cut off")


def read_json_document(text: TextIO) -> Records:
    """Top-level values and array items. A large object holds its long array as an iterator."""
    cursor, numbers = _Cursor(text), count(1)
    try:
        while first := cursor.peek():
            if first == "[":
                yield from _items(cursor, numbers)
            elif first == "{":
                yield from _object(cursor, numbers)
            else:
                yield _record(cursor, f"record {next(numbers)}")
    except _Lost as error:
        yield _give_up(cursor, f"record {next(numbers)}", error)


def _checked(value: Any, text: str) -> Any:
    if UNDECODED in text:
        raise ValueError(NOT_DECODED)
    if too_dense(text):
        raise ValueError(TOO_DENSE)
    check_depth(value, text)
    return value


def _record(cursor: _Cursor, position: str) -> Record | Broken:
    try:
        value = cursor.value()
    except ValueError as error:
        return Broken(position, str(error))
    if cursor.unsure and isinstance(value, str):
        return Broken(position, "it may be a piece of an earlier broken record")
    return Record(position, value)


def _items(cursor: _Cursor, numbers: Iterator[int]) -> Records:
    cursor.step()
    while (first := cursor.peek()) != "]":
        position = f"record {next(numbers)}"
        if not first:
            yield Broken(position, "the file is cut off before its array ends")
            return
        try:
            yield _record(cursor, position)
        except _Lost as error:
            yield _give_up(cursor, position, error)
            return
    cursor.step()


def _give_up(cursor: _Cursor, position: str, error: Exception) -> Broken:
    cursor.close()
    return Broken(position, f"{error}, and nothing after it could be read")


def _object(cursor: _Cursor, numbers: Iterator[int]) -> Records:
    if (whole := cursor.small_value()) is not None:
        yield Record(f"record {next(numbers)}", whole)
        return
    # Too large or broken somewhere: take it key by key, to save what can be saved.
    cursor.step()
    keys: dict[str, Any] = {}
    streamed, chars, values = False, 0, 0
    try:
        while cursor.peek() not in ("}", ""):
            key = str(cursor.value())
            if cursor.peek() != "[":
                keys[key] = cursor.value()
            elif (short := cursor.small_value()) is not None:
                keys[key] = short
            else:
                items, streamed = _items(cursor, numbers), True
                yield Record("", {**keys, key: items})
                keys = {name: kept for name, kept in keys.items() if not isinstance(kept, list)}
                continue
            # All that is not streamed is held, so it counts as one record.
            chars += len(key) + len(cursor.last)
            values += 2 + count_values(cursor.last)
            if chars > limits.RECORD_BYTES or values > limits.RECORD_VALUES:
                raise _Lost(TOO_LONG if chars > limits.RECORD_BYTES else TOO_DENSE)
    except ValueError as error:
        raise _Lost(str(error)) from error
    if not cursor.peek() and not streamed:
        raise _Lost("the file is cut off before its object ends")
    cursor.step()
    if not streamed:
        yield Record(f"record {next(numbers)}", keys)
    elif later := {name: kept for name, kept in keys.items() if isinstance(kept, list)}:
        yield Record("", later)
