"""A record's shape, told from its structure: a product's, a chat, a flat row, or a wrapper."""

from collections.abc import Callable, Iterator
from functools import partial
from types import GeneratorType
from typing import Any

from voicedrift.chatlogs.context import Context, UnknownSide
from voicedrift.chatlogs.conversations import (
    inherited,
    read_call,
    read_conversation,
    response_format,
)
from voicedrift.chatlogs.fields import USUAL, Fields, name, normalize, normalize_all
from voicedrift.chatlogs.json_records import structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    FAILED,
    SIDE_FIELDS,
    UNREADABLE,
    from_pair,
    has_failed,
    message_list,
    typed_role,
)
from voicedrift.chatlogs.products import PRODUCTS, Product
from voicedrift.chatlogs.records import Broken, Record, Records, Replies
from voicedrift.chatlogs.rows import BOTH_SIDES, Rows, unattributed
from voicedrift.errors import InvalidInput

Reader = Callable[[str, Context], Replies]

_PRODUCT_KEYS = {key for product in PRODUCTS for key in product.keys}
# A record without these fields, and whose text is prose, is a flat row.
_NESTING_FIELDS = {"messages", "request", "prompt"}
_TREE_KEYS = {normalize(k): k for k in ("isCreatedByUser", "messageId", "parentMessageId", "text")}
_RESPONSE_KEYS = {"choices", "output", "object", "stop_reason", "candidates", "custom_id"}


class Shapes:
    """Reads the records of one file. Its first records settle which column holds the replies."""

    def __init__(self, head: list[Record | Broken], context: Context) -> None:
        values = [record.value for record in head if isinstance(record, Record)]
        flat = [v for v in values if isinstance(v, dict) and not reader_for(v, context)]
        self._mixed = len(flat) < len(values)
        # In a product's export, a record of no known kind may well be the user's.
        self._is_export = 2 * len(flat) < len(values) and any(map(_product, values))
        self._has_responses = any(map(response_format, values))
        self._rows: Rows | None = None
        try:
            self._rows = Rows(flat, context) if flat and not self._is_export else None
        except InvalidInput as error:
            # Among records of a known shape, a stray one is only a broken record.
            if not self._mixed or isinstance(error, UnknownSide):
                raise

    def read(self, record: Record | Broken, context: Context) -> Replies:
        position = context.prefix + record.position
        if isinstance(record, Broken):
            return iter([Broken(position, record.problem)])
        value = record.value
        if reader := reader_for(value, context):
            return reader(position, context)
        if not isinstance(value, dict):
            return iter([Broken(position, "it is neither an object, text nor a list of messages")])
        if self._mixed and "level" in value and value.keys() & {"message", "msg"}:
            context.skipped["application log line"] += 1
            return iter(())
        is_error_body = self._has_responses and value.keys() == {"message"}  # As AWS writes it.
        if is_error_body or (not self._rows and has_failed(context.columns.fields(value))):
            context.skipped[FAILED] += 1
            return iter(())
        if not self._rows:
            if self._is_export:
                return iter([Broken(position, "it is not of the same kind as the other records")])
            try:
                self._rows = Rows([value], context)
            except InvalidInput:
                return iter([Broken(position, "it has no messages and no reply under a usual key")])
        return self._rows.read(value, position, context)


def reader_for(value: Any, context: Context) -> Reader | None:
    """The reader for a record with a structure of its own; None for a flat row."""
    if isinstance(value, str):
        return partial(_read_string, value)
    if not isinstance(value, dict):
        items = message_list(value, context.columns)
        return partial(read_conversation, items, {}) if items else None
    fields = context.columns.fields(value)
    text = fields.get("text")
    chosen = "text" in fields and "text" in context.columns.chosen
    if (not chosen or type(text) is list) and (product := _product(value)):
        return partial(_named, product.name, partial(product.read, value))
    is_prose = type(text) is str and not text.startswith(("{", "["))
    if is_prose and _NESTING_FIELDS.isdisjoint(fields) and _RESPONSE_KEYS.isdisjoint(value):
        return None
    return _chat_reader(value, fields, chosen, context)


def is_one_chat(record: Fields) -> bool:
    """Whether the record's messages mean something only together, as those of a tree do."""
    return bool((product := _product(record)) and not product.streams)


def as_chats(head: list[Record | Broken], whole: bool, context: Context) -> list[Record | Broken]:
    """LibreChat's tables have a row for each message of a tree, so the rows are read together."""
    rows = [each.value for each in head if isinstance(each, Record) and type(each.value) is dict]
    keys = set(map(normalize, rows[0])) if rows and len(rows) == len(head) else set()
    if not keys >= _TREE_KEYS.keys() or context.columns.chosen:
        return head
    if not whole:
        context.note("A table was too long to leave out its other branches", context.file)
        return head
    chats: dict[str | None, list[Fields]] = {}
    for row in rows:
        message = {_TREE_KEYS.get(normalize(key)) or key: cell for key, cell in row.items()}
        chats.setdefault(name(USUAL.fields(row).get("conversation_id")), []).append(message)
    return [Record(f"chat {n}", {"messages": chat}) for n, chat in enumerate(chats.values(), 1)]


def _product(value: Any) -> Product | None:
    if isinstance(value, dict) and not _PRODUCT_KEYS.isdisjoint(value):
        for product in PRODUCTS:
            if not product.keys.isdisjoint(value) and product.matches(value):
                return product
    return None


