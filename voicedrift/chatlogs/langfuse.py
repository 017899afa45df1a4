"""Langfuse observations, from its API or its exports, in any container."""

from typing import Any

from voicedrift.chatlogs.api_calls import read_call
from voicedrift.chatlogs.columns import plain
from voicedrift.chatlogs.json_values import parse
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Replies

NAME = "Langfuse observations"
_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def matches(record: dict[str, Any]) -> bool:
    kind = record.get("type") or record.get("Type") or record.get("TYPE")
    return kind in _TYPES and not {"output", "traceid"}.isdisjoint(map(plain, record))


def read(record: dict[str, Any], position: str, reading: Reading) -> Replies:
    # The API writes startTime, exports write start_time, and a spreadsheet may write Start Time.
    cells = {plain(key): value for key, value in record.items()}
    if cells["type"] != "GENERATION":
        reading.skipped["not a generation"] += 1
    elif cells.get("level") == "ERROR":
        reading.skipped["failed request"] += 1
    else:
        fields = reading.columns.fields(record)
        if cells.get("starttime") and "timestamp" not in reading.columns.chosen:
            fields["timestamp"] = cells["starttime"]
        if "prompt" not in reading.columns.chosen:
            fields.pop("prompt", None)
        request, response = (_unquoted(cells.get(key)) for key in ("input", "output"))
        yield from read_call(request, response, fields, position, reading)


def _unquoted(value: Any) -> Any:
    """Some exports write even a plain string, or nothing, as JSON."""
    if isinstance(value, str) and (value == "null" or value.startswith('"')):
        try:
            return parse(value)
        except ValueError:
            pass
    return value
