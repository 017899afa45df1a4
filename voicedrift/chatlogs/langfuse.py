"""Langfuse observations, from its API or its exports, in any container."""

from typing import Any

from voicedrift.chatlogs.api_calls import read_call
from voicedrift.chatlogs.json_lines import parse
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Replies

NAME = "Langfuse observations"
_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def matches(record: dict[str, Any]) -> bool:
    return record.get("type") in _TYPES and (
        "output" in record or "trace_id" in record or "traceId" in record
    )


def read(record: dict[str, Any], position: str, reading: Reading) -> Replies:
    if record["type"] != "GENERATION":
        reading.skipped["not a generation"] += 1
    elif record.get("level") == "ERROR":
        reading.skipped["failed request"] += 1
    else:
        fields = reading.columns.fields(record)
        fields["timestamp"] = record.get("start_time") or record.get("startTime")
        fields.pop("prompt", None)
        request, response = (_unquoted(record.get(key)) for key in ("input", "output"))
        yield from read_call(request, response, fields, position, reading)


def _unquoted(value: Any) -> Any:
    """Some exports write even a plain string, or nothing, as JSON."""
    if isinstance(value, str) and (value == "null" or value.startswith('"')):
        try:
            return parse(value)
        except ValueError:
            pass
    return value
