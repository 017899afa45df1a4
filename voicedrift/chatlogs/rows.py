"""Flat records with no standard: a row is a message, with a role, or a whole exchange."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import fmean
from typing import Any

from voicedrift import limits
from voicedrift.chatlogs.context import Context, UnknownSide
from voicedrift.chatlogs.conversations import inherited, read_in_turn
from voicedrift.chatlogs.fields import (
    ASSISTANT_NAMES,
    CONTENT_NAMES,
    MESSAGE_NAMES,
    REPLY_KEYS,
    ROLE_NAMES,
    USUAL,
    Columns,
    Fields,
    flag,
    listed,
    name,
    normalize,
    normalize_all,
    quoted,
)
from voicedrift.chatlogs.json_records import structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    FAILED,
    OTHER,
    UNREADABLE,
    USER,
    Message,
    has_failed,
    message_list,
    role_of,
    side,
    speaker_name,
    with_content,
)
from voicedrift.chatlogs.records import Broken, Replies
from voicedrift.errors import InvalidInput

#: Each column's values in the first rows.
Cells = dict[str, list[Any]]

_MESSAGE = set(normalize_all(MESSAGE_NAMES))
_ROLE = normalize_all(ROLE_NAMES)
_TEXT = REPLY_KEYS | _MESSAGE | set(normalize_all(ASSISTANT_NAMES))
# Beside a reply column, these hold what the user said.
_PROMPTS = normalize_all("message user human customer")
# Names and values that suggest a column of sides, without saying which is the assistant's.
_SIDE_NAME = re.compile(
    r".*(direction|speaker|sender|author|role|fromme|sentby|participant|incoming|outgoing|outbound)"
    r"(id|name|type)?|side|who|party|actor|dir|from\w*|is(me|mine|own|self|agent|reply)"
    r"|absender|remitente|expéditeur|mittente|отправитель|发送者|送信者"
)
# These suggest it too, if the column is a flag or is empty on one side.
_SIDE_FLAG = re.compile(
    r"(is|by)?(bot|ai|auto(mat\w+)?|agent|assistant|human|user|customer|)(generated|id|message)?"
)
_SPEAKER_NAMES = ("name", "user", "username", "nickname")
_SIDE_VALUES = set(
    normalize_all(
        "in out sent received q a question answer request response prompt reply input output "
        "rx tx mo mt message_sent message_received"
    )
)
_LABEL = re.compile(r"^\W{0,3}(\w{1,20})[*\]]{0,2}:\**\s", re.MULTILINE)
BOTH_SIDES = (
    "its text holds a whole conversation; export a row for each message, "
    "or for a list of messages pass --column role=KEY"
)


class Rows:
    """Reads the rows of one file, with the columns that its first rows point to."""

    def __init__(self, sample: list[Fields], context: Context) -> None:
        given, file = context.columns, context.file
        chosen = dict(given.chosen)
        cells = _cells(sample)
        role = chosen["role"] if "role" in chosen else _role_column(sample, cells, given)
        if "text" not in chosen:
            chosen["text"] = _text_column(cells, role, chosen.values(), file)
        elif not any("text" in given.fields(row) for row in sample):
            raise no_such_column("text", chosen["text"], file, cells)
        text = normalize(chosen["text"])
        chosen["role"] = role or ""
        asked = next((key for key in cells if normalize(key) in _PROMPTS), None)
        if text not in _MESSAGE and asked not in (None, role, chosen["text"]):
            has_prompt = any("prompt" in given.fields(row) for row in sample)
            chosen |= {} if has_prompt else {"prompt": str(asked)}
        columns = self._columns = Columns(chosen, given.assistants)
        found = [columns.fields(row) for row in sample]
        # Beside a column of replies, a flag such as "is_customer" describes whoever asked.
        roles = {side(fields, columns) for fields in found if role or text not in REPLY_KEYS}
        speakers = Counter(speaker_name(fields.get("role")) for fields in found)
        #: Whether speakers go by their own names, since none is called the assistant.
        self._named = ASSISTANT not in roles and not given.assistants
        # Beside a column of replies, a role such as "customer" describes whoever asked.
        self._has_roles = given.chosen.get("role") != "" and (
            ASSISTANT in roles
            or "role" in given.chosen
            or normalize(role or "") == "speaker"
            or (text not in REPLY_KEYS and (bool(role) or USER in roles))
        )
        are_codes = all(
            flag(each) is not None or normalize(str(each)) in _SIDE_VALUES for each in speakers
        )
        # Names alone do not say who is a bot. A column of replies does, or the caller's choice.
        is_cast = text in REPLY_KEYS or role == given.chosen.get("persona")
        is_cast |= context.by_name and not any("persona" in fields for fields in found)
        is_unsure = self._named and USER not in roles and len(speakers) > 1
        if self._has_roles and is_unsure and (are_codes or not is_cast):
            raise _unknown_side(file, str(role), speakers)
        is_exchange = text in _TEXT - _MESSAGE or all(fields.get("prompt") for fields in found)
        #: The columns that are named like sides, with the one value that each has had so far.
        self._one_sided: dict[str, str | None] = {}
        if not (self._has_roles or is_exchange or "role" in given.chosen):
            said = [row for row, own in zip(sample, found, strict=True) if not has_failed(own)]
            _refuse_two_sides(file, said, columns)
            self._one_sided = {
                key: name(values[0])
                for key, values in cells.items()
                if _SIDE_NAME.fullmatch(normalize(key)) and len(set(map(name, values))) == 1
            }
        # Beside a bot, an agent is a person.
        words = {normalize(str(each)) for each in speakers if role_of(each) == ASSISTANT}
        self._human_agent = words > {"agent"} and not given.assistants
        self._clock = next((key for key in cells if normalize(key) == "time"), None)
        # Beside "passed", "failed" is a reply's grade.
        self._graded = any(str(each.get("status")).lower().startswith("pass") for each in found)

    def read(self, row: Fields, position: str, context: Context) -> Replies:
        for key, value in self._one_sided.items():
            if value and (other := name(row.get(key))) not in (value, None):
                raise _unknown_side(context.file, key, Counter([value, other]))
        fields = self._columns.fields(row)
        if "metadata" in fields:
            fields |= inherited(fields, context)
        if self._clock and ":" in str(clock := row.get(self._clock)):
            day = fields.get("timestamp")
            fields["timestamp"] = day if ":" in str(day) else f"{day} {clock}"
        if self._graded and str(fields.get("status")).lower() == "failed":
            del fields["status"]
        if self._has_roles:
            message = with_content(self._role(fields), row, fields)
        else:
            message = unattributed(row, fields)
        if message.role == BOTH_SIDES:
            return iter([Broken(position, BOTH_SIDES)])
        if message.role == UNREADABLE:
            column = quoted(self._columns.chosen["text"])
            return iter([Broken(position, f"it has no readable text under {column}")])
        return read_in_turn(message, position, context)

    def _role(self, fields: Fields) -> str:
        """The row's role. Names its persona in `fields`, if the speaker does."""
        role, speaker = side(fields, self._columns), fields.get("role")
        if not role and speaker is None and ("prompt" in fields or self._columns.is_assistant("")):
            role = ASSISTANT
        if not role and not name(speaker) and has_failed(fields):
            return FAILED
        if not name(fields.get("persona")):
            is_named = not role or len(self._columns.assistants) > 1
            is_named |= isinstance(speaker, dict) and "name" in speaker
            fields["persona"] = speaker_name(speaker) if is_named else fields.get("name")
        if self._human_agent and normalize(str(speaker)) == "agent":
            return OTHER
        return role or (ASSISTANT if self._named and fields["persona"] else OTHER)


