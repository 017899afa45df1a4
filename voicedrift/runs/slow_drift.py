"""The conversations of a finished run in which live traffic would have found an episode.

The scores are sorted on disk, so a log may have any size and any order.
"""

import heapq
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import or_

from voicedrift.runs import chunks
from voicedrift.runs.queries import Rescored, rescored, scratch
from voicedrift.voice import episodes

_SHOWN = 8
_POINTS = 120
_TABLE = """reply (
    persona TEXT, conversation TEXT, place INTEGER, turn INTEGER, said TEXT,
    voice_score REAL, score REAL, alert INTEGER, position TEXT,
    PRIMARY KEY (persona, conversation, place))"""
# As for live replies, the order is by turn if all have one, else by time. But turns that only ever
# rise may have been counted down the file, so they yield to times that say otherwise.
_SUSPECTS = """SELECT persona, conversation, count(voice_score), sum(alert),
        count(turn) = count(*)
            AND (max(turn_falls) OR count(said) < count(*) OR NOT max(time_falls)),
        count(said) = count(*)
    FROM (
        SELECT *, turn < lag(turn) OVER log AS turn_falls, said < lag(said) OVER log AS time_falls
        FROM reply WINDOW log AS (PARTITION BY persona, conversation ORDER BY place))
    GROUP BY persona, conversation HAVING count(*) > 1 AND max(voice_score) > ?"""
_IN_ORDER = """SELECT turn, voice_score, score, position FROM reply
    WHERE persona = :persona AND conversation = :id
    ORDER BY CASE WHEN :by_turn THEN turn END, CASE WHEN :by_time THEN said END, place"""


class _Suspect(NamedTuple):
    """A conversation with a score that could raise an alarm."""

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
    position: str


@dataclass
class Conversation:
    id: str
    judged: int
    alerts: int
    #: Each judged reply's turn and score. A long one keeps the highest score of each stretch.
    scores: list[tuple[int, float]] = field(default_factory=list)
    #: The reply `before` the first episode, that episode's `first`, and the `worst` of all.
    examples: dict[str, Rescored] = field(default_factory=dict)


class SlowDrift(NamedTuple):
    #: How many conversations have an episode.
    total: int
    #: Those with the most replies in episodes.
    conversations: list[Conversation]


def slow_drift(run_id: str) -> SlowDrift:
    with scratch(_TABLE) as db:
        db.executemany("INSERT INTO reply VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", _values(run_id))
        total = 0
        longest: list[tuple[int, int, _Suspect, int]] = []
        for suspect in map(_Suspect._make, db.execute(_SUSPECTS, [episodes.SUSPECT])):
            scores = (turn.voice_score for turn in _in_order(db, suspect))
            if found := episodes.conversation_episodes(scores):
                total += 1
                length = sum((each.end or suspect.judged) - each.start for each in found)
                push = heapq.heappush if len(longest) < _SHOWN else heapq.heappushpop
                push(longest, (length, suspect.alerts, suspect, found[0].start))
        shown = [(suspect, start) for *_, suspect, start in sorted(longest, reverse=True)]
        return SlowDrift(total, _describe(db, run_id, shown))


def _values(run_id: str) -> Iterator[tuple[object, ...]]:
    for place, row in enumerate(rescored(run_id)):
        reply, voice_score = row.reply, row.measure and row.measure.voice_score
        if reply.conversation_id:
            yield (
                reply.persona, reply.conversation_id, place, reply.turn, reply.timestamp,
                voice_score, row.score, row.alert and voice_score is not None, reply.position,
            )  # fmt: skip


def _in_order(db: sqlite3.Connection, suspect: _Suspect) -> Iterator[_Turn]:
    """A conversation's judged replies, in the order they were said."""
    replies = db.execute(_IN_ORDER, suspect._asdict())
    for number, (turn, voice_score, score, position) in enumerate(replies, 1):
        if voice_score is not None:
            yield _Turn(turn if suspect.by_turn else number, voice_score, score, position)


def _describe(
    db: sqlite3.Connection, run_id: str, shown: list[tuple[_Suspect, int]]
) -> list[Conversation]:
    """Each conversation's chart and examples, given the index at which its drift starts."""
    conversations = []
    wanted: dict[tuple[str | None, str], list[tuple[Conversation, str, int]]] = {}
    for suspect, start in shown:
        conversations.append(talk := Conversation(suspect.id, suspect.judged, suspect.alerts))
        examples: dict[str, _Turn] = {}
        for index, turn in enumerate(_in_order(db, suspect)):
            if index % (talk.judged // _POINTS + 1) == 0:
                talk.scores.append((turn.number, turn.score))
            talk.scores[-1] = talk.scores[-1][0], max(talk.scores[-1][1], turn.score)
            if index <= start:
                examples["first" if index == start else "before"] = turn
            if turn.score > examples.setdefault("worst", turn).score:
                examples["worst"] = turn
        for name, turn in examples.items():
            wanted.setdefault((talk.id, turn.position), []).append((talk, name, turn.number))
    if conversations:
        for row in rescored(run_id, or_(*(chunks.may_hold(talk.id) for talk in conversations))):
            for talk, name, number in wanted.get(
                (row.reply.conversation_id, row.reply.position), ()
            ):
                talk.examples[name] = row._replace(reply=row.reply._replace(turn=number))
    return conversations