def _chat_reader(value: Fields, fields: Fields, chosen: bool, context: Context) -> Reader | None:
    items = message_list(fields["messages"], context.columns) if "messages" in fields else None
    if items and _product(items[0]) and not typed_role(items[0]):
        return None  # Each of them is a record, which `unwrap` takes out.
    request, text = items or fields.get("request") or fields.get("prompt"), fields.get("text")
    if not chosen and (format := response_format(value)):
        return partial(_named, format, partial(read_call, request, value, fields))
    if "role" in fields and not items:
        return None
    response = structured(text)
    if response is not text and not chosen and (product := _product(response)):
        return partial(_named, product.name, partial(product.read, response))  # As in CloudWatch.
    format = response_format(response)
    asked = items or (request and _messages_in(request, context))
    if asked and not format and ("text" not in fields or text is request):
        return partial(read_conversation, asked, fields)
    if not asked and (said := message_list(response, context.columns, with_sides=True)):
        return partial(read_conversation, said, fields)
    if format or asked or (isinstance(response, dict) and response.keys() & {"role", "body"}):
        call = partial(read_call, request, response, fields)
        return partial(_named, format or "chat requests", call)
    return None


def _messages_in(request: Any, context: Context) -> list[Any] | None:
    request = structured(request)
    if isinstance(request, dict):
        request = request.get("messages") or request.get("input")
    return message_list(request, context.columns)


def _named(format: str, reader: Reader, position: str, context: Context) -> Replies:
    context.formats[format] = None
    return reader(position, context)


def _read_string(text: str, position: str, context: Context) -> Replies:
    role, text, fields = unattributed({}, {"text": text})
    if role == ASSISTANT:
        yield context.reply(text, position, fields)
    elif role in (UNREADABLE, BOTH_SIDES):
        yield Broken(position, role if role == BOTH_SIDES else "it is cut-off data or an object")
    else:
        context.skipped[role] += 1


_LISTS_OF_TEXT = set(normalize_all("replies responses answers outputs texts examples data"))


def unwrap(records: Records, context: Context, *, document: bool) -> Records:
    for record in records:
        if isinstance(record, Record) and type(record.value) is list:
            yield Record(record.position, from_pair(record.value))
        elif isinstance(record, Broken) or not _may_wrap(record.value, document):
            yield record
        elif lists := _wrapped_lists(record.value, context, document):
            yield from unwrap(_contents(record, lists, context, document), context, document=False)
        elif record.position:
            yield record
        del record  # Two large records must not be held at once.


def _may_wrap(value: Any, document: bool) -> bool:
    if type(value) is not dict:
        return False
    kinds = set(map(type, value.values()))
    return list in kinds or (document and (dict in kinds or GeneratorType in kinds))


def _wrapped_lists(value: dict[str, Any], context: Context, document: bool) -> dict[str, Any]:
    """The lists of records in an object that is not a record itself."""
    streamed = {key: inner for key, inner in value.items() if isinstance(inner, Iterator)}
    if document and not streamed and (rows := _data_frame(value)):
        return {"rows": rows}
    if not streamed:
        fields = context.columns.fields(value)
        # An API's envelope may have a "message" of its own, such as "ok".
        envelope = document and "data" in value and fields.get("text") == value.get("message")
        if reader_for(value, context) or not SIDE_FIELDS.isdisjoint(fields):
            return {}
        if "text" in fields and not envelope and not _is_list_of_records(fields["text"]):
            return {}
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list) and inner}
    readable = {
        key: inner for key, inner in lists.items() if _readable(key, from_pair(inner[0]), context)
    }
    if "sender_id" in value and "events" in lists:
        readable = {"events": lists["events"]}
    if streamed or readable or not document:
        return readable | streamed
    for key in ("data", "chats", "tracker"):  # The last two are Telegram's and Rasa's.
        if isinstance(value.get(key), dict):
            return _wrapped_lists(value[key], context, document)
    # Nothing usual is in it. Opening its lists anyway lets the error name their columns.
    return {key: inner for key, inner in lists.items() if _is_list_of_records(inner)}


def _data_frame(value: dict[str, Any]) -> list[Fields]:
    """The rows of what pandas writes by default: each column's cells, by row number."""
    first: Fields = next(iter(value.values()), {})
    is_table = all(type(x) is dict and x.keys() == first.keys() for x in value.values())
    if not is_table or not all(map(str.isdigit, first)):
        return []
    return [{key: value[key][row] for key in value} for row in first]


def _is_list_of_records(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and isinstance(value[0], dict)
        and "type" not in value[0]
    )


def _readable(key: str, first: Any, context: Context) -> bool:
    if isinstance(first, dict):
        return "text" in context.columns.fields(first) or bool(reader_for(first, context))
    if isinstance(first, str):
        return normalize(key) in _LISTS_OF_TEXT
    return bool(reader_for(first, context))


def _contents(wrapper: Record, lists: dict[str, Any], context: Context, document: bool) -> Records:
    fields = inherited(context.columns.fields(wrapper.value), context)
    shared: Fields = {
        key: fields[key] for key in ("persona", "model", "conversation_id") if key in fields
    }
    if "sender_id" in wrapper.value and "events" in lists:  # Rasa names it once for all events.
        shared["sender_id"] = wrapper.value["sender_id"]
    alone = document and wrapper.position in ("", "record 1") and len(lists) == 1
    others = [key for key, inner in wrapper.value.items() if isinstance(inner, list) and inner]
    context.skipped.update("other list" for key in others if key not in lists)
    for key, items in lists.items():
        if isinstance(items, list):
            start = "record" if alone else f"{wrapper.position}, {key[:40]}".lstrip(", ")
            items = (Record(f"{start} {number}", item) for number, item in enumerate(items, 1))
        for item in items:
            if shared and isinstance(item, Record) and not isinstance(item.value, list):
                own = item.value if isinstance(item.value, dict) else {"text": item.value}
                has = context.columns.fields(own)
                item = Record(item.position, own | {k: shared[k] for k in shared if k not in has})
            yield item
