"""Chunks: a run's replies and their results, packed into a row's columns and back."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson
from sqlmodel import col

from voicedrift.chatlogs import LoggedReply
from voicedrift.models import Chunk
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.measurement import Measure

CHUNK_REPLIES = 1000
_CHUNK_CHARS = 2_000_000
_PROMPT_CHARS = 300

#: A reply's measure, or why the embedder refused it.
Result = Measure | str


def chunked(replies: Iterable[LoggedReply]) -> Iterator[list[LoggedReply]]:
    batch, size = [], 0
    for reply in replies:
        batch.append(_with_short_prompt(reply))
        size += len(reply.text)
        if len(batch) == CHUNK_REPLIES or size >= _CHUNK_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def reply_columns(replies: Sequence[LoggedReply], snapshots: Mapping[str, Any]) -> dict[str, Any]:
    """A chunk's columns for these replies. Of the snapshots, as JSON, it keeps those in use."""
    records = orjson.dumps(list(map(tuple, replies)))
    used = {name: snapshots[name] for name in sorted({str(reply.persona) for reply in replies})}
    conversations = filter(None, {reply.conversation_id for reply in replies})
    return {
        "records": records,
        "terms": used,
        "digest": hashlib.sha256(records + orjson.dumps(used)).hexdigest(),
        "replies": len(replies),
        "conversations": " ".join(map(_mark, conversations)),
    }


def result_columns(results: Sequence[Result]) -> dict[str, Any]:
    measures = [result for result in results if not isinstance(result, str)]
    return {
        "results": orjson.dumps(results, default=_without_readings),
        "judged": sum(measure.judged for measure in measures),
        "alerts": sum(measure.alert for measure in measures),
        "failed": len(results) - len(measures),
    }


def replies_of(chunk: Chunk) -> list[LoggedReply]:
    return list(map(LoggedReply._make, orjson.loads(chunk.records)))


def snapshots_of(chunk: Chunk) -> dict[str, Snapshot]:
    return {name: Snapshot(**fields) for name, fields in chunk.terms.items()}


def results_of(chunk: Chunk) -> list[Result]:
    """One result for each reply, or none until the chunk is scored."""
    packed = orjson.loads(chunk.results or b"[]")
    return [each if isinstance(each, str) else Measure(*each) for each in packed]


def may_hold(conversation_id: str) -> Any:
    """A condition that every chunk with this conversation meets, and hardly any other."""
    return col(Chunk.conversations).contains(_mark(conversation_id))


def _mark(conversation_id: str) -> str:
    return f"{zlib.crc32(conversation_id.encode()):08x}"


def _with_short_prompt(reply: LoggedReply) -> LoggedReply:
    if reply.prompt and len(reply.prompt) > _PROMPT_CHARS:
        return reply._replace(prompt=reply.prompt[: _PROMPT_CHARS - 1] + "…")
    return reply


def _without_readings(measure: Measure) -> tuple[Any, ...]:
    return measure[:-1]
