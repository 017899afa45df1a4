"""Flat records with no standard: a row is a message, with a role, or a whole exchange."""

from collections.abc import Iterable
from typing import Any

from voicedrift.chatlogs.context import Context, flag, name, quoted
from voicedrift.chatlogs.conversations import NO_TEXT, inherited, skip
from voicedrift.chatlogs.fields import (
    ASSISTANT_NAMES,
    MESSAGE_NAMES,
    REPLY_NAMES,
    ROLE_NAMES,
    Columns,
    Fields,
    normalize,
    normalize_all,
)
from voicedrift.chatlogs.json_records import structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    OTHER,
    UNREADABLE,
    USER,
    Message,
    role_of,
    with_content,
)
from voicedrift.chatlogs.records import Broken, Replies
from voicedrift.errors import InvalidInput

_REPLY, _MESSAGE = set(normalize_all(REPLY_NAMES)), set(normalize_all(MESSAGE_NAMES))
_ROLE = normalize_all(ROLE_NAMES)
_TEXT = _REPLY | _MESSAGE | set(normalize_all(ASSISTANT_NAMES))
# What a true value means in a column of flags.
_FLAG_ROLES = dict.fromkeys(normalize_all("is_user is_human from_user is_customer inbound"), USER)
_FLAG_ROLES |= dict.fromkeys(normalize_all("is_bot is_assistant is_ai from_bot"), ASSISTANT)
# Beside a reply column, these hold what the user said.
_PROMPTS = normalize_all("message user human customer")
# Chosen for a field, it keeps the usual names from matching.
_NO_COLUMN = "\0"


class Rows:
    """Reads the rows of one file, with the columns that its first rows point to."""

    def __init__(self, sample: list[Fields], context: Context) -> None:
        chosen = dict(context.columns.chosen)
        cells: dict[str, list[Any]] = {}
        for row in sample:
            for key, value in row.items():
                cells.setdefault(key, []).append(value)
        role = chosen.get("role") or _role_column(cells)
        if "text" not in chosen:
            chosen["text"] = _text_column(cells, role, chosen.values(), context.file)
        elif not any("text" in context.columns.fields(row) for row in sample):
            raise no_such_column("text", chosen["text"], context.file, cells)
        exchanges = normalize(chosen["text"]) not in _MESSAGE
        self._find(chosen | {"role": role or _NO_COLUMN}, sample)
        roles = {role_of(fields.get("role")) for fields in self._sample}
        self._flag_role = _FLAG_ROLES.get(normalize(role or ""))
        #: Whether speakers go by their own names, since none is called the assistant.
        self._named = ASSISTANT not in roles
        # Beside a column of replies, a role such as "customer" describes whoever asked.
        self._has_roles = bool(role) and (
            "role" in context.columns.chosen
            or normalize(chosen["text"]) not in _REPLY
            or not self._named
            or normalize(role or "") == "speaker"
        )
        asked = next((key for key in cells if normalize(key) in _PROMPTS), None)
        if exchanges and asked and not any("prompt" in fields for fields in self._sample):
            self._find(self._columns.chosen | {"prompt": asked}, sample)
        self._clock = next((key for key in cells if normalize(key) == "time"), None)
        self._from_zero = any(_whole(fields.get("turn")) == 0 for fields in self._sample)

    def _find(self, chosen: dict[str, str], sample: list[Fields]) -> None:
        self._columns = Columns(chosen)
        self._sample = [self._columns.fields(row) for row in sample]

    def read(self, row: Fields, position: str, context: Context) -> Replies:
        fields = self._columns.fields(row)
        if "metadata" in fields:
            fields |= inherited(fields, context)
        if self._clock and ":" in str(clock := row.get(self._clock)):
            day = fields.get("timestamp")
            fields["timestamp"] = day if ":" in str(day) else f"{day} {clock}"
        if self._has_roles:
            message = self._message(row, fields)
            given = "turn" in context.columns.chosen  # Otherwise it may count the user's turns too.
        else:
            message, given = with_content(ASSISTANT, row, fields), True
        if message.role == UNREADABLE:
            column = quoted(self._columns.chosen["text"])
            yield Broken(position, f"it has no text under {column}")
        else:
            turn = _whole(fields.get("turn")) if given or "conversation_id" not in fields else None
            turn = None if turn is None else turn + self._from_zero
            yield from read_in_turn(message, position, context, turn or None)

    def _message(self, row: Fields, fields: Fields) -> Message:
        speaker = fields.get("role")
        role = role_of(speaker)
        if self._flag_role and (value := flag(speaker)) is not None:
            role = ASSISTANT if value == (self._flag_role == ASSISTANT) else USER
        elif speaker is None and "prompt" in fields:
            role = ASSISTANT
        if not name(fields.get("persona")):
            fields["persona"] = fields.get("name") if role else speaker
        parts = structured(fields.get("text"))
        if isinstance(parts, list) and parts and isinstance(parts[0], dict) and "type" in parts[0]:
            fields["text"] = parts
        return with_content(role or (ASSISTANT if self._named else OTHER), row, fields)


