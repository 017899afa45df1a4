"""A finished run's replies, streamed in the log's order."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from sqlmodel import col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict
from voicedrift.models import Chunk
from voicedrift.models.database import reading
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.measurement import Measure
from voicedrift.runs import packing, service
from voicedrift.runs.outages import outlast_outage


class Rescored(NamedTuple):
    reply: LoggedReply
    terms: Snapshot
    #: None when the embedder refused the text; `error` says why.
    measure: Measure | None
    error: str | None

    @property
    def judged(self) -> bool:
        return self.measure is not None and self.measure.judged

    @property
    def alert(self) -> bool:
        return self.measure is not None and self.measure.alert

    @property
    def score(self) -> float:
        return self.measure.score if self.measure else 0.0

    def as_verdict(self) -> dict[str, Any]:
        """A verdict's JSON, which in rescoring has no `outcome`."""
        reply, measure = self.reply, self.measure
        verdict = {
            "id": reply.id or reply.position,
            "persona": reply.persona,
            "fingerprint_version": self.terms.version,
            "score": measure.score if measure else None,
            "distance": measure.distance if measure else None,
            "threshold": self.terms.threshold,
            "judged": measure.judged if measure else False,
            "alert": measure.alert if measure else None,
            "text": reply.text or None,
            "reasons": measure.reasons if measure else [],
            "conversation_id": reply.conversation_id,
            "metadata": {
                name: value
                for name in ("position", "turn", "timestamp", "model", "label")
                if (value := getattr(reply, name)) is not None
            },
        }
        return verdict | {"error": self.error} if self.error else verdict


def rescored(run_id: str, *conditions: Any) -> Iterator[Rescored]:
    """Of the chunks that meet the conditions. Raises at once if the run is not finished."""
    run = service.status(run_id)
    if run.state != "finished":
        why = f"it failed. {run.error}" if run.error else f"it is still {run.state}."
        raise Conflict(f"Run {run_id} has no results, since {why}")
    with reading() as db:
        own = select(Chunk.id).where(Chunk.run_id == run_id, *conditions)
        chunk_ids = db.exec(own.order_by(col(Chunk.number))).all()
    return chain.from_iterable(map(_of_chunk, chunk_ids))


def in_batches(rows: Iterator[Rescored]) -> Iterator[list[Rescored]]:
    return iter(lambda: list(islice(rows, 250)), [])


@outlast_outage
def _of_chunk(chunk_id: str) -> list[Rescored]:
    with reading() as db:
        chunk = db.get(Chunk, chunk_id)
    if chunk is None or chunk.results is None:
        raise Conflict("The run was purged or resumed while its results were being read.")
    terms = {name: Snapshot(**fields) for name, fields in chunk.terms.items()}
    return [
        Rescored(reply, terms[str(reply.persona)], None, result)
        if isinstance(result, str)
        else Rescored(reply, terms[str(reply.persona)], result, None)
        for reply, result in zip(packing.replies_of(chunk), packing.results_of(chunk), strict=True)
    ]
