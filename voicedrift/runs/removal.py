"""Taking purged replies out of stored runs."""

from itertools import compress
from typing import Any, NamedTuple

from sqlmodel import Session, col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading
from voicedrift.personas.contracts import Snapshot
from voicedrift.runs import distance_cache, packing, service
from voicedrift.runs.sources import stored_at


class Removal(NamedTuple):
    before: float | None
    persona: str | None
    conversation: str | None

    def chunks(self, *, spared: bool = False) -> list[str]:
        """Those that may hold such replies. A purge by age spares the runs that are still going."""
        conditions: list[Any] = []
        if self.before is not None:
            conditions += [
                Chunk.stored_at < self.before,
                service.IS_GOING if spared else ~service.IS_GOING,
            ]
        if self.conversation is not None:
            conditions.append(packing.may_hold(self.conversation))
        query = select(Chunk.id, Chunk.terms).join(Run, col(Run.id) == Chunk.run_id)
        with reading() as db:
            found = db.exec(query.where(*conditions))
            return [key for key, terms in found if self.persona is None or self.persona in terms]

    def count(self, chunk_id: str) -> int:
        with reading() as db:
            chunk = db.get(Chunk, chunk_id)
            run = db.get(Run, chunk.run_id) if chunk else None
        return sum(self._chosen(run, chunk, packing.replies_of(chunk))) if run and chunk else 0

    def remove(self, db: Session, chunk_id: str) -> int:
        """A run goes with its last reply. Until then it counts the purged among its skipped."""
        # The run first, as everywhere that both are locked.
        run = db.get(Run, chunk_id.partition(":")[0], with_for_update=True)
        chunk = db.get(Chunk, chunk_id, with_for_update=True)
        if run is None or chunk is None:
            return 0
        replies = packing.replies_of(chunk)
        chosen = self._chosen(run, chunk, replies)
        if not any(chosen):
            return 0
        distance_cache.forget(db, _paid_for(chunk, list(compress(replies, chosen))))
        run.skipped = run.skipped | {"purged": run.skipped.get("purged", 0) + sum(chosen)}
        if all(chosen):
            db.delete(chunk)
            left = db.exec(select(Chunk.id).where(Chunk.run_id == run.id).limit(1)).first()
            if left is None:
                db.delete(run)
        else:
            _keep(run, chunk, replies, [not each for each in chosen])
        return sum(chosen)

    def _chosen(self, run: Run, chunk: Chunk, replies: list[LoggedReply]) -> list[bool]:
        return [
            self.persona in (None, reply.persona)
            and self.conversation in (None, reply.conversation_id)
            and (self.before is None or stored_at(run.format, reply, chunk.stored_at) < self.before)
            for reply in replies
        ]


def _keep(run: Run, chunk: Chunk, replies: list[LoggedReply], kept: list[bool]) -> None:
    replies = list(compress(replies, kept))
    chunk.sqlmodel_update(packing.reply_columns(replies, chunk.terms))
    chunk.stored_at = stored_at(run.format, replies[0], chunk.stored_at)
    if chunk.results is not None:
        results = list(compress(packing.results_of(chunk), kept))
        chunk.sqlmodel_update(packing.result_columns(results))


def _paid_for(chunk: Chunk, replies: list[LoggedReply]) -> list[distance_cache.Key]:
    remote = {
        n: Snapshot(**t) for n, t in chunk.terms.items() if not t["embedder"].startswith("local:")
    }
    return [
        distance_cache.key_of(remote[reply.persona], reply.text)
        for reply in replies
        if reply.persona in remote
    ]
