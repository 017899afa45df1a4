"""A record's fields: the columns that hold them, and the spellings of their values."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

from voicedrift import limits
from voicedrift.chatlogs.json_records import structured
from voicedrift.errors import InvalidInput
from voicedrift.text import storable

Fields = dict[str, Any]

#: Names that say "this is the reply".
REPLY_NAMES = """reply response answer completion output bot_reply bot_response bot_message
    bot_answer assistant_reply assistant_response assistant_message ai_response ai_reply ai_message
    agent_reply agent_response chatbot_response model_response model_output llm_response llm_output
    reply_text response_text answer_text output_text generated_text generation response_body
    final_answer final_response"""
#: Names for the text of a message, whoever wrote it.
MESSAGE_NAMES = "content text message value body utterance message_text message_content msg parts"
#: Names for the assistant's side of an exchange.
ASSISTANT_NAMES = "assistant bot chatbot ai"
#: A true value under one of these means off voice.
DRIFT_NAMES = "off_voice is_off_voice drifted is_drift drift"

ROLE_NAMES = "role speaker sender author from sender_type author_role"

_MAPPABLE_NAMES = {
    "text": f"{REPLY_NAMES} {MESSAGE_NAMES} {ASSISTANT_NAMES}",
    "id": "custom_id id reply_id message_id msg_id response_id uuid request_id",
    "conversation_id": "conversation_id conv_id convo_id session_id thread_id chat_id dialogue_id "
    "dialog_id conversation session thread",
    "persona": "persona persona_name persona_id character character_name bot_name assistant_name "
    "agent_name",
    "prompt": "prompt user_message user_input user_prompt user_query user_text customer_message "
    "question query input instruction request",
    "timestamp": "timestamp created_at create_time created sent_at start_time datetime ts "
    "date time",
    "label": f"label voice_label in_voice is_in_voice on_voice {DRIFT_NAMES}",
    "turn": "turn turn_number turn_index",
    "model": "model model_name provided_model_name model_slug model_id",
    "role": ROLE_NAMES,
    "messages": "messages conversations conversation chat_history history turns dialogue dialog "
    "contents chat transcript",
}
_STRUCTURE_NAMES = {
    "name": "name speaker_name sender_name author_name",
    "is_user": "is_user is_human from_user is_from_user is_customer is_created_by_user inbound",
    "is_bot": "is_bot is_assistant is_ai from_bot is_from_bot",
    "error": "error is_error has_error error_message error_code error_type exception",
    "status": "status status_code http_status finish_reason level",
    "request": "request request_body params body input model_input",
    "metadata": "metadata meta",
}
MAPPABLE = tuple(_MAPPABLE_NAMES)
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "t"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", "f"), False
)
MISSING = {"", "null", "NULL", "None", "nan", "NaN", "NaT", "N/A", "n/a", "#N/A", "\\N"}


@lru_cache(maxsize=4096)
def normalize(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"\((utc|\d+)\)|[\W_]", "", name)


def normalize_all(names: str) -> list[str]:
    return [normalize(name) for name in names.split()]


_NAMES = {
    field: normalize_all(names) for field, names in (_MAPPABLE_NAMES | _STRUCTURE_NAMES).items()
}
#: The usual names of the fields that say nothing of who spoke.
CONTENT_NAMES = {name for field in (*MAPPABLE, "error") for name in _NAMES[field]}
CONTENT_NAMES -= set(_NAMES["role"])
REPLY_KEYS = set(normalize_all(REPLY_NAMES))
_DRIFT = set(normalize_all(DRIFT_NAMES))


class Columns:
    """Finds the fields of a record.

    `chosen` maps a field to a column or dotted key, or to "" if no column holds it. `assistants`
    are the values of the role that mean the assistant.
    """

    def __init__(self, chosen: Mapping[str, str], assistants: Iterable[str] = ()) -> None:
        if unknown := [field for field in chosen if field not in MAPPABLE]:
            raise InvalidInput(
                f"--column {unknown[0]}=... names no field; use one of {', '.join(MAPPABLE)}."
            )
        self.chosen = dict(chosen)
        self.assistants = {_spelling(each) for each in assistants}
        #: The chosen fields that some record had.
        self.found: set[str] = set()
        self._plan = lru_cache(maxsize=256)(self._make_plan)
        self._wide_plan = lru_cache(maxsize=1)(self._make_plan)  # A cache keeps the keys alive.

    def fields(self, record: Mapping[str, Any]) -> Fields:
        plan = self._plan if len(record) < 1_000 else self._wide_plan
        direct, dotted = plan(tuple(record))
        fields = {field: record[key] for field, key in direct}
        for field, path in dotted:
            if (value := _follow(record, path)) is not None:
                fields[field] = value
                self.found.add(field)
        return fields

    def is_assistant(self, speaker: Any) -> bool:
        return bool(self.assistants) and _spelling(speaker) in self.assistants

    def known(self, names: Iterable[str]) -> set[str]:
        """The fields that a header with these names would give."""
        keys = tuple(names)
        dotted = {field for field, path in self.chosen.items() if path.split(".")[0] in keys}
        return ({field for field, _ in self._match(keys)} | dotted) & set(MAPPABLE)

    def _make_plan(
        self, keys: tuple[str, ...]
    ) -> tuple[list[tuple[str, str]], list[tuple[str, list[str]]]]:
        direct = self._match(keys)
        matched = {field for field, _ in direct}
        self.found |= matched & set(self.chosen)
        dotted = [
            (field, name.split("."))
            for field, name in self.chosen.items()
            if "." in name and field not in matched
        ]
        # "drifted: true" says the opposite of "label: true".
        return [
            ("drift" if f == "label" and normalize(k) in _DRIFT else f, k) for f, k in direct
        ], dotted

    def _match(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        by_name: dict[str | None, str] = {normalize(key): key for key in reversed(keys)}
        taken = {normalize(name) for name in self.chosen.values()}
        direct = []
        for field, usual in _NAMES.items():
            if field in self.chosen:
                name = self.chosen[field]
                key = name if name in keys else by_name.get(normalize(name) or None)
            else:
                key = next((by_name[n] for n in usual if n in by_name and n not in taken), None)
            if key is not None:
                direct.append((field, key))
        return direct


#: Finds fields by their usual names alone.
USUAL = Columns({})


def _spelling(value: Any) -> str:
    """A value without its case; 1, true and yes are one."""
    truth = flag(value)
    return str(name(value) if truth is None else truth).casefold()


def _follow(value: Any, path: list[str]) -> Any:
    for step in path:
        value = structured(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value


DateOrder = Literal["dmy", "mdy"]

_NUMBER = re.compile(r"\d+(\.\d+)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d),?(.*)")
_YEAR_FIRST_OR_NAMED = re.compile(
    r"\d{4}[/.-]\d|.*\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)", re.I
)
_SILLYTAVERN_CLOCK = re.compile(r" ?@(\d+)h ?(\d+)m ?(\d+)s.*")
# dateutil would read "GMT+0100" with the opposite sign, as POSIX does.
_ZONE_WORDS = re.compile(r"(GMT|UTC)(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class AmbiguousDate(ValueError):
    pass


class Dates:
    def __init__(self, order: DateOrder | None) -> None:
        self._given = order
        #: The orders that dates such as 31/01/2024 have proved.
        self.proved: set[DateOrder] = set()

    def utc(self, value: Any) -> str:
        """ISO 8601 in UTC, which a time without a zone is taken to be. Raises ValueError."""
        try:
            moment = self._moment(value)
            return (
                moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            ).isoformat()
        except (ArithmeticError, TypeError) as error:
            raise ValueError from error

    def _moment(self, value: Any) -> datetime:
        text = str(value)[:100].strip()
        if _NUMBER.fullmatch(text) and len(text) != 8:  # Eight digits are 20240131.
            return _from_number(float(text))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        if found := _YEAR_LAST.fullmatch(text):
            text = self._year_first(*found.groups())
        if not _YEAR_FIRST_OR_NAMED.match(text):
            raise ValueError
        return _from_words(_ZONE_WORDS.sub("", _SILLYTAVERN_CLOCK.sub(r" \1:\2:\3", text)))

    def _year_first(self, first: str, mark: str, second: str, year: str, clock: str) -> str:
        order = self._given or self._order(int(first), mark, int(second), year)
        day, month = (first, second) if order == "dmy" else (second, first)
        century = 2000 if len(year) == 2 else 0
        return f"{date(century + int(year), int(month), int(day))} {clock}"

    def _order(self, first: int, mark: str, second: int, year: str) -> DateOrder:
        if first > 12 and len(year) == 2 and mark != ".":
            raise AmbiguousDate  # 24/01/31 may start with its year.
        if first > 12 or second > 12:
            order: DateOrder = "dmy" if first > 12 else "mdy"
            self.proved.add(order)
            return order
        if len(self.proved) == 1:
            return next(iter(self.proved))
        if first == second or (mark == "." and not self.proved):
            return "dmy"
        raise AmbiguousDate


def _from_number(number: float) -> datetime:
    """Unix time in any usual unit, or a spreadsheet's day number, between 1990 and 2100."""
    if 32_874 <= number < 73_051:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for unit in (1, 1e3, 1e6, 1e9):
        if 631_152_000 <= number / unit < 4_102_444_800:
            return datetime.fromtimestamp(number / unit, UTC)
    raise ValueError


def _from_words(text: str) -> datetime:
    from dateutil import parser

    # The parser fills what is missing from its default, so two defaults expose a partial date.
    one, other = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if one != other:
        raise ValueError
    return one


def _zone(name: str | None, offset: int | None) -> Any:
    if name and offset is None:
        raise ValueError  # CST and IST each name several zones.
    return offset


def flag(value: Any) -> bool | None:
    return _FLAGS.get(str(value).strip().lower())


def whole_number(value: Any) -> int | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(number) if number.is_integer() and 0 <= number < 2**31 else None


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
    return None if text in MISSING else text


def quoted(value: Any) -> str:
    """A short, printable form of a value for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listed(names: Iterable[str], joint: str = ", ") -> str:
    shown = [quoted(each) for each in names]
    return joint.join(shown[:40]) + (" and more" if len(shown) > 40 else "") or "none"
