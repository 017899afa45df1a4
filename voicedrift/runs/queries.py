"""Reading runs: their status, and a finished run's replies as a stream or a file."""

import csv
import io
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel, Field
from sqlmodel import Session, case, col, func, select
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict, DatabaseUnavailable, NotFound, Unavailable
from voicedrift.models import Chunk, Run
from voicedrift.models.database import reading
from voicedrift.models.pagination import Page, Paging, page
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.measurement import Measure
from voicedrift.runs import chunks
from voicedrift.schemas import Verdict

OUTAGE_SECONDS = 60

#: Repeats a step while the database is away. A run takes minutes, so a restart should not end it.
outlast_outage = retry(
    retry=retry_if_exception_type(DatabaseUnavailable),
    stop=stop_after_delay(OUTAGE_SECONDS),
    wait=wait_fixed(0.5),
    reraise=True,
)

_VERDICT_FIELDS = tuple(Verdict.model_fields)
_METADATA = ("position", "turn", "timestamp", "model", "label")
_REFUSED = {"score": None, "distance": None, "judged": False, "alert": None, "reasons": ()}

_CSV_COLUMNS = (
    "id", "conversation_id", "persona", "score", "alert", "reasons", "text", "judged", "threshold",
    "distance", "fingerprint_version", "position", "turn", "timestamp", "model", "label", "error",
)  # fmt: skip
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


class RunStatus(BaseModel):
    id: str
    state: str = Field(description="`reading`, `scoring`, `finished` or `failed`.")
    error: str | None
    source: str
    format: str
    created_at: datetime
    finished_at: datetime | None
    replies: int = Field(description="Read so far.")
    done: int
    judged: int
    alerts: int
    alert_rate: float = Field(description="Alerts among the judged replies.")
    failed: int = Field(description="Replies that the embedder refused.")
    broken: int = Field(description="Records that could not be read or routed.")
    problems: list[dict[str, str]] = Field(description="The first thousand broken records.")
    skipped: dict[str, int]
    notes: list[str]


def status(run_id: str, reach: Reach = EVERY_PERSONA) -> RunStatus:
    """Ask this before anything else of a run: one that is out of reach counts as unknown."""
    with reading() as db:
        return status_of(db, find(db, run_id, reach))


def recent(limit: int) -> list[RunStatus]:
    with reading() as db:
        found = db.exec(select(Run).order_by(col(Run.created_at).desc()).limit(limit)).all()
        return [status_of(db, run) for run in found]


def listed(paging: Paging, reach: Reach = EVERY_PERSONA) -> Page[RunStatus]:
    query = select(Run)
    with reading() as db:
        if reach.limited:
            within = filter(reach.includes, db.scalars(select(col(Run.reach)).distinct()))
            query = query.where(col(Run.reach).in_(list(within)))
        return page(db, query, (Run.created_at, Run.id), paging, partial(status_of, db))


def status_of(db: Session, run: Run) -> RunStatus:
    sums: dict[str, Any] = {
        "replies": Chunk.replies,
        "done": case((col(Chunk.results).is_not(None), Chunk.replies), else_=0),
        "judged": Chunk.judged,
        "alerts": Chunk.alerts,
        "failed": Chunk.failed,
    }
    query = select(*(func.coalesce(func.sum(column), 0) for column in sums.values()))
    counts = dict(zip(sums, db.exec(query.where(Chunk.run_id == run.id)).one(), strict=True))
    rate = counts["alerts"] / max(counts["judged"], 1)
    return RunStatus(**run.model_dump(), **counts, alert_rate=rate)


def find(db: Session, run_id: str, reach: Reach = EVERY_PERSONA, *, lock: bool = False) -> Run:
    run = db.get(Run, run_id, with_for_update=lock or None)
    if run is None or not reach.includes(run.reach):
        raise NotFound(f"There is no run {run_id!r}; see `voicedrift runs list`.")
    return run


