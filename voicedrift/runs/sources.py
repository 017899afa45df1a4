"""Where a run's replies come from, and the options it is started with."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import tuple_
from sqlmodel import select

from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.runs.outages import outlast_outage
from voicedrift.schemas import Id, Scoring
from voicedrift.settings import Threshold

_PAGE = 2000


class Source(Protocol):
    """A chat log, or stored traffic."""

    @property
    def format(self) -> str: ...
    @property
    def skipped(self) -> Counter[str]: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def progress(self) -> float | None: ...
    def __iter__(self) -> Iterator[LoggedReply | Broken]: ...


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    persona: Id | None = Field(None, description="For replies that name no persona of their own.")
    speakers: dict[Id, Id | None] = Field({}, description="A speaker's persona; null skips them.")
    version: int | None = Field(None, ge=1, description="That persona's fingerprint version.")
    threshold: Threshold | None = None
    scoring: Scoring | None = None


class StoredTraffic:
    """The drafts of live replies, oldest first."""

    format = "stored traffic"
    progress = None

    def __init__(self, persona: str | None, since: float = 0) -> None:
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._conditions: list[Any] = [Reply.state == "done", Reply.created_at >= since]
        if persona:
            self._conditions.append(Reply.persona == persona)

    def __iter__(self) -> Iterator[LoggedReply]:
        for row in self._rows():
            if row.draft is None:
                self.skipped["stored without text"] += 1
                continue
            received = datetime.fromtimestamp(row.created_at, UTC).isoformat()
            yield LoggedReply(
                row.draft, f"reply {row.id}", row.id, row.conversation_id, row.persona,
                timestamp=received, label=row.label, turn=row.turn,
            )  # fmt: skip

    def _rows(self) -> Iterator[Any]:
        order: list[Any] = [Reply.created_at, Reply.id]
        rest: list[Any] = [Reply.draft, Reply.conversation_id, Reply.persona]
        rest += [Reply.label, Reply.turn]
        query = select(*order, *rest).where(*self._conditions)
        query = query.where(Reply.created_at <= datetime.now(UTC).timestamp())
        page = query = query.order_by(*order).limit(_PAGE)
        while True:
            rows = _fetch(page)
            yield from rows
            if len(rows) < _PAGE:
                return
            page = query.where(tuple_(*order) > (rows[-1].created_at, rows[-1].id))


@outlast_outage
def _fetch(query: Any) -> list[Any]:
    with reading() as db:
        return list(db.exec(query))


def stored_at(format: str, reply: LoggedReply, copied_at: float) -> float:
    """A copy of a live reply is as old as the original, so that a purge by age takes both."""
    if format == StoredTraffic.format:
        return datetime.fromisoformat(str(reply.timestamp)).timestamp()
    return copied_at
