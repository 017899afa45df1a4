"""Dates as logs and spreadsheets spell them. What is ambiguous is refused, not guessed."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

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
