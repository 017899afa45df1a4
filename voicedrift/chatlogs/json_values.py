"""Parsing one JSON value, within the limits."""

import json
import re
from itertools import islice
from typing import Any

import orjson

from voicedrift import limits
from voicedrift.chatlogs.decoding import NOT_DECODED, UNDECODED

TOO_DEEP = f"its JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
TOO_DENSE = f"it has more than the limit of {limits.RECORD_VALUES:,} keys and values"
#: Takes what loggers write and orjson refuses: NaN, lone surrogates, raw tabs in strings.
LENIENT = json.JSONDecoder(strict=False)
_UP_TO_A_VALUE = re.compile(r'(?:[^"\[{,:]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:([\[{,:])|\Z)', re.DOTALL)


def parse(text: str) -> Any:
    """Raises ValueError with the problem in words."""
    if too_dense(text):
        raise ValueError(TOO_DENSE)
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


def count_values(text: str) -> int:
    """About how many keys and values the text holds. It stops counting past the limit."""
    marks = islice(_UP_TO_A_VALUE.finditer(text), limits.RECORD_VALUES + 1)
    return sum(1 for mark in marks if mark[1])


def too_dense(text: str) -> bool:
    """Asked before parsing, since tiny values take thirty times their text's size in memory."""
    most = limits.RECORD_VALUES
    return len(text) > most and sum(map(text.count, "[{,:")) > most and count_values(text) > most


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
    # The decoder's only error with no `msg` is Python's limit on the digits of an integer.
    cause = getattr(error, "msg", "a number is too long").removesuffix(" starting at")
    return f"it is not valid JSON ({cause})"


def _parse_leniently(text: str) -> Any:
    if UNDECODED in text:
        raise ValueError(NOT_DECODED)
    try:
        # Joined files leave byte-order marks inside, and lines cut from an array keep a comma.
        return LENIENT.decode(text.lstrip("\ufeff\x00, \t").rstrip("\ufeff\x00, \t\n"))
    except (ValueError, RecursionError) as error:
        raise ValueError(problem(error)) from error
