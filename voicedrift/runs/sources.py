"""Where a run's replies come from, and which persona each belongs to."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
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
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas import contracts, fingerprints
from voicedrift.personas.contracts import Snapshot
from voicedrift.runs.queries import outlast_outage
from voicedrift.schemas import Id, Scoring
from voicedrift.settings import Threshold

_PAGE = 2000

# Enough of a log to tell whether it has one speaker.
_HEAD_RECORDS = 500

_KEPT_PROBLEMS = 1000


class ReplySource(Protocol):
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

    def __init__(self, persona: str | None, since: float = 0, reach: Reach = EVERY_PERSONA) -> None:
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._conditions: list[Any] = [Reply.state == "done", Reply.created_at >= since]
        self._conditions.append(reach.covers(Reply.persona))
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
    """When a reply was first stored. A live reply's copy has its age, so a purge takes both."""
    if format == StoredTraffic.format:
        return datetime.fromisoformat(str(reply.timestamp)).timestamp()
    return copied_at


class Router:
    """Names each reply's persona, and holds every persona's snapshot from the start of the run."""

    def __init__(self, options: Options, reach: Reach = EVERY_PERSONA) -> None:
        self._default = options.persona
        self.snapshots = _pinned_snapshots(options, reach)
        self.notes: list[str] = []
        # Weakest first. A speaker is looked up as written, then whatever its case.
        self._routes: dict[str | None, str | None] = {None: options.persona}
        self._routes |= {name.casefold(): name for name in self.snapshots}
        self._routes |= {name: name for name in self.snapshots}
        for speaker, persona in options.speakers.items():
            same = [name for name in self.snapshots if name.casefold() == speaker.casefold()]
            self._routes |= dict.fromkeys([speaker.casefold(), *same], persona)
        self._routes |= options.speakers.items()
        self._chosen = {None, *map(str.casefold, options.speakers)}

    def route(self, source: ReplySource) -> Iterator[LoggedReply | Broken]:
        """The source's records, each reply with its persona's name in `persona`."""
        records = iter(source)
        head = list(islice(records, _HEAD_RECORDS))
        self._adopt_sole_speaker(head)
        for record in chain(head, records):
            if isinstance(record, Broken):
                yield record
                continue
            speaker = record.persona
            key = speaker if speaker in self._routes else str(speaker).casefold()
            if persona := self._routes.get(key):
                yield record if persona == speaker else record._replace(persona=persona)
            elif speaker and key in self._routes:
                source.skipped["speaker left out"] += 1
            else:
                yield Broken(record.position, _no_route(speaker))

    def _adopt_sole_speaker(self, head: Iterable[LoggedReply | Broken]) -> None:
        """A log of one speaker is about the persona that the user named, whatever it calls them."""
        speakers = {record.persona for record in head if isinstance(record, LoggedReply)}
        if speakers == {None} and not self._default:
            raise InvalidInput("The log names no persona; pass --persona NAME.")
        speaker = speakers.pop() if len(speakers) == 1 and self._default else None
        if not speaker or speaker.casefold() in self._chosen:
            return
        own = self._routes.get(speaker) or self._routes.get(speaker.casefold())
        if own is None:
            self._routes[speaker.casefold()] = self._default
            self.notes.append(f"Speaker {speaker!r} was scored as {self._default!r}.")
        elif own != self._default:
            instead = f"--speaker {speaker}={self._default}"
            self.notes.append(f"Speaker {speaker!r} kept its own persona; {instead} changes that.")


def _no_route(speaker: str | None) -> str:
    if speaker is None:
        return "it names no persona; pass --persona NAME"
    return (
        f"no persona is named {speaker!r}; add it, or pass --speaker SPEAKER=PERSONA, "
        "or --speaker SPEAKER= to leave that speaker out"
    )


def _pinned_snapshots(options: Options, reach: Reach) -> dict[str, Snapshot]:
    if options.version and not options.persona:
        raise InvalidInput("A version belongs to one persona; name it with --persona.")
    changes = options.model_dump(include={"threshold", "scoring"}, exclude_none=True)
    with reading() as db:
        for name in filter(None, [options.persona, *options.speakers.values()]):
            reach.require(name)
            contracts.snapshot_of(db, name)
        pinned = {
            name: snapshot.replace(**changes)
            for name, snapshot in contracts.snapshots_of(db.connection(), None).items()
            if isinstance(snapshot, Snapshot) and name in reach
        }
        if options.version and options.persona:
            key, embedder = fingerprints.find_version(db, options.persona, options.version)
            pinned[options.persona] = pinned[options.persona].replace(
                fingerprint_id=key, embedder=embedder, version=options.version
            )
    return pinned


@dataclass
class Scan:
    """One pass over a source's replies, which keeps count of everything else in it."""

    name: str
    source: ReplySource
    #: With none, replies keep the speakers that the source gives them.
    router: Router | None
    on_broken: Callable[[Broken], None]
    broken: int = 0
    problems: list[Broken] = field(default_factory=list)

    def __iter__(self) -> Iterator[LoggedReply]:
        any_reply = False
        for record in self.router.route(self.source) if self.router else self.source:
            if isinstance(record, LoggedReply):
                any_reply = True
                yield record
                continue
            self.broken += 1
            if self.broken <= _KEPT_PROBLEMS:
                self.problems.append(record)
            self.on_broken(record)
        if not any_reply:
            raise InvalidInput(f"There is no assistant reply to score in {self.name}{self._why()}.")

    def _why(self) -> str:
        causes = [f"{position}: {problem}" for position, problem in self.problems[:1]]
        causes += [f"{count:,} skipped: {why}" for why, count in self.source.skipped.items()]
        return f" ({'; '.join(causes)})" if causes else ""

    def summary(self) -> dict[str, Any]:
        return {
            "format": self.source.format,
            "broken": self.broken,
            "problems": [problem._asdict() for problem in self.problems],
            "skipped": dict(self.source.skipped),
            "notes": [*self.source.notes, *(self.router.notes if self.router else ())],
        }
