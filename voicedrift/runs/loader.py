"""Loading a source into a run, or previewing what that would do."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, Field
from sqlmodel import Session, col, delete, select, update

from voicedrift import providers
from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, Run
from voicedrift.models.base import table_of
from voicedrift.models.database import reading, writing
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.providers.embedders import VENDORS
from voicedrift.runs import chunks, distance_cache, queries, scorer, service
from voicedrift.runs.queries import outlast_outage
from voicedrift.runs.sources import Options, ReplySource, Router, Scan, stored_at
from voicedrift.schemas import new_id
from voicedrift.settings import settings
from voicedrift.voice import voice_text

# Short, since the same command waits this long to resume the run of one that was killed.
_LEASE_SECONDS = 4

_SAMPLES = 3
_SPEAKERS = 1000


class Loaded(NamedTuple):
    run_id: str
    #: Replies that an earlier start had already scored.
    resumed: int


class Loader(ExitStack):
    """Streams a source into a run's chunks, and holds the run's lease until its block ends.

    A block that does not end well leaves the run to be resumed. The next loader of the same source
    keeps each chunk that is unchanged and scored, and replaces the others. So the result is always
    that of the log as it is now.
    """

    def __init__(self, name: str, *, resume: bool = True, reach: Reach = EVERY_PERSONA) -> None:
        super().__init__()
        self._name, self._resume, self._reach = name, resume, reach
        self._holder = new_id()
        self._run_id = ""
        self._is_read = False

    def load(
        self,
        source: ReplySource,
        options: Options,
        on_chunk: Callable[[str], None],
        on_broken: Callable[[Broken], None],
    ) -> Loaded:
        """Read the whole source. `on_chunk` gets the run's id after each commit."""
        router = Router(options, self._reach)
        snapshots = {name: each.model_dump(mode="json") for name, each in router.snapshots.items()}
        log = Scan(self._name, source, router, on_broken)
        resumed = number = 0
        for number, replies in enumerate(chunks.chunked(scorer.throttled(log))):
            columns = chunks.reply_columns(replies, snapshots)
            if not self._run_id:
                self._run_id = self._begin(columns["digest"], source.format)
                self.enter_context(self._holding())
            columns["stored_at"] = stored_at(source.format, replies[0], time.time())
            resumed += len(replies) * self._store(number, columns)
            on_chunk(self._run_id)
        self._close(number, log.summary())
        self._is_read = True
        return Loaded(self._run_id, resumed)

    def _begin(self, key: str, format: str) -> str:
        service.stop_abandoned()
        same = select(Run).where(Run.key == key, Run.source == self._name)
        if self._resume:
            _await_leases(same)
        free = same.where(Run.leased_until <= time.time()).order_by(col(Run.created_at).desc())
        with writing() as db:
            earlier = db.exec(free.with_for_update()).first() if self._resume else None
            run = earlier or Run(key=key, source=self._name, format=format, reach=self._reach)
            run.state, run.error, run.finished_at = "reading", None, None
            run.holder, run.leased_until = self._holder, time.time() + _LEASE_SECONDS
            db.add(run)
            service.pause(db, run.id)  # Each chunk goes on once it is known to be still in the log.
        return run.id

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with leases.holding(Run, self._run_id, self._holder, _LEASE_SECONDS):
            try:
                yield
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) or not self._is_read:
                    why = str(error) if isinstance(error, VoicedriftError) else service.STOPPED
                    with suppress(DatabaseUnavailable):  # Then the sweep stops it.
                        service.fail(self._run_id, why, col(Run.holder) == self._holder)
                raise
            with suppress(DatabaseUnavailable), writing() as db:
                db.exec(update(Run).where(col(Run.id) == self._run_id).values(key=None))

    @outlast_outage
    def _store(self, number: int, columns: dict[str, Any]) -> bool:
        """Store a chunk. Returns whether an earlier start has scored these very replies."""
        chunk_id = f"{self._run_id}:{number:07}"
        this = col(Chunk.id) == chunk_id
        stored = select(Chunk.digest, Chunk.failed, col(Chunk.results).is_not(None)).where(this)
        with writing() as db:
            self._lock(db)
            digest, refused, scored = db.exec(stored.with_for_update()).first() or (None, 0, False)
            if digest != columns["digest"] or refused:
                db.exec(delete(Chunk).where(this))
                place = {"id": chunk_id, "run_id": self._run_id, "number": number}
                db.connection().execute(
                    table_of(Chunk).insert(), place | columns | {"due_at": time.time()}
                )
                return False
            if not scored:
                again = {"due_at": time.time(), "tries": 0, "crashes": 0}
                if not settings().broker_url:
                    again["leased_until"] = 0  # Its embedded worker ended with its command.
                db.exec(update(Chunk).where(this).values(again))
            return bool(scored)

    @outlast_outage
    def _close(self, last: int, summary: dict[str, Any]) -> None:
        with writing() as db:
            run = self._lock(db)
            db.exec(delete(Chunk).where(col(Chunk.run_id) == run.id, col(Chunk.number) > last))
            run.sqlmodel_update(summary | {"state": "scoring"})
        service.finish(run.id)

    def _lock(self, db: Session) -> Run:
        run = queries.find(db, self._run_id, lock=True)
        if run.state == "failed" or run.holder != self._holder:
            raise WorkFailed(run.error or f"Another command has resumed run {run.id}.")
        return run


