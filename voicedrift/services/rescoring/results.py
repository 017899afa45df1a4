"""A finished run's replies, streamed in the log's order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from sqlmodel import col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict
from voicedrift.models import Chunk
from voicedrift.models.database import reading
from voicedrift.services.measuring import Measure
from voicedrift.services.rescoring import runs


class Rescored(NamedTuple):
    reply: LoggedReply
    fingerprint_version: int
    threshold: float
    #: None when the embedder refused the text; `error` says why.
    measure: Measure | None
    error: str | None

    def as_verdict(self) -> dict[str, Any]:
        """A verdict's JSON, which in rescoring has no `outcome`."""
        reply, measure = self.reply, self.measure
        verdict = {
            "id": reply.id or reply.position,
            "persona": reply.persona,
            "fingerprint_version": self.fingerprint_version,
            "score": measure.score if measure else None,
            "distance": measure.distance if measure else None,
            "threshold": self.threshold,
            "judged": measure.judged if measure else False,
            "alert": measure.alert if measure else None,
            "text": reply.text,
            "reasons": measure.reasons if measure else [],
            "conversation_id": reply.conversation_id,
            "metadata": {
                name: value
                for name in ("position", "turn", "timestamp", "model", "label")
                if (value := getattr(reply, name)) is not None
            },
        }
        return verdict | {"error": self.error} if self.error else verdict


def rescored(run_id: str) -> Iterator[Rescored]:
    """Raises at once if the run is not finished."""
    state = runs.status(run_id).state
    if state != "finished":
        raise Conflict(f"Run {run_id} has no results, since its state is {state}.")
    with reading() as db:
        own = select(Chunk.id).where(Chunk.run_id == run_id).order_by(col(Chunk.number))
        chunk_ids = db.exec(own).all()
    return (row for chunk_id in chunk_ids for row in _of_chunk(chunk_id))


def _of_chunk(chunk_id: str) -> Iterator[Rescored]:
    with reading() as db:
        chunk = db.get(Chunk, chunk_id)
    if chunk is None:
        raise Conflict("The run was purged while its results were being read.")
    all_terms, records = chunk.terms, map(LoggedReply._make, orjson.loads(chunk.records))
    for reply, result in zip(records, orjson.loads(chunk.results or b""), strict=True):
        terms = all_terms[str(reply.persona)]
        if isinstance(result, str):
            yield Rescored(reply, terms["version"], terms["threshold"], None, result)
        else:
            yield Rescored(reply, terms["version"], terms["threshold"], Measure._make(result), None)