def unattributed(row: Fields, fields: Fields) -> Message:
    """The message of a record that has no role: a reply, unless its own text says otherwise."""
    text = fields.get("text")
    if type(text) is not str or text.startswith("[{"):
        items = structured(text)
        if isinstance(items, list) and _holds_a_chat(items, row):
            return Message(BOTH_SIDES, "", fields)
    elif ":" in text[:26] and (label := _LABEL.match(text)):
        roles = [role_of(word) for word in _LABEL.findall(text)]
        if roles[0] and USER in roles and ASSISTANT in roles:
            return Message(BOTH_SIDES, "", fields)
        if roles[0] == USER or label[1].casefold() in ("assistant", "bot", "ai"):
            return with_content(str(roles[0]), row, fields | {"text": text[label.end() :]})
    return with_content(ASSISTANT, row, fields)


def _holds_a_chat(items: list[Any], row: Fields) -> bool:
    """Whether a list is of pairs, bare lines or messages. A part has a type, or only its text."""
    if all(type(item) is str for item in items):
        return len(items) > 1 and REPLY_KEYS.isdisjoint(map(normalize, row))
    messages = sum(type(item) is dict and len(item) > 1 and "type" not in item for item in items)
    return messages > 1 or type(items[0]) is list


def _cells(sample: list[Fields]) -> Cells:
    cells: Cells = {}
    for row in sample:
        for key, value in row.items():
            cells.setdefault(key, []).append(value)
    return cells