def _await_leases(runs: Any) -> None:
    """Wait until each run's lease is renewed, which shows its command alive, or runs out."""

    def held() -> set[tuple[str, float]]:
        with reading() as db:
            found = db.exec(runs.where(Run.leased_until > time.time()))
            return {(run.id, run.leased_until) for run in found}

    unchanged, deadline = held(), time.monotonic() + _LEASE_SECONDS
    while unchanged and time.monotonic() < deadline:
        time.sleep(0.05)
        unchanged &= held()


class Cost(BaseModel):
    embedder: str = Field(description="The configured one, or Voyage if that is local.")
    in_use: bool
    requests: int = 0
    tokens: int = Field(0, description="Estimated from the texts' length, erring high.")
    cached: int = Field(0, description="Replies that need no request.")


class Preview(BaseModel):
    source: str
    format: str
    replies: int
    personas: dict[str, int] = Field(description="Replies of each persona or speaker.")
    broken: int
    problems: list[dict[str, str]]
    skipped: dict[str, int]
    notes: list[str]
    samples: list[dict[str, object]]
    cost: Cost


def preview(
    name: str, source: ReplySource, options: Options, on_broken: Callable[[Broken], None]
) -> Preview:
    """What a run would score and cost. Nothing is stored or sent.

    With no persona or speaker chosen, it shows the log as it is, so no persona need exist.
    """
    router = Router(options)
    log = Scan(name, source, router if options.persona or options.speakers else None, on_broken)
    in_use = settings().embedder != "local"
    cost = Cost(embedder=settings().embedder if in_use else "voyage", in_use=in_use)
    count, personas, samples = 0, Counter[str](), list[LoggedReply]()
    for replies in chunks.chunked(log):
        count += len(replies)
        samples += replies[: _SAMPLES - len(samples)]
        if len(personas) < _SPEAKERS:
            personas.update(reply.persona for reply in replies if reply.persona)
        _add_cost(cost, replies, router)
    shown = [reply._asdict() for reply in samples]
    return Preview(
        source=name, replies=count, personas=personas, samples=shown, cost=cost, **log.summary()
    )


def _add_cost(cost: Cost, replies: Sequence[LoggedReply], router: Router) -> None:
    if cost.in_use:
        snapshots = [router.snapshots.get(str(reply.persona)) for reply in replies]
        keys = [
            distance_cache.key_of(snapshot, reply.text) if snapshot else ("", "")
            for snapshot, reply in zip(snapshots, replies, strict=True)
        ]
        known = distance_cache.known(keys)
        replies = [reply for reply, key in zip(replies, keys, strict=True) if key not in known]
        cost.cached += len(keys) - len(replies)
    embedder = providers.Embedder(cost.embedder, VENDORS[cost.embedder])
    requests, tokens = embedder.estimate(voice_text(reply.text) for reply in replies)
    cost.requests += requests
    cost.tokens += tokens
