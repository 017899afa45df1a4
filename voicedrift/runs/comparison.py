"""What changes between two runs, or between a run and the live verdicts."""

import hashlib
import heapq
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlmodel import col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict, InvalidInput
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.runs import queries
from voicedrift.runs.queries import Rescored, in_batches, rescored, scratch

LIVE = "live"
_EXAMPLES = 10
_TABLE = "a (key BLOB, place INTEGER, score REAL, alert INTEGER, PRIMARY KEY (key, place))"
_TAKE = """DELETE FROM a WHERE key = :key AND place = (SELECT min(place) FROM a WHERE key = :key)
    RETURNING score, alert"""


class Side(BaseModel):
    """One side's figures, over the replies that both sides judged."""

    name: str = Field(description="A run's id, or `live`.")
    alerts: int = 0
    alert_rate: float = 0
    mean_score: float = 0
    unmatched: int = Field(0, description="A run's judged replies that the other side lacks.")


class Change(BaseModel):
    id: str
    text: str | None
    score_a: float
    score_b: float


class Comparison(BaseModel):
    a: Side
    b: Side
    compared: int = Field(0, description="Replies that both sides judged.")
    new_alerts: int = Field(0, description="In voice in A, alerts in B.")
    cleared_alerts: int = Field(0, description="Alerts in A, in voice in B.")
    new_examples: list[Change] = Field([], description="Those whose score moved most.")
    cleared_examples: list[Change] = []


class _Pair(NamedTuple):
    reply: LoggedReply
    score_a: float
    alert_a: bool
    score_b: float
    alert_b: bool


def compare(a: str, b: str) -> Comparison:
    """Compare two runs, either of which may be `live`. Replies match by id, conversation, text."""
    if a == b == LIVE:
        raise InvalidInput("Only one side can be `live`; make a run with `voicedrift rescore`.")
    if a == LIVE:
        pairs = _live_and_run(b)
    elif b == LIVE:
        pairs = (_Pair(pair.reply, *pair[3:], *pair[1:3]) for pair in _live_and_run(a))
    else:
        pairs = _two_runs(_judged(a), _judged(b))
    result = _summary(pairs, Comparison(a=Side(name=a), b=Side(name=b)))
    for side in (result.a, result.b):
        if side.name != LIVE:
            side.unmatched = queries.status(side.name).judged - result.compared
    return result


def _summary(pairs: Iterator[_Pair], result: Comparison) -> Comparison:
    count = alerts = 0
    total_a = total_b = 0.0
    # By whether the reply is an alert in B.
    flips = {True: 0, False: 0}
    largest: dict[bool, list[tuple[float, int, _Pair]]] = {True: [], False: []}
    for count, pair in enumerate(pairs, 1):
        total_a, total_b = total_a + pair.score_a, total_b + pair.score_b
        alerts += pair.alert_a
        if pair.alert_a != pair.alert_b:
            flips[pair.alert_b] += 1
            heap = largest[pair.alert_b]
            push = heapq.heappush if len(heap) < _EXAMPLES else heapq.heappushpop
            push(heap, (abs(pair.score_b - pair.score_a), -count, pair))
    if not count:
        raise Conflict(
            f"{result.a.name} and {result.b.name} have no judged reply in common; "
            "compare runs of the same log, or `live` with a run made with --stored."
        )
    result.compared, result.new_alerts, result.cleared_alerts = count, flips[True], flips[False]
    result.new_examples, result.cleared_examples = _changes(largest[True]), _changes(largest[False])
    result.a.alerts, result.b.alerts = alerts, alerts + flips[True] - flips[False]
    for side, total in ((result.a, total_a), (result.b, total_b)):
        side.alert_rate, side.mean_score = side.alerts / count, total / count
    return result


def _changes(heap: list[tuple[float, int, _Pair]]) -> list[Change]:
    return [
        Change(id=reply.id or reply.position, text=reply.text or None, score_a=a, score_b=b)
        for _, _, (reply, a, _, b, _) in sorted(heap, reverse=True)
    ]


def _judged(run_id: str) -> Iterator[Rescored]:
    return (row for row in rescored(run_id) if row.judged)


def _identity(row: Rescored) -> tuple[str | None, ...]:
    return row.reply.id, row.reply.conversation_id, row.reply.text


def _key(row: Rescored) -> bytes:
    return hashlib.blake2b(repr(_identity(row)).encode(), digest_size=12).digest()


def _two_runs(rows_a: Iterator[Rescored], rows_b: Iterator[Rescored]) -> Iterator[_Pair]:
    """Matched replies, read side by side while the runs agree: for one log, to the end."""
    for a, b in zip_longest(rows_a, rows_b):
        if a is None or b is None:
            return
        if _identity(a) != _identity(b):
            yield from _in_any_order(chain([a], rows_a), chain([b], rows_b))
            return
        yield _Pair(b.reply, a.score, a.alert, b.score, b.alert)


def _in_any_order(rows_a: Iterator[Rescored], rows_b: Iterator[Rescored]) -> Iterator[_Pair]:
    with scratch(_TABLE) as db:
        values = ((_key(a), place, a.score, a.alert) for place, a in enumerate(rows_a))
        db.executemany("INSERT INTO a VALUES (?, ?, ?, ?)", values)
        for b in rows_b:
            for score, alert in db.execute(_TAKE, {"key": _key(b)}).fetchall():
                yield _Pair(b.reply, score, bool(alert), b.score, b.alert)


def _live_and_run(run_id: str) -> Iterator[_Pair]:
    """Matched replies. The live side is the verdict on the draft, before any recovery."""
    with reading() as db:
        # A log may give any id, another customer's too.
        in_reach = queries.find(db, run_id).reach.covers(Reply.persona + "")
    for batch in in_batches(_judged(run_id)):
        query = select(Reply.id, Reply.draft, Reply.score, Reply.alerted_at).where(
            col(Reply.id).in_([row.reply.id for row in batch]), col(Reply.voice_score).is_not(None)
        )
        with reading() as db:
            live = {found[0]: found[1:] for found in db.exec(query.where(in_reach))}
        for row in batch:
            draft, score, alerted_at = live.get(row.reply.id or "", (None, None, None))
            if score is not None and draft in (None, row.reply.text):
                yield _Pair(row.reply, score, alerted_at is not None, row.score, row.alert)
