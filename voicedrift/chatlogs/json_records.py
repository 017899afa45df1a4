"""JSON as records, within the limits: one value, JSON Lines, or a document of any size."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, count, islice
from typing import Any, TextIO

import ijson
import orjson

from voicedrift import limits
from voicedrift.chatlogs.files import NOT_DECODED, TOO_LONG, UNDECODED, lines
from voicedrift.chatlogs.records import Broken, Record, Records
from voicedrift.text import storable

TOO_DEEP = f"its JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
TOO_DENSE = f"it has more than the limit of {limits.RECORD_VALUES:,} keys and values"
#: An object's array is streamed, and not held with the object, once it is longer than this.
WHOLE_CHARS = 2**21
_CHUNK_CHARS = 2**16
# A syntax tree takes up to 500 times its text's size in memory.
_LITERAL_CHARS = 2**17
_PYTHON_START = re.compile(r"[\[{]{1,3}\s*'")
# LibreChat nests each message in the one before it, which is length and not depth. It may go on
# to nearly Python's limit on recursion.
_CHILDREN, _MOST_NESTED = "children", 800
# Takes what loggers write and orjson refuses: NaN, lone surrogates, raw tabs in strings.
_LENIENT = json.JSONDecoder(strict=False)

_COMMA = re.compile(r"\s*,\s*")
_OPEN_STRING = r'"(?:[^"\\]++|\\[\s\S])*+'
_UP_TO_A_VALUE = re.compile(rf'(?:[^"\[{{,:]++|{_OPEN_STRING}\\?"?)*+(?:([\[{{,:])|\Z)')
_WHOLE_TOKENS = re.compile(rf'(?:[^"]*+{_OPEN_STRING}")*+(?:[^"]*(?=,))?')
_VALID_STRING = (
    r'"(?:[^"\\\x00-\x1f\udcff]++|\\["\\/bfnrt]'
    r'|\\u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?!d[89a-f])[0-9a-f]{4}))*+"'
)
_UP_TO_A_FAULT = re.compile(
    rf"(?P<valid>(?:{_VALID_STRING}|[][{{}}: \t\r\n]++|,(?!\s*+[]}}])|true|false|null"
    r"|-?[0-9][0-9.eE+-]{0,400}+(?![0-9]))*+)"
    rf'(?:(?P<string>{_OPEN_STRING}")|(?P<word>-?\w++)|(?://|```).*+|[,\ufeff\x00]|(?P<rest>[\s\S]*))'
)
# Encloses a problem that was put in a value's place, so that it costs only that value's record.
_MARK = "\ufdd0\ufdd1\ufdd0"

Event = tuple[str, Any]


def parse(text: str) -> Any:
    """One JSON value. Raises ValueError with the problem in words."""
    if len(text) > limits.RECORD_VALUES and _too_dense(text):
        raise ValueError(TOO_DENSE)
    try:
        value = orjson.loads(text)
    except ValueError:
        value = _parse_leniently(text)
    if _too_deep(value, text):
        raise ValueError(TOO_DEEP)
    return value


def structured(value: Any) -> Any:
    """What a cell holds, if that is an object or array written as JSON or as Python prints it."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse(value)
        except ValueError:
            if _PYTHON_START.match(value):
                return python_literal(value) or value
    return value


def python_literal(text: str) -> Any:
    """The value that a `repr` spells, or None. Nothing is run."""
    if len(text) > _LITERAL_CHARS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
            return parse(orjson.dumps(ast.literal_eval(text)).decode())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def read_json_lines(text: TextIO) -> Records:
    for number, line in enumerate(lines(text), 1):
        if line is None or not (line.isspace() or line.startswith(("//", "```"))):
            yield line_record(f"line {number}", line)


def line_record(position: str, line: str | None) -> Record | Broken:
    try:
        return Record(position, parse(line)) if line else Broken(position, TOO_LONG)
    except ValueError as error:
        return Broken(position, str(error))


def _too_dense(text: str) -> bool:
    """Asked before parsing, since tiny values take thirty times their text's size in memory."""
    most = limits.RECORD_VALUES
    if sum(map(text.count, "[{,:")) <= most:
        return False
    return sum(1 for mark in islice(_UP_TO_A_VALUE.finditer(text), most + 1) if mark[1]) > most


