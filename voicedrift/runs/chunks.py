"""Scoring the next chunk of any run."""

import threading
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlmodel import col, select, update

from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, UnknownPersona, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot
from voicedrift.runs import distance_cache, packing, service, throttle
from voicedrift.settings import settings
from voicedrift.text import without_quotes
from voicedrift.voice import LOCAL_EMBEDDER

_TRIES = 8
_lanes = [threading.Lock() for _ in range(4)]


def _is_due() -> Any:
    now = time.time()
    return (col(Chunk.due_at) <= now) & (col(Chunk.leased_until) <= now)


def due() -> list[str]:
    """Lowest numbers first, so that a small run overtakes a backfill."""
    with reading() as db:
        return list(
            db.exec(select(Chunk.id).where(_is_due()).order_by(col(Chunk.number)).limit(16))
        )


def any_in_hand() -> bool:
    """Whether a worker is scoring, which on a busy machine may keep it from answering a ping."""
    held = col(Chunk.due_at).is_not(None) & (col(Chunk.leased_until) > time.time())
    with reading() as db:
        return db.exec(select(Chunk.id).where(held).limit(1)).first() is not None


class Taken(NamedTuple):
    id: str
    ended_run: bool
    error: VoicedriftError | None = None


def score_next() -> Taken | None:
    """None if there was nothing to do, or no room."""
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
    """Over two threads that score only fight for the GIL. With a remote embedder, half wait."""
    scoring = 1 if throttle.is_crowded() else 2
    return scoring if settings().embedder == "local" else 2 * scoring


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
    replies = packing.replies_of(chunk)
    by_name = {name: Snapshot(**terms) for name, terms in chunk.terms.items()}
    check_usable(by_name.values())
    texts, terms = [reply.text for reply in replies], [by_name[str(r.persona)] for r in replies]
    distances = (
        None if terms[0].embedder == LOCAL_EMBEDDER else distance_cache.distances(texts, terms)
    )
    results: list[packing.Result] = [
        str(result) if isinstance(result, VoicedriftError) else result
        for result in measurement.measure(texts, terms, distances)
    ]
    if settings().store_text:
        return packing.result_columns(results)
    blank = [reply._replace(text="", prompt=None) for reply in replies]
    results = [
        result
        if isinstance(result, str)
        else result._replace(reasons=without_quotes(result.reasons))
        for result in results
    ]
    records = packing.reply_columns(blank, chunk.terms)["records"]
    return packing.result_columns(results) | {"records": records}


def check_usable(terms: Collection[Snapshot]) -> None:
    """Asks the database, since a worker's cache outlives a removed persona."""
    wanted = col(StoredFingerprint.id).in_([term.fingerprint_id for term in terms])
    with reading() as db:
        stored = set(db.exec(select(StoredFingerprint.id).where(wanted)))
    for term in terms:
        if term.fingerprint_id not in stored:
            raise UnknownPersona(
                f"Persona {term.persona!r} was removed while its replies were being scored; "
                "add it again, then rescore."
            )
        if mismatch := measurement.other_embedder(term):
            raise mismatch