def read_in_turn(
    message: Message, position: str, context: Context, turn: int | None = None
) -> Replies:
    """Read a message whose prompt and turn follow from the records before it."""
    fields, history = message.fields, context.history
    conversation_id = name(fields.get("conversation_id"))
    if message.role == UNREADABLE:
        yield Broken(position, NO_TEXT)
    elif message.role != ASSISTANT:
        if message.role == USER:
            history.asked(conversation_id or context.file, message.text)
        skip(message, position, context)
    elif context.newest_first:
        context.note("The log runs newest first, so turns and prompts were not inferred", position)
        yield context.reply(message.text, position, fields, turn)
    else:
        if not fields.get("prompt"):
            fields["prompt"] = history.prompt(conversation_id or context.file)
        if conversation_id and not turn:
            turn = history.next_turn(conversation_id)
        yield context.reply(message.text, position, fields, turn)


def no_such_column(field: str, column: str, file: str, cells: Iterable[str]) -> InvalidInput:
    return InvalidInput(
        f"{file} has no column {quoted(column)} for --column {field}; it has {_listed(cells)}."
    )


def _role_column(cells: dict[str, list[Any]]) -> str | None:
    """The column whose values are roles, or failing that, whose name says so."""
    usual = [*_ROLE, *_FLAG_ROLES]
    by_name = [key for key in cells if normalize(key) in usual]
    by_name.sort(key=lambda key: usual.index(normalize(key)))
    for key in dict.fromkeys([*by_name, *cells]):
        roles = [role_of(value) for value in cells[key] if value]
        if ASSISTANT in roles and (key in by_name or (USER in roles and None not in roles)):
            return key
    flags = [key for key in by_name if normalize(key) in _FLAG_ROLES]
    return next(
        (key for key in (*flags, *by_name) if any(v not in (None, "") for v in cells[key])), None
    )


def _text_column(
    cells: dict[str, list[Any]], role: str | None, taken: Iterable[str], file: str
) -> str:
    others = {normalize(key) for key in (*taken, role or "")}
    names = _TEXT - others
    usual = [key for key in cells if normalize(key) in names]
    usual = [key for key in usual if any(map(_wordy, cells[key]))] or usual
    if any(normalize(key) in _REPLY for key in usual):
        # Beside "response", "message" is the user's; "text" and "content" could be either's.
        usual = [key for key in usual if normalize(key) in _REPLY | {"text", "content"}]
    if len(usual) == 1:
        return usual[0]
    if (
        usual
        and len({normalize(key) for key in usual}) == 1
        and not any(map(str.isdigit, usual[-1]))
    ):
        return usual[0]  # One key, in two letter cases.
    doubt = f"could be in {_listed(usual, ' or ')}" if usual else "are not under a usual name"
    raise InvalidInput(
        f"The replies in {file} {doubt}; its columns are {_listed(_dotted(cells))}, "
        "so pass --column text=NAME (or --format text for one reply a line)."
    )


def _wordy(value: Any) -> bool:
    if isinstance(value, str):
        return flag(value) is None and any(map(str.isalpha, value))
    return isinstance(value, dict | list)


def _dotted(cells: dict[str, list[Any]]) -> Iterable[str]:
    for key, values in cells.items():
        if isinstance(values[0], dict) and values[0]:
            nested = {str(inner): [value] for inner, value in values[0].items()}
            yield from (f"{key}.{inner}" for inner in _dotted(nested))
        else:
            yield key


def _listed(names: Iterable[str], joint: str = ", ") -> str:
    shown = [quoted(each) for each in names]
    return joint.join(shown[:40]) + (" and more" if len(shown) > 40 else "") or "none"


def _whole(value: Any) -> int | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(number) if number.is_integer() and 0 <= number < 2**31 - 1 else None
