"""The conversations of a finished run in which live traffic would have found an episode.

The scores are sorted on disk, so a log may have any size and any order.
"""

import heapq
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from sqlalchemy import or_

from voicedrift.runs import chunks
from voicedrift.runs.queries import Rescored, rescored, scratch
from voicedrift.voice import episodes

#: How many conversations are listed, and how many of those get a chart and examples.
_LISTED, _SHOWN = 200, 20
_POINTS = 120
_TABLE = """reply (
    persona TEXT, conversation TEXT, place INTEGER, turn INTEGER, said TEXT,
    voice_score REAL, score REAL, alert INTEGER, position TEXT,
    PRIMARY KEY (persona, conversation, place))"""
# As for live replies, the order is by turn if all have one, else by time.
_GROUPS = """SELECT persona, conversation, count(voice_score), sum(alert),
        count(turn) = count(*), count(said) = count(*)
    FROM reply GROUP BY persona, conversation HAVING count(*) >= ? AND max(voice_score) > ?"""
_OWN = "FROM reply WHERE persona = :persona AND conversation = :id"
# Replies that share a time keep the log's order, which may be newest first.
_IN_ORDER = f"""SELECT turn, voice_score, score, alert, position {_OWN}
    ORDER BY CASE WHEN :by_turn THEN turn END, CASE WHEN :by_time THEN said END,
        CASE WHEN :by_time AND (SELECT said {_OWN} ORDER BY place LIMIT 1)
            > (SELECT said {_OWN} ORDER BY place DESC LIMIT 1) THEN -place ELSE place END"""


class _Group(NamedTuple):
    """One persona's replies in one conversation."""

    persona: str
    id: str
    judged: int
    alerts: int
    by_turn: bool
    by_time: bool


class _Turn(NamedTuple):
    number: int
    voice_score: float
    score: float
    alert: bool
    position: str


@dataclass
class Conversation:
    persona: str
    id: str
    judged: int
    alerts: int
    #: The turn at which its first episode starts.
    drifts_from: int
    #: Each judged reply's turn and score. A long one keeps the highest score of each stretch.
    scores: list[tuple[int, float]] = field(default_factory=list)
    #: The reply `before` the first episode, that episode's `first`, and the `worst` of all.
    examples: dict[str, Rescored] = field(default_factory=dict)


class SlowDrift(NamedTuple):
    #: How many conversations have an episode.
    total: int
    #: Those with the most replies in episodes. Only the first of them have scores and examples.
    conversations: list[Conversation]


def slow_drift(run_id: str) -> SlowDrift:
    with _sorted(run_id) as db:
        total = 0
        longest: list[tuple[int, int, int, _Group, int]] = []
        for group in map(_Group._make, db.execute(_GROUPS, [2, episodes.SUSPECT])):
            scores = (turn.voice_score for turn in _in_order(db, group))
            if found := episodes.conversation_episodes(scores):
                total += 1
                length = sum((each.end or group.judged) - each.start for each in found)
                push = heapq.heappush if len(longest) < _LISTED else heapq.heappushpop
                push(longest, (length, group.alerts, -total, group, found[0].start))
        listed = [(group, start) for *_, group, start in sorted(longest, reverse=True)]
        return SlowDrift(total, _describe(db, run_id, listed))


def alerts_by_turn(run_id: str) -> Iterator[tuple[int, bool]]:
    """Each judged reply's turn and whether it alerts, once its conversation is put in order."""
    with _sorted(run_id) as db:
        for group in map(_Group._make, db.execute(_GROUPS, [1, -1])):
            yield from ((turn.number, turn.alert) for turn in _in_order(db, group))


@contextmanager
def _sorted(run_id: str) -> Iterator[sqlite3.Connection]:
    with scratch(_TABLE) as db:
        db.executemany("INSERT INTO reply VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", _values(run_id))
        yield db


def _values(run_id: str) -> Iterator[tuple[object, ...]]:
    for place, row in enumerate(rescored(run_id)):
        reply, voice_score = row.reply, row.measure and row.measure.voice_score
        if reply.conversation_id:
            yield (
                reply.persona, reply.conversation_id, place, reply.turn, reply.timestamp,
                voice_score, row.score, row.alert and voice_score is not None, reply.position,
            )  # fmt: skip


def _in_order(db: sqlite3.Connection, group: _Group) -> Iterator[_Turn]:
    """A conversation's judged replies, in the order they were said."""
    for number, (turn, voice_score, *rest) in enumerate(db.execute(_IN_ORDER, group._asdict()), 1):
        if voice_score is not None:
            yield _Turn(turn if group.by_turn else number, voice_score, *rest)


def _describe(
    db: sqlite3.Connection, run_id: str, listed: list[tuple[_Group, int]]
) -> list[Conversation]:
    """The conversations, given the index at which each one's drift starts."""
    conversations = [
        Conversation(*group[:4], next(islice(_in_order(db, group), start, None)).number)
        for group, start in listed
    ]
    shown = conversations[:_SHOWN]
    wanted: dict[tuple[str | None, str], list[tuple[Conversation, str, int]]] = {}
    for talk, (group, start) in zip(shown, listed, strict=False):
        examples: dict[str, _Turn] = {}
        for index, turn in enumerate(_in_order(db, group)):
            if index % (talk.judged // _POINTS + 1) == 0:
                talk.scores.append((turn.number, turn.score))
            talk.scores[-1] = talk.scores[-1][0], max(talk.scores[-1][1], turn.score)
            if index <= start:
                examples["first" if index == start else "before"] = turn
            if turn.score > examples.setdefault("worst", turn).score:
                examples["worst"] = turn
        for name, turn in examples.items():
            wanted.setdefault((talk.id, turn.position), []).append((talk, name, turn.number))
    if shown:
        for row in rescored(run_id, or_(*(chunks.may_hold(talk.id) for talk in shown))):
            for talk, name, number in wanted.get(
                (row.reply.conversation_id, row.reply.position), ()
            ):
                talk.examples[name] = row._replace(reply=row.reply._replace(turn=number))
    return conversations
