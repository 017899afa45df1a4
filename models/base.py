"""What the tables share. Times are seconds since 1970, which both databases treat alike."""

from typing import Any

from sqlalchemy import Index, Table, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel


class Base(SQLModel, registry=registry()):
    """On a registry of its own, so that a host app's `create_all` never sees our tables."""


class Leased(Base):
    """A row that one worker at a time may hold. See `coordination.leases`."""

    holder: str | None = None
    leased_until: float = 0
    #: Claims in a row that were never given back.
    crashes: int = 0


class Work(Leased):
    #: When the sweep next sends it to a worker. Null once it is done.
    due_at: float | None = None


def table_of(model: type[Base]) -> Table:
    return Base.metadata.tables[str(model.__tablename__)]


def child_of(column: str, **options: Any) -> Any:
    """A foreign key to `column`. The row is deleted with its parent."""
    return Field(foreign_key=column, ondelete="CASCADE", **options)


def partial_index(name: str, *columns: str, where: str) -> Any:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))
