"""Scoring the next chunk of any run, while leaving room for live replies."""

import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from sqlmodel import col, select, update

from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, UnknownPersona, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, Reply, Run, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot
from voicedrift.runs import chunks, distance_cache, service
from voicedrift.settings import settings
from voicedrift.text import without_quotes
from voicedrift.voice import LOCAL_EMBEDDER

_TRIES = 8
_lanes = [threading.Lock() for _ in range(4)]

Item = TypeVar("Item")

_CORES = os.cpu_count() or 1
_LATELY_SECONDS = 3
_WORK_SECONDS, _REST_SECONDS = 0.0005, 0.001


def _is_due() -> Any:
    now = time.time()
    # A run's chunks wait while its command is silent: it may be dead, and embedding costs money.
    silent = select(Run.id).where(
        Run.id == Chunk.run_id, col(Run.holder).is_not(None), Run.leased_until <= now
    )
    return (col(Chunk.due_at) <= now) & (col(Chunk.leased_until) <= now) & ~silent.exists()


def due() -> list[str]:
    """The ids of the next chunks to score. Lowest numbers first, so small runs overtake."""
    with reading() as db:
        return list(
            db.exec(select(Chunk.id).where(_is_due()).order_by(col(Chunk.number)).limit(16))
        )


def any_leased() -> bool:
    """Whether a worker is scoring, which on a busy machine may keep it from answering a ping."""
    held = col(Chunk.due_at).is_not(None) & (col(Chunk.leased_until) > time.time())
    with reading() as db:
        return db.exec(select(Chunk.id).where(held).limit(1)).first() is not None


class Taken(NamedTuple):
    id: str
    ended_run: bool
    error: VoicedriftError | None = None


def score_next() -> Taken | None:
    """Lease and score one chunk. None if there was nothing to do, or no room."""
    lane = next((lane for lane in _lanes[: _at_once()] if lane.acquire(blocking=False)), None)
    if lane is None:
        return None
    try:
        for chunk_id in due():
            with leases.lease(Chunk, chunk_id, _is_due()) as chunk:
                if chunk:
                    return _take(chunk)
        return None
    finally:
        lane.release()


def _at_once() -> int:
    """How many chunks this process may score at once."""
    scoring = 1 if is_crowded() else 2  # More than two threads only fight for the GIL.
    if settings().embedder != "local":
        return 2 * scoring  # Half of them wait for the embedder.
    # The two bulk processes fill two cores, and a second thread in each only slows them.
    return 1 if settings().broker_url and _CORES <= 2 else scoring


def _take(chunk: Chunk) -> Taken:
    try:
        if leases.keeps_crashing(chunk):
            raise WorkFailed(leases.CRASHED)
        _update(chunk, _score(chunk) | leases.FINISHED, col(Chunk.results).is_(None))
    except DatabaseUnavailable:
        raise
    except VoicedriftError as error:
        if not error.temporary or chunk.tries >= _TRIES:
            return Taken(chunk.id, service.fail(chunk.run_id, str(error)), WorkFailed(str(error)))
        later = {"tries": chunk.tries + 1, "due_at": time.time() + 2 * chunk.tries + 1}
        _update(chunk, later, col(Chunk.due_at).is_not(None))
        return Taken(chunk.id, False, error)
    return Taken(chunk.id, service.finish(chunk.run_id))


def _update(chunk: Chunk, values: dict[str, Any], condition: Any) -> None:
    # By the digest too: a purge or a changed log may have replaced its replies meanwhile.
    same = (col(Chunk.id) == chunk.id) & (col(Chunk.digest) == chunk.digest)
    with writing() as db:
        db.exec(update(Chunk).where(same, condition).values(values))


def _score(chunk: Chunk) -> dict[str, Any]:
    replies = chunks.replies_of(chunk)
    by_name = chunks.snapshots_of(chunk)
    _check_usable(by_name.values())
    texts, snapshots = [reply.text for reply in replies], [by_name[str(r.persona)] for r in replies]
    distances = (
        None
        if snapshots[0].embedder == LOCAL_EMBEDDER
        else distance_cache.distances(texts, snapshots)
    )
    results: list[chunks.Result] = [
        str(result) if isinstance(result, VoicedriftError) else result
        for result in measurement.measure(texts, snapshots, distances)
    ]
    if settings().store_text:
        return chunks.result_columns(results)
    blank = [reply._replace(text="", prompt=None) for reply in replies]
    results = [
        result
        if isinstance(result, str)
        else result._replace(reasons=without_quotes(result.reasons))
        for result in results
    ]
    records = chunks.reply_columns(blank, chunk.terms)["records"]
    return chunks.result_columns(results) | {"records": records}


def _check_usable(snapshots: Collection[Snapshot]) -> None:
    """Raise if a fingerprint is gone or is another embedder's."""
    # From the database, since a worker's cache outlives a removed persona.
    wanted = col(StoredFingerprint.id).in_([snapshot.fingerprint_id for snapshot in snapshots])
    with reading() as db:
        stored = set(db.exec(select(StoredFingerprint.id).where(wanted)))
    for snapshot in snapshots:
        if snapshot.fingerprint_id not in stored:
            raise UnknownPersona(
                f"Persona {snapshot.persona!r} was removed while its replies were being scored; "
                "add it again, then rescore."
            )
        if mismatch := measurement.other_embedder(snapshot):
            raise mismatch


def is_crowded() -> bool:
    """Whether a backfill must leave room for live replies, since a low priority is not enough.

    With two cores or one process, a live reply would wait behind it at each of its dozen steps.
    """
    is_cramped = not settings().broker_url or _CORES <= 2
    return is_cramped and _has_live_traffic(int(time.time()))


@lru_cache(maxsize=1)
def _has_live_traffic(second: int) -> bool:
    lately = select(Reply.id).where(Reply.created_at > second - _LATELY_SECONDS)
    with suppress(DatabaseUnavailable), reading() as db:
        return db.exec(lately.limit(1)).first() is not None
    return False


def throttled(items: Iterable[Item]) -> Iterator[Item]:
    """The items, in short bursts while live replies need the processor."""
    rested = time.monotonic()
    for item in items:
        yield item
        if time.monotonic() > rested + _WORK_SECONDS:
            if is_crowded():
                time.sleep(_REST_SECONDS)
            rested = time.monotonic()
