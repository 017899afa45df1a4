"""Scoring the next chunk of any run."""

import hashlib
import threading
import time
from collections.abc import Sequence
from typing import Any

import orjson
from sqlmodel import col, select, update

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import DatabaseUnavailable, VoicedriftError, WorkFailed
from voicedrift.models import Chunk, PaidDistance
from voicedrift.models.database import insert, reading, writing
from voicedrift.services import leases, measuring
from voicedrift.services.measuring import Distance, Measure
from voicedrift.services.personas.contracts import Terms
from voicedrift.services.rescoring import runs
from voicedrift.settings import settings
from voicedrift.text import without_quotes
from voicedrift.voice import LOCAL_EMBEDDER

_TRIES = 8
# Scoring is CPU work, so more at once would only cost memory and keep a build's threads waiting.
_lanes = threading.BoundedSemaphore(3)


def _is_due() -> Any:
    now = time.time()
    return (col(Chunk.due_at) <= now) & (col(Chunk.leased_until) <= now)


def due() -> list[str]:
    """Lowest numbers first, so that a small run overtakes a backfill."""
    with reading() as db:
        return list(
            db.exec(select(Chunk.id).where(_is_due()).order_by(col(Chunk.number)).limit(16))
        )


def score_next() -> list[str] | None:
    """Returns the endpoints that have news, or None if there was nothing to do or no room."""
    if not _lanes.acquire(blocking=False):
        return None
    try:
        for chunk_id in due():
            with leases.lease(Chunk, chunk_id, _is_due()) as chunk:
                if chunk:
                    return _settle(chunk)
        return None
    finally:
        _lanes.release()


def _settle(chunk: Chunk) -> list[str]:
    try:
        if leases.keeps_crashing(chunk):
            raise WorkFailed(leases.CRASHED)
        _update(chunk, _score(chunk) | leases.FINISHED)
    except DatabaseUnavailable:
        raise
    except VoicedriftError as error:
        if not error.temporary or chunk.tries >= _TRIES:
            return runs.fail(chunk.run_id, str(error))
        _update(chunk, {"tries": chunk.tries + 1, "due_at": time.time() + 2 * chunk.tries + 1})
        return []
    return runs.finish(chunk.run_id)


def _update(chunk: Chunk, values: dict[str, Any]) -> None:
    # By the digest too: a purge may have taken replies out meanwhile.
    same = (col(Chunk.id) == chunk.id) & (col(Chunk.digest) == chunk.digest)
    with writing() as db:
        db.exec(update(Chunk).where(same, col(Chunk.due_at).is_not(None)).values(values))


def _score(chunk: Chunk) -> dict[str, Any]:
    replies = list(map(LoggedReply._make, orjson.loads(chunk.records)))
    by_name = {name: Terms(**terms) for name, terms in chunk.terms.items()}
    for term in by_name.values():
        if mismatch := measuring.other_embedder(term):
            raise mismatch
    texts, terms = [reply.text for reply in replies], [by_name[str(r.persona)] for r in replies]
    remote = any(term.embedder != LOCAL_EMBEDDER for term in by_name.values())
    results = measuring.measure(texts, terms, _paid_once(texts, terms) if remote else None)
    measures = [result for result in results if isinstance(result, Measure)]
    values: dict[str, Any] = {
        "results": orjson.dumps([_packed(result) for result in results]),
        "judged": sum(result.judged for result in measures),
        "alerts": sum(result.alert for result in measures),
        "failed": len(results) - len(measures),
    }
    if not settings().store_text:
        values["records"] = orjson.dumps([tuple(r._replace(text="", prompt=None)) for r in replies])
    return values


def _packed(result: Measure | VoicedriftError) -> Any:
    """A measure's fields as a list, or the error's message."""
    if isinstance(result, VoicedriftError):
        return str(result)
    if not settings().store_text:
        result = result._replace(reasons=without_quotes(result.reasons))
    return tuple(result)


def keys_of(texts: Sequence[str], terms: Sequence[Terms]) -> list[tuple[str, str]]:
    digests = (hashlib.blake2b(text.encode(), digest_size=16).hexdigest() for text in texts)
    return [(term.fingerprint_id, digest) for term, digest in zip(terms, digests, strict=True)]


def already_paid(keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Distance]:
    query = select(PaidDistance.fingerprint_id, PaidDistance.digest, PaidDistance.distance).where(
        col(PaidDistance.fingerprint_id).in_({key[0] for key in keys}),
        col(PaidDistance.digest).in_({key[1] for key in keys}),
    )
    with reading() as db:
        return {(fingerprint, digest): distance for fingerprint, digest, distance in db.exec(query)}


def _paid_once(texts: Sequence[str], terms: Sequence[Terms]) -> list[Distance]:
    keys = keys_of(texts, terms)
    known = already_paid(keys)
    missing = {key: place for place, key in enumerate(keys) if key not in known}
    asked = [texts[place] for place in missing.values()], [terms[i] for i in missing.values()]
    known.update(zip(missing, measuring.remote_distances(*asked, live=False), strict=True))
    paid = [
        {"fingerprint_id": key[0], "digest": key[1], "distance": known[key]}
        for key in sorted(missing)
        if not isinstance(known[key], VoicedriftError)
    ]
    if paid:
        with writing() as db:
            db.connection().execute(insert(PaidDistance).on_conflict_do_nothing(), paid)
    return [known[key] for key in keys]