def _too_deep(value: Any, text: str) -> bool:
    if text.count("{") + text.count("[") <= limits.JSON_DEPTH:
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return False
    return True


def _parse_leniently(text: str) -> Any:
    if UNDECODED in text:
        raise ValueError(NOT_DECODED)
    try:
        # Joined files leave byte-order marks inside, and lines cut from an array keep a comma.
        return _LENIENT.decode(text.lstrip("\ufeff\x00, \t").rstrip("\ufeff\x00, \t\n"))
    except RecursionError as error:
        raise ValueError(TOO_DEEP) from error
    except ValueError as error:
        # The decoder's only error with no `msg` is Python's limit on the digits of an integer.
        cause = getattr(error, "msg", "a number is too long").removesuffix(" starting at")
        raise ValueError(f"it is not valid JSON ({cause})") from error


class JsonDocument:
    """Iterates top-level values and array items. An object holds a long array as an iterator."""

    def __init__(self, text: TextIO, is_whole: Callable[[dict[str, Any]], bool]) -> None:
        """An object for which `is_whole` is true is held whole, up to the limits of a record."""
        self._is_whole = is_whole
        self._text = text
        self._events: Iterator[Event] = iter(())
        self._numbers = count(1)
        # The size of all that was built so far.
        self._chars = self._values = 0

    def __iter__(self) -> Records:
        unread = yield from self._plain_items()
        self._events = chain.from_iterable(_event_batches(unread, self._text))
        try:
            for event in self._events:
                if event[0] == "start_array":
                    yield from self._numbered(self._items())
                elif event[0] == "start_map":
                    yield from self._object()
                else:
                    yield from self._numbered([self._value(event)])
        except ijson.JSONError as error:
            yield Broken(f"record {next(self._numbers)}", str(error))

    def _plain_items(self) -> Generator[Record, None, str]:
        """An array's items while they are short and sound: building from events is far slower.

        Returns the text that was read past them, as the start of a document.
        """
        held = self._text.read(_CHUNK_CHARS)
        if not (gap := re.match(r"\s*\[\s*", held)):
            return held
        at, most = gap.end(), limits.RECORD_VALUES  # So short a text is within a record's limits.
        while True:
            with suppress(ValueError, RecursionError):
                while True:
                    value, end = _LENIENT.raw_decode(held, at)
                    item, gap = held[at:end], _COMMA.match(held, end)
                    if not gap or len(item) > most or UNDECODED in item or _too_deep(value, item):
                        break
                    yield Record(f"record {next(self._numbers)}", value)
                    at = gap.end()
            rest = held[at:]
            if len(rest) > most or not (more := self._text.read(max(_CHUNK_CHARS, len(rest)))):
                return f"[{rest}"
            held, at = (rest + more).lstrip(" \t\n"), 0

    def _numbered(self, values: Iterable[Any]) -> Records:
        try:
            for value in values:
                position = f"record {next(self._numbers)}"
                broken = type(value) is ValueError
                yield Broken(position, str(value)) if broken else Record(position, value)
        except ijson.JSONError as error:
            yield Broken(f"record {next(self._numbers)}", str(error))

    def _items(self) -> Iterator[Any]:
        """The values up to the end of the array or object that is open."""
        for event in self._events:
            if event[0] in ("end_array", "end_map"):
                return
            yield self._value(event)

    def _object(self) -> Records:
        held: dict[str, Any] = {}
        streamed, chars, values = False, 0, 0
        for key in self._items():
            before = self._chars, self._values
            event = next(self._events)
            value = self._array(held, str(key)) if event[0] == "start_array" else self._value(event)
            if isinstance(value, Iterator):
                streamed, records = True, self._numbered(value)
                yield Record("", {**held, str(key): records})
                yield from records  # If the caller left any.
                held = {name: kept for name, kept in held.items() if not isinstance(kept, list)}
                continue
            # All that is not streamed counts as one record.
            chars += self._chars - before[0] + len(str(key))
            values += self._values - before[1] + 1
            errors = [each for each in (key, value) if type(each) is ValueError]
            if problem := errors[0] if errors else _past_limit(chars, values, 0):
                yield Broken(f"record {next(self._numbers)}", str(problem))
                for _ in self._items():
                    pass
                return
            held[key] = value
        if not streamed:
            yield Record(f"record {next(self._numbers)}", held)
        elif later := {name: kept for name, kept in held.items() if isinstance(kept, list)}:
            yield Record("", later)

    def _array(self, held: dict[str, Any], key: str) -> list[Any] | Iterator[Any]:
        """A list if the array is short and sound; otherwise an iterator, to save what can be."""
        chars, values, most = self._chars, self._values, WHOLE_CHARS
        items, rest = [], self._items()
        try:
            for item in rest:
                items.append(item)
                if self._chars - chars > most and self._is_whole({**held, key: items}):
                    most = limits.RECORD_BYTES
                too_large = (
                    self._chars - chars > most or self._values - values > limits.RECORD_VALUES
                )
                if too_large or type(item) is ValueError:
                    return chain(items, rest)
        except ijson.JSONError as error:
            return chain(items, [ValueError(str(error))])
        return items

    def _value(self, first: Event) -> Any:
        """The value that starts with this event. For a broken one, a ValueError is returned."""
        root: list[Any] = []
        path: list[Any] = [root]
        key = problem = None
        depth = chars = values = 0
        levels = [0]
        for kind, value in chain([first], self._events):
            if kind == "end_map" or kind == "end_array":
                depth -= 1
                del path[depth + 1 :], levels[depth + 1 :]
            elif problem:
                depth += kind == "start_map" or kind == "start_array"
            else:
                values += 1
                parent = path[-1]
                if type(value) is str:
                    chars += len(value)
                    problem = value.split(_MARK)[1] if _MARK in value else None
                elif kind == "start_map" or kind == "start_array":
                    depth += 1
                    is_child = key == _CHILDREN and kind == "start_array" and depth < _MOST_NESTED
                    levels.append(levels[-1] + (-1 if is_child and type(parent) is dict else 1))
                    path.append(value := {} if kind == "start_map" else [])
                elif type(value) is Decimal:
                    value = float(value)
                if kind == "map_key" and depth:
                    key = value
                elif type(parent) is list:
                    parent.append(value)
                else:
                    parent[key] = value
                problem = problem or _past_limit(chars, values, levels[-1])
            if not depth:
                break
        self._chars += chars + 4 * values
        self._values += values
        return ValueError(problem) if problem else root[0]


