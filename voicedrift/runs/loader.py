"""Streaming a source into a run's chunks.

The same command started again takes its run back, keeps each chunk that is unchanged and scored,
and replaces the others. So the result is always that of the log as it is now.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from sqlmodel import Session, col, delete, select, update

from voicedrift.chatlogs import Broken
from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, Run
from voicedrift.models.base import table_of
from voicedrift.models.database import writing
from voicedrift.runs import holders, packing, service, throttle
from voicedrift.runs.intake import Intake
from voicedrift.runs.outages import outlast_outage
from voicedrift.runs.routing import Router
from voicedrift.runs.sources import Options, Source, stored_at
from voicedrift.settings import settings


class Fed(NamedTuple):
    run_id: str
    #: Replies that an earlier start had already scored.
    resumed: int


def feed(
    name: str,
    source: Source,
    options: Options,
    *,
    on_chunk: Callable[[str], None],
    on_broken: Callable[[Broken], None] = lambda _: None,
    resume: bool = True,
) -> Fed:
    """Read the whole source and leave the run to the workers."""
    with Feeder(name, resume=resume) as feeder:
        return feeder.feed(source, options, on_chunk, on_broken)


class Feeder(ExitStack):
    """Holds a run until its block ends. A block that does not end well leaves it to be resumed."""

    def __init__(self, name: str, *, resume: bool = True) -> None:
        super().__init__()
        self._name, self._resume = name, resume
        self._holder = holders.new()
        self._run_id = ""
        self._is_read = False

    def feed(
        self,
        source: Source,
        options: Options,
        on_chunk: Callable[[str], None],
        on_broken: Callable[[Broken], None],
    ) -> Fed:
        """`on_chunk` gets the run's id after each commit, to wake a worker."""
        router = Router(options)
        terms = {name: each.model_dump(mode="json") for name, each in router.terms.items()}
        log = Intake(self._name, source, router, on_broken)
        resumed = number = 0
        for number, replies in enumerate(packing.chunked(throttle.with_rests(log))):
            columns = packing.reply_columns(replies, terms)
            if not self._run_id:
                self._run_id = self._begin(columns["digest"], source.format)
                self.enter_context(self._holding())
            columns["stored_at"] = stored_at(source.format, replies[0], time.time())
            resumed += len(replies) * self._store(number, columns)
            on_chunk(self._run_id)
        self._close(number, log.summary())
        self._is_read = True
        return Fed(self._run_id, resumed)

    def _begin(self, key: str, format: str) -> str:
        service.stop_abandoned()
        same = select(Run).where(Run.key == key, Run.source == self._name)
        same = same.order_by(col(Run.created_at).desc()).with_for_update()
        with writing() as db:
            earlier = (run for run in db.exec(same).all() if self._resume and holders.is_free(run))
            run = next(earlier, None) or Run(key=key, source=self._name, format=format)
            run.state, run.error, run.finished_at = "reading", None, None
            run.holder, run.leased_until = self._holder, time.time() + leases.LEASE_SECONDS
            db.add(run)
            service.pause(db, run.id)  # Each chunk goes on once it is known to be still in the log.
        return run.id

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with leases.holding(Run, self._run_id, self._holder):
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
        """Returns whether an earlier start has already scored these very replies."""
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
        run = service.lock(db, self._run_id)
        if run.state == "failed" or run.holder != self._holder:
            raise WorkFailed(run.error or f"Another command has resumed run {run.id}.")
        return run