def _spare_cells(sample: list[Fields], columns: Columns) -> Cells:
    """The short values, nested ones too, of the columns that hold no field."""
    spare = _cells([dict(_flattened(row)) for row in sample])
    return {
        key: values
        for key, values in spare.items()
        if normalize(key) not in CONTENT_NAMES
        and key not in columns.chosen.values()
        and all(not isinstance(value, list) and len(str(value)) <= 60 for value in values)
    }


def _flattened(row: Fields, levels: int = 2) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict) and value and levels:
            yield from ((f"{key}.{path}", each) for path, each in _flattened(value, levels - 1))
        else:
            yield key, value


def _role_column(sample: list[Fields], cells: Cells, columns: Columns) -> str | None:
    """The column whose values are roles, or failing that, whose name says so."""
    by_name = [key for key in cells if normalize(key) in _ROLE]
    by_name.sort(key=lambda key: _ROLE.index(normalize(key)))
    # A value given as `--assistant`, such as 1, may also stand in a column of ids or scores.
    said = [row for row in sample if columns.fields(row).get("text")] or sample  # Not the events.
    others = ({} if columns.assistants else _cells(said)) | _spare_cells(said, columns)
    fitting = []
    for key, values in ({key: cells[key] for key in by_name} | others).items():
        roles = [side({"role": value}, columns) for value in values if value not in (None, "")]
        mostly_sides = USER in roles and 2 * roles.count(None) <= len(roles)
        if ASSISTANT in roles and (key in by_name or mostly_sides):
            fitting.append(key)
    if len(fitting) > 1 and columns.assistants and fitting[0] not in by_name:
        raise UnknownSide(
            f"--assistant could be a value of {listed(fitting, ' or ')}; pass --column role=NAME."
        )
    if fitting:
        return fitting[0]
    return next((key for key in by_name if any(v not in (None, "") for v in cells[key])), None)


def _refuse_two_sides(file: str, sample: list[Fields], columns: Columns) -> None:
    """Raise if a column that is not understood seems to say who wrote each row."""
    found = [columns.fields(row) for row in sample]
    chats = [name(fields.get("conversation_id")) for fields in found]
    texts = [str(fields.get("text")).rstrip() for fields in found]
    spare = _spare_cells(sample, columns)
    if not all(name(fields.get("model")) for fields in found):  # A user's rows have none.
        spare |= {k: v for k, v in _cells(sample).items() if "model" in columns.fields({k: v[-1]})}
    for key, cells in spare.items():
        values = [name(cell) or "" for cell in cells]
        times = Counter(values + [""] * (len(cells) < len(sample)))
        words, title = times.keys() - {""}, normalize(key.rpartition(".")[2])
        roles = {role_of(value) for value in times}
        is_side = _SIDE_NAME.fullmatch(title) or (len(words) == 2 and title in _SPEAKER_NAMES)
        is_coded = title.endswith(("type", "kind")) and all(map(str.isdigit, words))
        is_flag = "" in times or all(flag(word) is not None for word in words)
        if (
            (len(words) > 1 and (is_side or is_coded))
            or (len(times) == 2 and is_flag and title and _SIDE_FLAG.fullmatch(title))
            or (len(roles) > 1 and roles & {ASSISTANT, USER})
            or len({normalize(word) for word in words} & _SIDE_VALUES) > 1
            or (
                len(cells) == len(sample)
                and (
                    _takes_turns(values, times)
                    or _opens_chats(values, chats)
                    or _asks_the_questions(values, texts)
                )
            )
        ):
            raise _unknown_side(file, key, times)


