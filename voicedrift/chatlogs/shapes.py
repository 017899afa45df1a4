"""Tell what each record is from its structure, and hand it to that reader."""

from collections.abc import Callable
from functools import partial
from typing import Any

from voicedrift.chatlogs import chatgpt, claude, langfuse, sillytavern
from voicedrift.chatlogs.api_calls import read_call, response_format
from voicedrift.chatlogs.columns import Fields
from voicedrift.chatlogs.conversations import read_conversation
from voicedrift.chatlogs.json_values import structured
from voicedrift.chatlogs.messages import message_list
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Broken, Record, Replies
from voicedrift.chatlogs.rows import Rows
from voicedrift.errors import InvalidInput

Reader = Callable[[str, Reading], Replies]

_PRODUCTS = (chatgpt, claude, sillytavern, langfuse)


class Shapes:
    """Reads the records of one file. Its first records settle which column holds the replies."""

    def __init__(self, head: list[Record | Broken], reading: Reading) -> None:
        values = [record.value for record in head if isinstance(record, Record)]
        flat = [v for v in values if isinstance(v, dict) and not reader_for(v, reading)]
        self._mixed = len(flat) < len(values)
        self._rows: Rows | None = None
        try:
            self._rows = Rows(flat, reading) if flat else None
        except InvalidInput:
            # Among records of a known shape, a stray one is only a broken record.
            if not self._mixed:
                raise

    def read(self, record: Record | Broken, reading: Reading) -> Replies:
        position = reading.prefix + record.position
        if isinstance(record, Broken):
            return iter([Broken(position, record.problem)])
        value = record.value
        if reader := reader_for(value, reading):
            return reader(position, reading)
        if not isinstance(value, dict):
            return iter([Broken(position, "it is neither an object, text nor a list of messages")])
        if self._mixed and "level" in value and value.keys() & {"message", "msg"}:
            reading.skipped["application log line"] += 1
            return iter(())
        if not self._rows:
            try:
                self._rows = Rows([value], reading)
            except InvalidInput:
                return iter([Broken(position, "it has no messages and no reply under a usual key")])
        return self._rows.read(value, position, reading)


def reader_for(value: Any, reading: Reading) -> Reader | None:
    """The reader for a record with a structure of its own; None for a flat row."""
    if isinstance(value, str):
        return partial(_read_string, value)
    if not isinstance(value, dict):
        items = message_list(value, reading.columns)
        return partial(read_conversation, items, {}) if items else None
    fields = reading.columns.fields(value)
    chosen = "text" in reading.columns.chosen and "text" in fields
    if not chosen:
        for product in _PRODUCTS:
            if product.matches(value):
                return partial(_named, product.NAME, partial(product.read, value))
    return _chat_reader(value, fields, chosen, reading)


def _chat_reader(value: Fields, fields: Fields, chosen: bool, reading: Reading) -> Reader | None:
    items = message_list(fields["messages"], reading.columns) if "messages" in fields else None
    request, text = items or fields.get("request") or fields.get("prompt"), fields.get("text")
    if not chosen and (format := response_format(value)):
        return partial(_named, format, partial(read_call, request, value, fields))
    if "role" in fields and not items:
        return None
    response = structured(text)
    format = response_format(response)
    asked = items or (request and _messages_in(request, reading))
    if asked and not format and ("text" not in fields or text is request):
        return partial(read_conversation, asked, fields)
    if format or asked or (isinstance(response, dict) and response.keys() & {"role", "body"}):
        call = partial(read_call, request, response, fields)
        return partial(_named, format or "chat requests", call)
    return None


def _messages_in(request: Any, reading: Reading) -> list[Any] | None:
    request = structured(request)
    if isinstance(request, dict):
        request = request.get("messages") or request.get("input")
    return message_list(request, reading.columns)


def _named(format: str, reader: Reader, position: str, reading: Reading) -> Replies:
    reading.formats[format] = None
    return reader(position, reading)


def _read_string(text: str, position: str, reading: Reading) -> Replies:
    if text.strip():
        yield reading.reply(text, position, {})
    else:
        reading.skipped["empty"] += 1
