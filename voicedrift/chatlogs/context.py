"""What the readers of one log share: its options, its counts, and the making of a reply."""

from collections import Counter
from typing import Any

from voicedrift import limits
from voicedrift.chatlogs.fields import (
    MISSING,
    AmbiguousDate,
    Columns,
    DateOrder,
    Dates,
    Fields,
    flag,
    name,
    normalize,
    normalize_all,
    quoted,
    whole_number,
)
from voicedrift.chatlogs.history import History, Order, Recent
from voicedrift.chatlogs.records import Broken, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.text import storable

_IN_VOICE = "in_voice on_voice in_character in on ok good pass no_drift"
_OFF_VOICE = (
    "off_voice out_of_voice off_character out_of_character ooc off out drift drifted bad fail"
)
_VERDICTS = dict.fromkeys(normalize_all(_IN_VOICE), True) | dict.fromkeys(
    normalize_all(_OFF_VOICE), False
)


class UnknownLabel(InvalidInput):
    pass


class UnknownSide(InvalidInput):
    """The log has two sides, and does not say which is the assistant's."""


class Context:
    def __init__(
        self, columns: Columns, date_order: DateOrder | None, labelled: bool, by_name: bool
    ) -> None:
        self.columns = columns
        self.date_order = date_order
        self.dates = Dates(date_order)
        self.labelled, self.by_name = labelled, by_name
        #: Whether the root runs of the file's traces hold its replies.
        self.roots_reply = False
        self._seen: Recent[bool] = Recent()
        self.order = Order()
        self.history = History()
        self.skipped: Counter[str] = Counter()
        #: The formats met so far, as keys.
        self.formats: dict[str, None] = {}
        #: The current file's name; and that name as positions start with it in a folder.
        self.file = ""
        self.prefix = ""
        self._notes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        return [
            f"{what} ({count:,} in all; first at {self._examples[what]})."
            for what, count in self._notes.items()
        ]

    def note(self, what: str, position: str, value: Any = None) -> None:
        self._notes[what] += 1
        if what not in self._examples:
            self._examples[what] = position if value is None else f"{position}: {quoted(value)}"

    def is_duplicate(self, id: Any, text: str, fields: Fields) -> bool:
        """Whether this reply was read before under the same id. If so, it is counted as skipped."""
        if not id:
            return False
        get, id, text = fields.get, str(id), text.strip()
        # A short id may start again in each conversation or file.
        scope = len(id) < 16 and (get("conversation_id") or self.file)
        # So may a counter, even in one file. Other ids stay the same if the time is the export's.
        time = scope and id.isdigit() and get("timestamp")
        rest = (scope, get("persona"), time, get("turn"), get("prompt"))
        try:
            key = hash((id, text, rest))
        except TypeError:
            key = hash((id, text, str(rest)))
        if self._seen.add(key, True):
            return False
        self.skipped["duplicate"] += 1
        return True

    def reply(
        self, text: str, position: str, fields: Fields, turn: int | None = None, asked: Any = None
    ) -> LoggedReply | Broken:
        """`turn` and `asked` follow from the log's order, so they yield to its `fields`."""
        if len(text) > limits.REPLY_CHARS:
            problem = f"the reply is longer than the limit of {limits.REPLY_CHARS:,} characters"
            return Broken(position, problem)
        get = fields.get
        conversation_id, timestamp = name(get("conversation_id")), get("timestamp")
        timestamp = None if timestamp is None else self._timestamp(timestamp, position)
        given = whole_number(fields["turn"]) if "turn" in fields else None
        mark = timestamp if given is None else f"{given:010}"
        is_inferred = asked or (turn and given is None)
        if is_inferred and conversation_id and mark and not self.order.holds(conversation_id, mark):
            self.note("Replies are out of order, so turns and prompts were not inferred", position)
            turn = asked = None
        prompt = get("prompt") or asked
        return LoggedReply(
            storable(text),
            position,
            name(get("id")),
            conversation_id,
            name(get("persona")) if "persona" in fields else None,
            self._prompt(prompt, position) if prompt else None,
            timestamp,
            self._label(fields, position) if "label" in fields or "drift" in fields else None,
            turn if given is None else given,
            name(get("model")) if "model" in fields else None,
        )

    def _prompt(self, value: Any, position: str) -> str | None:
        if not isinstance(value, str) or not value or value.isspace():
            return None
        if len(value) > limits.PROMPT_CHARS:
            self.note(f"Prompts were cut to {limits.PROMPT_CHARS:,} characters", position)
        return storable(value[: limits.PROMPT_CHARS])

    def _timestamp(self, value: Any, position: str) -> str | None:
        try:
            return self.dates.utc(value)
        except AmbiguousDate:
            what = "Dates that read two ways were left out; pass --date-order dmy or mdy"
        except ValueError:
            what = "Dates that could not be read were left out; write them as 2025-01-31T09:30Z"
        if str(value).strip() not in MISSING:
            self.note(what, position, value)
        return None

    def _label(self, fields: Fields, position: str) -> bool | None:
        value = fields.get("label", fields.get("drift"))
        if value is None or (word := str(value).strip()) in MISSING:
            return None
        label = flag(word)
        if label is None:
            label = _VERDICTS.get(normalize(word))
        elif "label" not in fields:
            label = not label
        if label is None and self.labelled:
            where = position if self.prefix else f"{position} of {self.file}"
            raise UnknownLabel(
                f"The label {quoted(value)} at {where} is neither in voice nor off voice; "
                "write in_voice or off_voice, or pass --column label=NAME."
            )
        return label