class Rescored(NamedTuple):
    """A reply of a run, with its result."""

    reply: LoggedReply
    snapshot: Snapshot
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
        """The fields of a `Verdict` that rescoring has: all but those of an action."""
        reply = self.reply._asdict()
        known = {
            **reply,
            **(self.measure._asdict() if self.measure else _REFUSED),
            "id": reply["id"] or reply["position"],
            "text": reply["text"] or None,
            "fingerprint_version": self.snapshot.version,
            "threshold": self.snapshot.threshold,
            "metadata": {name: reply[name] for name in _METADATA if reply[name] is not None},
        }
        verdict = {name: known[name] for name in _VERDICT_FIELDS if name in known}
        return verdict | {"error": self.error} if self.error else verdict


def rescored(run_id: str, *conditions: Any) -> Iterator[Rescored]:
    """A finished run's replies in the log's order, from the chunks that meet the conditions.

    Raises at once if the run is not finished.
    """
    finished(run_id)
    with reading() as db:
        own = select(Chunk.id).where(Chunk.run_id == run_id, *conditions)
        chunk_ids = db.exec(own.order_by(col(Chunk.number))).all()
    return chain.from_iterable(map(of_chunk, chunk_ids))


def finished(run_id: str) -> RunStatus:
    """Raises if it is not."""
    run = status(run_id)
    if run.state != "finished":
        why = f"it failed. {run.error}" if run.error else f"it is still {run.state}."
        raise Conflict(f"Run {run_id} has no results, since {why}")
    return run


@outlast_outage
def scored_chunks(run_id: str) -> list[tuple[str, str]]:
    """The id and digest of each chunk, up to the first that is not scored."""
    own = select(Chunk.id, Chunk.digest, col(Chunk.results).is_not(None))
    with reading() as db:
        found = db.exec(own.where(Chunk.run_id == run_id).order_by(col(Chunk.number))).all()
    return [(key, digest) for key, digest, _ in takewhile(lambda row: row[2], found)]


def in_batches(rows: Iterator[Rescored]) -> Iterator[list[Rescored]]:
    return iter(lambda: list(islice(rows, 250)), [])


@outlast_outage
def of_chunk(chunk_id: str) -> list[Rescored]:
    with reading() as db:
        chunk = db.get(Chunk, chunk_id, execution_options={"binary": True})
    if chunk is None or chunk.results is None:
        raise Conflict("The run was purged or resumed while its results were being read.")
    snapshots = chunks.snapshots_of(chunk)
    return [
        Rescored(reply, snapshots[str(reply.persona)], None, result)
        if isinstance(result, str)
        else Rescored(reply, snapshots[str(reply.persona)], result, None)
        for reply, result in zip(chunks.replies_of(chunk), chunks.results_of(chunk), strict=True)
    ]


def as_jsonl(run_id: str) -> Iterator[bytes]:
    """A run's verdicts as JSON Lines. Raises at once if the run is not finished."""
    return (
        b"".join(orjson.dumps(row.as_verdict(), option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        for rows in in_batches(rescored(run_id))
    )


def as_csv(run_id: str) -> Iterator[bytes]:
    """A run's verdicts as CSV. Raises at once if the run is not finished."""
    return _csv(rescored(run_id))


def _csv(rows: Iterator[Rescored]) -> Iterator[bytes]:
    # The byte order mark is how Excel knows UTF-8.
    yield f"{','.join(_CSV_COLUMNS)}\r\n".encode("utf-8-sig")
    for batch in in_batches(rows):
        lines = io.StringIO()
        csv.writer(lines, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cells, batch))
        yield lines.getvalue().encode()


def _cells(row: Rescored) -> list[Any]:
    verdict = row.as_verdict()
    verdict |= verdict["metadata"] | {"reasons": "; ".join(verdict["reasons"])}
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    return [
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
        for cell in map(verdict.get, _CSV_COLUMNS)
    ]


@contextmanager
def scratch(table: str) -> Iterator[sqlite3.Connection]:
    """A table on disk, for grouping and joining a run of any size. Put no reply's text in it.

    SQLite deletes it however the process ends.
    """
    try:
        with closing(sqlite3.connect("")) as connection:
            connection.execute(f"CREATE TABLE {table} WITHOUT ROWID")
            yield connection
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"A temporary file cannot be written ({error}); make room or set TMPDIR."
        ) from None
