"""The personas that a key reaches."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Dialect, String, TypeDecorator, func, or_, true
from sqlmodel import Field

from voicedrift.errors import Forbidden


@dataclass(frozen=True)
class Reach:
    """Ask `name in reach` of one persona, and `reach.covers(column)` in a query."""

    #: Names, and prefixes that end in `*`. With none, it is the whole installation.
    patterns: tuple[str, ...] = ()

    @property
    def limited(self) -> bool:
        return bool(self.patterns)

    def __contains__(self, name: str) -> bool:
        return not self.limited or name in self.patterns or name.startswith(self._prefixes)

    def __str__(self) -> str:
        return ", ".join(self.patterns) or "all"

    def require(self, name: str) -> None:
        """Refuses by the name alone, so it does not tell whether there is such a persona."""
        if name not in self:
            raise Forbidden(f"This key does not reach persona {name!r}; it is limited to {self}.")

    def covers(self, column: Any) -> ColumnElement[bool]:
        """The SQL condition on a column of personas' names."""
        if not self.limited:
            return true()
        names = [column == name for name in self.patterns if not name.endswith("*")]
        # Not LIKE, which ignores case on SQLite, nor a range, which follows PostgreSQL's locale.
        return or_(*names, *(func.substr(column, 1, len(one)) == one for one in self._prefixes))

    def includes(self, other: "Reach") -> bool:
        """Whether this reaches every persona that the other does or could."""
        if not other.limited:
            return not self.limited
        # A prefix ends in `*` as no name does, so only a prefix can match it.
        return all(pattern in self for pattern in other.patterns)

    @property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(pattern[:-1] for pattern in self.patterns if pattern.endswith("*"))


EVERY_PERSONA = Reach()


class _Lines(TypeDecorator[Reach]):
    """A pattern on each line. Unlike JSON, PostgreSQL can compare it."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: Reach | None, dialect: Dialect) -> str:
        return "\n".join(value.patterns if value else ())

    def process_result_value(self, value: str | None, dialect: Dialect) -> Reach:
        return Reach(tuple(value.split("\n") if value else ()))


def reach_column() -> Any:
    return Field(default=EVERY_PERSONA, sa_type=_Lines, sa_column_kwargs={"server_default": ""})