def _past_limit(chars: int, values: int, depth: int) -> str | None:
    if chars > limits.RECORD_BYTES:
        return TOO_LONG
    if values > limits.RECORD_VALUES:
        return TOO_DENSE
    return TOO_DEEP if depth > limits.JSON_DEPTH else None


def _event_batches(start: str, text: TextIO) -> Iterator[list[Event]]:
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    try:
        for piece in _pieces(start, text):
            data = _UP_TO_A_FAULT.sub(_repaired, piece).encode(errors="replace")
            for at in range(0, len(data), 4 * _CHUNK_CHARS):
                parser.send(data[at : at + 4 * _CHUNK_CHARS])
                yield events
                events.clear()
        parser.close()
    except (ijson.JSONError, ArithmeticError) as error:
        yield events
        cause = re.search(r"error: ([\w ,]+)", str(error))
        raise ijson.JSONError(
            f"it is cut off or is not valid JSON ({cause[1] if cause else 'a bad value'}), "
            "and nothing after it could be read"
        ) from error
    yield events


def _pieces(held: str, text: TextIO) -> Iterator[str]:
    """The text, cut between tokens. A string past the record limit is never held whole."""
    while more := text.read(max(_CHUNK_CHARS, min(len(held), limits.RECORD_BYTES - len(held)))):
        held += more
        end = whole.end() if (whole := _WHOLE_TOKENS.match(held)) else 0
        yield held[:end]
        held = held[end:]
        if len(held) > limits.RECORD_BYTES:
            string = re.search(_OPEN_STRING, held)
            yield held[: string.start() if string else None]
            held = f'"{_MARK}{TOO_LONG}{_MARK}{held[string.end() :]}' if string else ""
    yield held


def _repaired(found: re.Match[str]) -> str:
    """Standard JSON for what loggers and people write, as ijson stops at the first fault."""
    token = found["string"] or found["word"]
    if not token:
        return found["valid"] + (found["rest"] or "")
    try:
        value = _parse_leniently(token)
    except ValueError as error:
        value = f"{_MARK}{error}{_MARK}"
    return found["valid"] + json.dumps(storable(value) if isinstance(value, str) else None)
