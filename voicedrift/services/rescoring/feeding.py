"""Streaming a source into a run's chunks.

The same command started again finds its unfinished run and keeps every chunk that is unchanged.
"""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import orjson
from sqlalchemy import literal
from sqlmodel import Session, col, func, select, update

from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.errors import InvalidInput, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, Run
from voicedrift.models.base import table_of
from voicedrift.models.database import writing
from voicedrift.schemas import new_id
from voicedrift.services import leases, measuring
from voicedrift.services.rescoring import runs
from voicedrift.services.rescoring.sources import Options, Router, Source
from voicedrift.settings import settings

CHUNK_REPLIES = 1000
_CHUNK_CHARS = 1_000_000
_PROMPT_CHARS = 300
_KEPT_PROBLEMS = 1000


class Fed(NamedTuple):
    run_id: str
    #: Replies that an earlier start had already scored.
    resumed: int
    #: Endpoints to wake, if the run is already over.
    endpoints: list[str]


def feed(
    name: str,
    source: Source,
    options: Options,
    *,
    on_chunk: Callable[[str], None],
    on_broken: Callable[[Broken], None] = lambda _: None,
    resume: bool = True,
) -> Fed:
    """Read the whole source. `on_chunk` gets the run's id after each commit, to wake a worker."""
    router, problems, broken = Router(options), list[Broken](), 0

    def replies() -> Iterator[LoggedReply]:
        nonlocal broken
        for record in router.route(source):
            if isinstance(record, LoggedReply):
                yield record
                continue
            broken += 1
            problems.extend([record] * (broken <= _KEPT_PROBLEMS))
            on_broken(record)

    with _Writer(name, source.format, resume) as writer:
        for batch in chunked(replies()):
            on_chunk(writer.add(_chunk(batch, router)))
        if not writer.count:
            cause = f" ({problems[0].position}: {problems[0].problem})" if problems else ""
            raise InvalidInput(f"{name} holds no assistant reply to score{cause}.")
        return writer.finish(
            format=source.format,
            broken=broken,
            problems=[problem._asdict() for problem in problems],
            skipped=dict(source.skipped),
            notes=[note if n == 1 else f"{note} ({n:,} times)" for note, n in source.notes.items()],
        )


def chunked(replies: Iterable[LoggedReply]) -> Iterator[list[LoggedReply]]:
    batch, size = [], 0
    for reply in replies:
        batch.append(reply)
        size += len(reply.text)
        if len(batch) == CHUNK_REPLIES or size >= _CHUNK_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _chunk(batch: list[LoggedReply], router: Router) -> dict[str, Any]:
    used = [router.terms[name] for name in sorted({str(reply.persona) for reply in batch})]
    for terms in used:
        if mismatch := measuring.other_embedder(terms):
            raise mismatch
    short = (r._replace(prompt=r.prompt[:_PROMPT_CHARS]) if r.prompt else r for r in batch)
    records = orjson.dumps([tuple(reply) for reply in short])
    terms_by_name = {terms.persona: terms._asdict() for terms in used}
    digest = hashlib.sha256(records + orjson.dumps(terms_by_name)).hexdigest()
    return {"records": records, "terms": terms_by_name, "digest": digest, "replies": len(batch)}


class _Writer(ExitStack):
    """Holds the run while its log is read, and fails it if the reading does."""

    def __init__(self, name: str, format: str, resume: bool) -> None:
        super().__init__()
        self._run = Run(key="", source=name, format=format)
        self._resume = resume
        self._resumed = self.count = 0

    def add(self, chunk: dict[str, Any]) -> str:
        with writing() as db:
            if not self.count:
                self._begin(db, chunk["digest"])
            run = self._lock(db)
            stored = select(Chunk.digest, Chunk.due_at).where(Chunk.id == self._chunk_id(run))
            digest, due_at = db.exec(stored).first() or (None, None)
            if digest == chunk["digest"]:
                self._resumed += chunk["replies"] * (due_at is None)
            else:
                if digest is not None or run.chunks is not None or run.holder != self._run.holder:
                    run = self._branch(db)
                place = {"id": self._chunk_id(run), "run_id": run.id, "number": self.count}
                db.add(Chunk(**place, **chunk, due_at=time.time()))
        self.count += 1
        return run.id

    def finish(self, **summary: object) -> Fed:
        with writing() as db:
            run = self._lock(db)
            if db.scalar(select(Chunk.id).where(Chunk.id == self._chunk_id(run))):
                run = self._branch(db)
            run.sqlmodel_update(summary | {"chunks": self.count})
            run.state = "scoring" if run.state == "reading" else run.state
        return Fed(run.id, self._resumed, runs.finish(run.id))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        if error and self.count:
            runs.fail(
                self._run.id, str(error) if isinstance(error, VoicedriftError) else runs.STOPPED
            )

    def _chunk_id(self, run: Run) -> str:
        return f"{run.id}:{self.count:07}"

    def _lock(self, db: Session) -> Run:
        run = runs.lock(db, self._run.id)
        if run.state == "failed":
            raise WorkFailed(run.error)
        return run

    def _begin(self, db: Session, first_digest: str) -> None:
        self._run.key = first_digest
        same = select(Run).where(Run.key == first_digest, Run.source == self._run.source)
        same = same.where(Run.state != "finished").order_by(col(Run.created_at).desc())
        earlier = db.exec(same.limit(1).with_for_update()).first() if self._resume else None
        if earlier:
            earlier.state = "reading" if earlier.chunks is None else "scoring"
            earlier.error = earlier.finished_at = None
            again = {"due_at": time.time(), "tries": 0, "crashes": 0}
            if not settings().broker_url:
                again["leased_until"] = 0  # Its embedded worker ended with it.
            unscored = (col(Chunk.run_id) == earlier.id) & col(Chunk.results).is_(None)
            db.exec(update(Chunk).where(unscored).values(again))
        self._hold(db, earlier or self._run)

    def _hold(self, db: Session, run: Run) -> None:
        run.holder, run.leased_until = new_id(), time.time() + leases.LEASE_SECONDS
        db.add(run)
        self._run = Run(**run.model_dump())
        self.enter_context(leases.holding(Run, run.id, run.holder))

    def _branch(self, db: Session) -> Run:
        """The log has changed since the earlier start: go on in a new run, from what still fits."""
        old, table = self._run, table_of(Chunk)
        run = Run(key=old.key, source=old.source, format=old.format)
        moved: dict[str, Any] = {
            "id": literal(run.id) + func.substr(table.c.id, len(old.id) + 1),
            "run_id": literal(run.id),
            "leased_until": literal(0),
        }
        copies = table.select().where(table.c.run_id == old.id, table.c.number < self.count)
        copies = copies.with_only_columns(*(moved.get(c.name, c) for c in table.c))
        db.exec(table.insert().from_select(list(table.c), copies))
        self._hold(db, run)
        return run
