"""A finished run's worst conversations, however many it has and however they interleave."""

from dataclasses import dataclass, field

from sqlalchemy import or_

from voicedrift.runs import packing
from voicedrift.runs.queries import Rescored, rescored
from voicedrift.runs.scratch import scratch

_WORST = 8
_POINTS = 120
_TABLE = "talk (id TEXT PRIMARY KEY, judged INTEGER, alerts INTEGER, total REAL)"
_ADD = """INSERT INTO talk VALUES (?, 1, ?, ?) ON CONFLICT (id) DO UPDATE
    SET judged = judged + 1, alerts = alerts + excluded.alerts, total = total + excluded.total"""
# Alerts weighed by their share, so that mere length does not win.
_RANK = """SELECT id, judged, alerts FROM talk WHERE judged > 1 AND alerts > 0
    ORDER BY 1.0 * alerts * alerts / judged DESC, total DESC, id LIMIT ?"""


@dataclass
class Conversation:
    id: str
    judged: int
    alerts: int
    #: Each judged reply's number and score. A long one keeps the highest score of each stretch.
    scores: list[tuple[int, float]] = field(default_factory=list)
    #: The last reply in voice before the first alert.
    before: Rescored | None = None
    first_alert: Rescored | None = None
    worst: Rescored | None = None
    _seen: int = 0

    def add(self, row: Rescored) -> None:
        if self._seen % (self.judged // _POINTS + 1) == 0:
            self.scores.append((row.reply.turn or self._seen + 1, row.score))
        self.scores[-1] = self.scores[-1][0], max(self.scores[-1][1], row.score)
        self._seen += 1
        if row.alert:
            self.first_alert = self.first_alert or row
            self.worst = row if not self.worst or row.score > self.worst.score else self.worst
        elif not self.first_alert:
            self.before = row


def worst_conversations(run_id: str) -> list[Conversation]:
    with scratch(_TABLE) as db:
        rows = (row for row in rescored(run_id) if row.reply.conversation_id and row.judged)
        db.executemany(_ADD, ((row.reply.conversation_id, row.alert, row.score) for row in rows))
        worst = {found[0]: Conversation(*found) for found in db.execute(_RANK, [_WORST])}
    if worst:
        for row in rescored(run_id, or_(*map(packing.may_hold, worst))):
            if row.reply.conversation_id in worst and row.judged:
                worst[row.reply.conversation_id].add(row)
    return list(worst.values())
