"""Take records out of the objects that wrap them, such as {"data": [...]}."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from voicedrift.chatlogs import shapes
from voicedrift.chatlogs.columns import plain, plain_names
from voicedrift.chatlogs.conversations import inherited
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Broken, Record, Records

_LISTS_OF_TEXT = set(plain_names("replies responses answers outputs texts examples data"))


def unwrap(records: Records, reading: Reading, *, document: bool) -> Records:
    for record in records:
        if isinstance(record, Broken) or not _may_wrap(record.value, document):
            yield record
        elif lists := _wrapped_lists(record.value, reading, document):
            yield from _contents(record, lists, reading, document)
        elif record.position:
            yield record
        del record  # Two large records must not be held at once.


def _may_wrap(value: Any, document: bool) -> bool:
    if type(value) is not dict:
        return False
    kinds = set(map(type, value.values()))
    return list in kinds or (document and (dict in kinds or GeneratorType in kinds))


def _wrapped_lists(value: dict[str, Any], reading: Reading, document: bool) -> dict[str, Any]:
    """The lists of records in an object that is not a record itself."""
    streamed = {key: inner for key, inner in value.items() if isinstance(inner, Iterator)}
    if not streamed:
        fields = reading.columns.fields(value)
        # An API's envelope may have a "message" of its own, such as "ok".
        envelope = document and "data" in value and fields.get("text") == value.get("message")
        if shapes.reader_for(value, reading) or "role" in fields:
            return {}
        if "text" in fields and not envelope and not _is_list_of_records(fields["text"]):
            return {}
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list) and inner}
    readable = {key: inner for key, inner in lists.items() if _readable(key, inner[0], reading)}
    if streamed or readable or not document:
        return readable | streamed
    if isinstance(value.get("data"), dict):
        return _wrapped_lists(value["data"], reading, document)
    # Nothing usual is in it. Opening its lists anyway lets the error name their columns.
    return {key: inner for key, inner in lists.items() if _is_list_of_records(inner)}


def _is_list_of_records(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and isinstance(value[0], dict)
        and "type" not in value[0]
    )


def _readable(key: str, first: Any, reading: Reading) -> bool:
    if isinstance(first, dict):
        return "text" in reading.columns.fields(first) or bool(shapes.reader_for(first, reading))
    if isinstance(first, str):
        return plain(key) in _LISTS_OF_TEXT
    return bool(shapes.reader_for(first, reading))


def _contents(wrapper: Record, lists: dict[str, Any], reading: Reading, document: bool) -> Records:
    fields = inherited(reading.columns.fields(wrapper.value), reading)
    shared = {key: fields[key] for key in ("persona", "model", "conversation_id") if key in fields}
    alone = document and wrapper.position in ("", "record 1") and len(lists) == 1
    others = [key for key, inner in wrapper.value.items() if isinstance(inner, list) and inner]
    reading.skipped.update("other list" for key in others if key not in lists)
    for key, items in lists.items():
        if isinstance(items, list):
            start = "record" if alone else f"{wrapper.position}, {key[:40]}".lstrip(", ")
            items = (Record(f"{start} {number}", item) for number, item in enumerate(items, 1))
        for item in items:
            if shared and isinstance(item, Record) and not isinstance(item.value, list):
                own = item.value if isinstance(item.value, dict) else {"text": item.value}
                has = reading.columns.fields(own)
                item = Record(item.position, own | {k: shared[k] for k in shared if k not in has})
            yield item
