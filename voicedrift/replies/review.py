"""Which replies a person should label next, and what their labels say of the alerts."""

import random
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlmodel import col, func, select

from voicedrift.models import Reply
from voicedrift.models.database import reading

ROUND = 20
#: A round is drawn from this many of the latest alerts, and of the latest replies.
_LATEST = 1_000


class Labels(NamedTuple):
    """How many replies of each kind are labelled, by what the verdict was at the time."""

    caught: int
    false_alarms: int
    missed: int
    rightly_passed: int

    @classmethod
    def of(cls, counts: Iterable[tuple[bool, bool | None, int]]) -> "Labels":
        """From whether some replies alerted, their label, and their number."""
        sums = Counter[tuple[bool, bool | None]]()
        for alerted, label, count in counts:
            sums[alerted, label] += count
        return cls(sums[True, False], sums[True, True], sums[False, False], sums[False, True])


def labels(persona: str) -> Labels:
    alerted = col(Reply.alerted_at).is_not(None)
    query = select(alerted, Reply.label, func.count()).group_by(alerted, col(Reply.label))
    query = query.where(Reply.persona == persona, col(Reply.label).is_not(None))
    with reading() as db:
        return Labels.of(db.exec(query))


def draw(persona: str) -> list[str]:
    """The ids of a round, shuffled: alerts, and as many replies that passed, each drawn at random.
    Where one kind runs short, the other fills up."""
    alerts = [row.id for row in _unlabelled(persona, col(Reply.alerted_at))]
    latest = _unlabelled(persona, col(Reply.created_at))
    passed = [row.id for row in latest if row.outcome == "shipped"]
    chosen = alerts[: max(ROUND // 2, ROUND - len(passed))]
    chosen += passed[: ROUND - len(chosen)]
    return random.sample(chosen, len(chosen))


def _unlabelled(persona: str, moment: Any) -> list[Any]:
    """In random order. A text that the bot repeats comes once, and not after it has a label."""
    has_text = col(Reply.draft).is_not(None).label("has_text")
    columns: list[Any] = [Reply.id, Reply.digest, Reply.label, Reply.outcome, Reply.voice_score]
    query = select(*columns).add_columns(has_text).order_by(moment.desc())
    query = query.where(Reply.persona == persona, moment.is_not(None))
    with reading() as db:
        rows = db.exec(query.limit(_LATEST)).all()
    known = {row.digest for row in rows if row.label is not None}
    usable = (row for row in rows if row.has_text and row.voice_score is not None)
    different = list({row.digest: row for row in usable if row.digest not in known}.values())
    return random.sample(different, len(different))
