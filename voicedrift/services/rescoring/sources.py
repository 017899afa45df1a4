"""Where a run's replies come from, and which persona each belongs to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import tuple_
from sqlmodel import select

from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.schemas import Id, Scoring
from voicedrift.services.personas import contracts, fingerprints
from voicedrift.services.personas.contracts import Terms
from voicedrift.settings import Threshold

_PAGE = 2000


class Source(Protocol):
    """A chat log, or stored traffic."""

    @property
    def format(self) -> str: ...
    @property
    def skipped(self) -> Counter[str]: ...
    @property
    def notes(self) -> Counter[str]: ...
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
        self.notes: Counter[str] = Counter()
        self._conditions: list[Any] = [Reply.state == "done", Reply.created_at >= since]
        if persona:
            self._conditions.append(Reply.persona == persona)

    def __iter__(self) -> Iterator[LoggedReply]:
        for row in self._rows():
            if row.draft is None:
                self.skipped["stored without text"] += 1
                continue
            said = datetime.fromtimestamp(row.said_at, UTC).isoformat()
            yield LoggedReply(
                row.draft, f"reply {row.id}", row.id, row.conversation_id, row.persona,
                timestamp=said, label=row.label, turn=row.turn,
            )  # fmt: skip

    def _rows(self) -> Iterator[Any]:
        order: list[Any] = [Reply.created_at, Reply.id]
        rest: list[Any] = [Reply.draft, Reply.conversation_id, Reply.persona, Reply.said_at]
        rest += [Reply.label, Reply.turn]
        query = select(*order, *rest).where(*self._conditions)
        query = query.where(Reply.created_at <= datetime.now(UTC).timestamp())
        page = query = query.order_by(*order).limit(_PAGE)
        while True:
            with reading() as db:
                rows = db.exec(page).all()
            yield from rows
            if len(rows) < _PAGE:
                return
            page = query.where(tuple_(*order) > (rows[-1].created_at, rows[-1].id))


class Router:
    """Fixes every persona's terms at the start of a run, and names each reply's persona."""

    def __init__(self, options: Options) -> None:
        self._default = options.persona
        changes = options.model_dump(include={"threshold", "scoring"}, exclude_none=True)
        with reading() as db:
            found = contracts.terms_for(db, None)
            for name in filter(None, [options.persona, *options.speakers.values()]):
                contracts.terms_of(db, name)
            self.terms = {
                name: terms._replace(**changes)
                for name, terms in found.items()
                if isinstance(terms, Terms)
            }
            if options.version and not options.persona:
                raise InvalidInput("A version belongs to one persona; name it with --persona.")
            if options.version and options.persona:
                key, embedder = fingerprints.find_version(db, options.persona, options.version)
                self.terms[options.persona] = self.terms[options.persona]._replace(
                    fingerprint_id=key, embedder=embedder, version=options.version
                )
        self._routes: dict[str | None, str | None] = {None: options.persona}
        self._routes |= {name.casefold(): name for name in self.terms}
        self._routes |= {name: name for name in self.terms}
        for speaker, persona in options.speakers.items():
            self._routes |= {speaker: persona, speaker.casefold(): persona}

    def route(self, source: Source) -> Iterator[LoggedReply | Broken]:
        """The source's records, each reply with its persona's name in `persona`."""
        records = iter(source)
        head = list(islice(records, _PAGE))
        self._adopt_sole_speaker(head, source.notes)
        for record in chain(head, records):
            if isinstance(record, Broken):
                yield record
            elif (speaker := record.persona) in self._routes or str(
                speaker
            ).casefold() in self._routes:
                known = speaker if speaker in self._routes else str(speaker).casefold()
                if persona := self._routes[known]:
                    yield record if persona == speaker else record._replace(persona=persona)
                elif speaker:
                    source.skipped["speaker left out"] += 1
                else:
                    yield Broken(record.position, "it names no persona; pass --persona NAME")
            else:
                yield Broken(
                    record.position,
                    f"no persona is named {speaker!r}; add it, or pass --speaker "
                    "SPEAKER=PERSONA, or --speaker SPEAKER= to leave that speaker out",
                )

    def _adopt_sole_speaker(
        self, head: Iterable[LoggedReply | Broken], notes: Counter[str]
    ) -> None:
        """A log of one speaker is about the persona that the user named, whatever it calls them."""
        speakers = {record.persona for record in head if isinstance(record, LoggedReply)}
        if speakers == {None} and not self._default:
            raise InvalidInput("The log names no persona; pass --persona NAME.")
        speaker = speakers.pop() if len(speakers) == 1 and self._default else None
        if speaker and speaker.casefold() not in self._routes:
            self._routes[speaker.casefold()] = self._default
            notes[f"speaker {speaker!r} was scored as {self._default!r}"] += 1