def _takes_turns(values: list[str], times: Counter[str]) -> bool:
    """Whether the commonest value comes and goes more often than chance would have it."""
    top, count = times.most_common(1)[0]
    fewest = 8 if len(times) > 2 else 4 if flag(top) is None else 2
    changes = sum((one == top) != (other == top) for one, other in pairwise(values))
    return (
        len(values) >= fewest and count >= 0.4 * len(values) and changes >= 0.6 * (len(values) - 1)
    )


def _opens_chats(values: list[str], chats: list[str | None]) -> bool:
    """Whether, of two values, one opens every conversation and comes back after the other."""
    runs: dict[str | None, list[str]] = {}
    for chat, value in zip(chats, values, strict=True):
        if runs.setdefault(chat, [])[-1:] != [value]:
            runs[chat].append(value)
    returning = sum(len(run) > 2 for run in runs.values())
    is_one_opener = len({run[0] for run in runs.values()}) == 1
    return len(set(values)) == 2 and is_one_opener and returning > max(1, len(runs) / 2)


def _asks_the_questions(values: list[str], texts: list[str]) -> bool:
    """Whether, of two values, one goes with short questions and the other with longer answers."""
    sides: dict[str, list[str]] = {}
    for value, text in zip(values, texts, strict=True):
        sides.setdefault(value, []).append(text)
    if len(sides) != 2 or min(map(len, sides.values())) < 2:
        return False
    (short, asking), (long, answering) = sorted(
        (fmean(map(len, said)), fmean(text.endswith(("?", "？")) for text in said))
        for said in sides.values()
    )
    return short < 0.75 * long and asking > answering + 0.6


def _unknown_side(file: str, column: str, values: Counter[Any]) -> UnknownSide:
    return UnknownSide(
        f"{file} seems to hold both sides of a chat, as its column {quoted(column)} has "
        f"{listed(value for value, _ in values.most_common(6))}. Pass --column "
        f"{shlex.quote('role=' + column[:100])} --assistant VALUE with the assistant's value, "
        "or --column role= if every row is a reply."
    )


def no_such_column(field: str, column: str, file: str, cells: Iterable[str]) -> InvalidInput:
    return InvalidInput(
        f"{file} has no column {quoted(column)} for --column {field}; it has {listed(cells)}."
    )


def _text_column(cells: Cells, role: str | None, taken: Iterable[str], file: str) -> str:
    others = {normalize(key) for key in (*taken, role or "")}
    names = _TEXT - others
    usual = [key for key in cells if normalize(key) in names]
    usual = [key for key in usual if any(map(_wordy, cells[key]))] or usual
    if any(normalize(key) in REPLY_KEYS for key in usual):
        # Beside "response", "message" is the user's; "text" and "content" could be either's.
        usual = [key for key in usual if normalize(key) in REPLY_KEYS | {"text", "content"}]
    if usual in (["text", "value"], ["value", "text"]):  # As in a log of events.
        return "text"
    if len(usual) == 1:
        return usual[0]
    if (
        usual
        and len({normalize(key) for key in usual}) == 1
        and not any(map(str.isdigit, usual[-1]))
    ):
        return usual[0]  # One key, in two letter cases.
    nested = dict(_flattened({key: values[0] for key, values in cells.items()}, limits.JSON_DEPTH))
    if chats := [key for key, value in nested.items() if message_list(value, USUAL)]:
        raise InvalidInput(
            f"The messages in {file} are not under a usual name; "
            f"pass --column {shlex.quote('messages=' + chats[0][:200])}."
        )
    doubt = f"could be in {listed(usual, ' or ')}" if usual else "are not under a usual name"
    raise InvalidInput(
        f"The replies in {file} {doubt}; its columns are {listed(nested)}, "
        "so pass --column text=NAME (or --format text for one reply a line)."
    )


def _wordy(value: Any) -> bool:
    if isinstance(value, str):
        return flag(value) is None and any(map(str.isalpha, value))
    return isinstance(value, dict | list)
