"""What the readers of one log share: its options, its counts, and the making of a reply."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

from voicedrift import limits
from voicedrift.chatlogs.fields import (
    AmbiguousDate,
    Columns,
    DateOrder,
    Dates,
    Fields,
    normalize,
    normalize_all,
)
from voicedrift.chatlogs.history import History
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
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "t"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", "f"), False
)
_MISSING = ("", "null", "NULL", "None", "nan", "NaN", "NaT", "N/A", "n/a", "#N/A", "\\N")


class UnknownLabel(InvalidInput):
    pass


class Context:
    def __init__(self, columns: Mapping[str, str], date_order: DateOrder | None, labelled: bool):
        self.columns = Columns(columns)
        self.date_order = date_order
        self.dates = Dates(date_order)
        self.labelled = labelled
        self.newest_first = False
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

    def reply(
        self, text: str, position: str, fields: Fields, turn: int | None = None
    ) -> LoggedReply | Broken:
        if len(text) > limits.REPLY_CHARS:
            problem = f"the reply is longer than the limit of {limits.REPLY_CHARS:,} characters"
            return Broken(position, problem)
        get = fields.get
        return LoggedReply(
            storable(text),
            position,
            name(get("id")),
            name(get("conversation_id")),
            name(get("persona")),
            self._prompt(get("prompt"), position),
            self._timestamp(get("timestamp"), position),
            self._label(fields, position),
            turn,
            name(get("model")),
        )

    def _prompt(self, value: Any, position: str) -> str | None:
        if not isinstance(value, str) or not value or value.isspace():
            return None
        if len(value) > limits.PROMPT_CHARS:
            self.note(f"Prompts were cut to {limits.PROMPT_CHARS:,} characters", position)
        return storable(value[: limits.PROMPT_CHARS])

    def _timestamp(self, value: Any, position: str) -> str | None:
        if value is None:
            return None
        try:
            return self.dates.utc(value)
        except AmbiguousDate:
            what = "Dates that read two ways were left out; pass --date-order dmy or mdy"
        except ValueError:
            what = "Dates that could not be read were left out; write them as 2025-01-31T09:30Z"
        if str(value).strip() not in _MISSING:
            self.note(what, position, value)
        return None

    def _label(self, fields: Fields, position: str) -> bool | None:
        value = fields.get("label", fields.get("drift"))
        if value is None or (word := str(value).strip()) in _MISSING:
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


def flag(value: Any) -> bool | None:
    return _FLAGS.get(str(value).strip().lower())


def name(value: Any) -> str | None:
    """An id, persona or model as text. One past the limit keeps its start and stays unique."""
    if value is None:
        return None
    if type(value) is not str:
        if isinstance(value, dict):
            value = value.get("id") or value.get("name")
        if not isinstance(value, str | int | float):
            return None
    text = str(value).strip()
    if text.endswith(".0") and text[:-2].isdigit():  # A data frame turned whole numbers to floats.
        text = text[:-2]
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
    text = storable(text)
    if len(text) > limits.ID_CHARS:
        text = f"{text[: limits.ID_CHARS - 17]}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return None if text in _MISSING else text


def quoted(value: Any) -> str:
    """A short, printable form of a value for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")
