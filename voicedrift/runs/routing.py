"""Which persona each reply belongs to."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.models.database import reading
from voicedrift.personas import contracts, fingerprints
from voicedrift.personas.contracts import Snapshot
from voicedrift.runs.sources import Options, Source

# Enough of a log to tell whether it has one speaker.
_HEAD_RECORDS = 500


class Router:
    """Fixes every persona's terms at the start of a run, and names each reply's persona."""

    def __init__(self, options: Options) -> None:
        self._default = options.persona
        self.terms = _pinned_snapshots(options)
        self.notes: list[str] = []
        # Weakest first. A speaker is looked up as written, then whatever its case.
        self._routes: dict[str | None, str | None] = {None: options.persona}
        self._routes |= {name.casefold(): name for name in self.terms}
        self._routes |= {name: name for name in self.terms}
        for speaker, persona in options.speakers.items():
            same = [name for name in self.terms if name.casefold() == speaker.casefold()]
            self._routes |= dict.fromkeys([speaker.casefold(), *same], persona)
        self._routes |= options.speakers.items()
        self._chosen = {None, *map(str.casefold, options.speakers)}

    def route(self, source: Source) -> Iterator[LoggedReply | Broken]:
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


def _pinned_snapshots(options: Options) -> dict[str, Snapshot]:
    if options.version and not options.persona:
        raise InvalidInput("A version belongs to one persona; name it with --persona.")
    changes = options.model_dump(include={"threshold", "scoring"}, exclude_none=True)
    with reading() as db:
        for name in filter(None, [options.persona, *options.speakers.values()]):
            contracts.snapshot_of(db, name)
        pinned = {
            name: terms.replace(**changes)
            for name, terms in contracts.snapshots_of(db.connection(), None).items()
            if isinstance(terms, Snapshot)
        }
        if options.version and options.persona:
            key, embedder = fingerprints.find_version(db, options.persona, options.version)
            pinned[options.persona] = pinned[options.persona].replace(
                fingerprint_id=key, embedder=embedder, version=options.version
            )
    return pinned
