"""Taking purged replies out of stored runs."""

from itertools import compress
from typing import Any, NamedTuple

from sqlmodel import Session, col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading
from voicedrift.models.selection import Selection
from voicedrift.runs import chunks, distance_cache, service
from voicedrift.runs.sources import stored_at


class Removal(NamedTuple):
    """The replies that a purge takes out of runs."""

    selection: Selection

    def chunks(self, *, spared: bool = False) -> list[str]:
        """The chunks that may hold such replies. A purge by age spares runs that are going."""
        wanted = self.selection
        conditions: list[Any] = []
        if wanted.before is not None:
            conditions += [
                Chunk.stored_at < wanted.before,
                service.IS_GOING if spared else ~service.IS_GOING,
            ]
        if wanted.conversation is not None:
            conditions.append(chunks.may_hold(wanted.conversation))
        query = select(Chunk.id, Chunk.terms).join(Run, col(Run.id) == Chunk.run_id)
        with reading() as db:
            found = db.exec(query.where(*conditions))
            keys = [key for key, names in found if any(map(wanted.has_persona, names))]
        # Ids have no index, and reading a chunk to rule it out holds up no writer.
        return list(filter(self.count, keys)) if wanted.is_by_reply else keys

    def count(self, chunk_id: str) -> int:
        with reading() as db:
            chunk = db.get(Chunk, chunk_id)
            run = db.get(Run, chunk.run_id) if chunk else None
        return sum(self._chosen(run, chunk, chunks.replies_of(chunk))) if run and chunk else 0

    def remove(self, db: Session, chunk_id: str) -> int:
        """Take them out of one chunk. Its run counts them as skipped, and goes with its last."""
        # The run first, as everywhere that both are locked.
        run = db.get(Run, chunk_id.partition(":")[0], with_for_update=True)
        chunk = db.get(Chunk, chunk_id, with_for_update=True)
        if run is None or chunk is None:
            return 0
        replies = chunks.replies_of(chunk)
        chosen = self._chosen(run, chunk, replies)
        if not any(chosen):
            return 0
        distance_cache.forget(db, _cache_keys(chunk, list(compress(replies, chosen))))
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
        before = self.selection.before
        return [
            self.selection.holds(str(reply.persona), reply.conversation_id, reply.id)
            and (before is None or stored_at(run.format, reply, chunk.stored_at) < before)
            for reply in replies
        ]


def _keep(run: Run, chunk: Chunk, replies: list[LoggedReply], kept: list[bool]) -> None:
    replies = list(compress(replies, kept))
    chunk.sqlmodel_update(chunks.reply_columns(replies, chunk.terms))
    chunk.stored_at = stored_at(run.format, replies[0], chunk.stored_at)
    if chunk.results is not None:
        results = list(compress(chunks.results_of(chunk), kept))
        chunk.sqlmodel_update(chunks.result_columns(results))


def _cache_keys(chunk: Chunk, replies: list[LoggedReply]) -> list[distance_cache.Key]:
    remote = {
        name: snapshot
        for name, snapshot in chunks.snapshots_of(chunk).items()
        if not snapshot.embedder.startswith("local:")
    }
    return [
        distance_cache.key_of(remote[reply.persona], reply.text)
        for reply in replies
        if reply.persona in remote
    ]
