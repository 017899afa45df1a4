"""JSON Lines, and the parsing of one JSON value that the other readers share."""

import json
from typing import Any, TextIO

import orjson

from voicedrift import limits
from voicedrift.chatlogs.decoding import NOT_DECODED, TOO_LONG, UNDECODED, lines
from voicedrift.chatlogs.records import Broken, Record, Records

TOO_DEEP = f"its JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
#: Takes what loggers write and orjson refuses: NaN, lone surrogates, raw tabs in strings.
LENIENT = json.JSONDecoder(strict=False)


def read_json_lines(text: TextIO) -> Records:
    for number, line in enumerate(lines(text), 1):
        if line is None:
            yield Broken(f"line {number}", TOO_LONG)
        elif not line.isspace():
            try:
                yield Record(f"line {number}", parse(line))
            except ValueError as error:
                yield Broken(f"line {number}", str(error))


def parse(text: str) -> Any:
    """Raises ValueError with the problem in words."""
    try:
        value = orjson.loads(text)
    except ValueError:
        value = _parse_leniently(text)
    check_depth(value, text)
    return value


def structured(value: Any) -> Any:
    """What a cell holds, if that is a JSON object or array written as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return parse(value)
        except ValueError:
            pass
    return value


def check_depth(value: Any, text: str) -> None:
    if text.count("{") + text.count("[") <= limits.JSON_DEPTH:
        return
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return f"it is not valid JSON ({getattr(error, 'msg', 'a number is too long')})".replace(
        " starting at", ""
    )


def _parse_leniently(text: str) -> Any:
    if UNDECODED in text:
        raise ValueError(NOT_DECODED)
    try:
        # Joined files leave byte-order marks inside, and lines cut from an array keep a comma.
        return LENIENT.decode(text.strip("\ufeff\x00, \t\n"))
    except (ValueError, RecursionError) as error:
        raise ValueError(problem(error)) from error
