"""Traffic in figures. Rates come from the hourly tallies, so their cost does not grow with it."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Integer, func, literal, select

from voicedrift.models import Reply, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import reading
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas.contracts import Snapshot

#: How many of a persona's latest verdicts a threshold is previewed on.
PREVIEW_VERDICTS = 5_000
#: Where counting the replies in trouble stops.
TROUBLE_COUNTED = 1_000

_reply, _tally = table_of(Reply), table_of(Tally)


class Totals(NamedTuple):
    """About drafts: a reply that was recovered still counts as an alert."""

    replies: int = 0
    judged: int = 0
    alerts: int = 0
    blocked: int = 0
    recoveries: int = 0
    recovered: int = 0
    score_sum: float = 0

    @classmethod
    def of(cls, parts: Collection["Totals"]) -> "Totals":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def alert_rate(self) -> float | None:
        return self.alerts / self.judged if self.judged else None

    @property
    def mean_score(self) -> float | None:
        return self.score_sum / self.judged if self.judged else None

    @property
    def recovery_rate(self) -> float | None:
        return self.recovered / self.recoveries if self.recoveries else None


_SUMS = [func.sum(_tally.c[name]) for name in Totals._fields]


class Span(NamedTuple):
    """Equal steps of whole hours, the last of which holds this moment."""

    first_hour: int
    step: int
    steps: int

    @classmethod
    def latest(cls, steps: int, hours_each: int = 1) -> "Span":
        now = int(time.time() // 3600) // hours_each
        return cls((now - steps + 1) * hours_each, hours_each, steps)

    @property
    def starts(self) -> list[int]:
        """In seconds since 1970."""
        return [(self.first_hour + place * self.step) * 3600 for place in range(self.steps)]

    def holds(self) -> Any:
        return _tally.c.hour.between(self.first_hour, self.first_hour + self.step * self.steps - 1)


def by_persona(span: Span, reach: Reach = EVERY_PERSONA) -> dict[str, Totals]:
    """For those with traffic."""
    query = select(_tally.c.persona, *_SUMS).group_by(_tally.c.persona)
    query = query.where(span.holds(), reach.covers(_tally.c.persona))
    with reading() as db:
        return {name: Totals(*sums) for name, *sums in db.connection().execute(query)}


def over_time(span: Span, personas: Collection[str]) -> dict[str, list[Totals]]:
    """Each persona's totals at each step."""
    place = ((_tally.c.hour - span.first_hour) // literal(span.step, Integer)).label("place")
    query = select(_tally.c.persona, place, *_SUMS).group_by(_tally.c.persona, "place")
    query = query.where(_tally.c.persona.in_(personas), span.holds())
    series = {name: [Totals()] * span.steps for name in personas}
    with reading() as db:
        for name, step, *sums in db.connection().execute(query):
            series[name][step] = Totals(*sums)
    return series


class Trouble(NamedTuple):
    failed: int
    retrying: int


def trouble(reach: Reach = EVERY_PERSONA) -> Trouble:
    """How many replies have an error in place of a verdict."""
    query = select(_reply.c.state).where(_reply.c.error.is_not(None))
    query = query.where(reach.covers(_reply.c.persona + ""))  # Not by the index of personas.
    query = query.order_by(_reply.c.created_at.desc()).limit(TROUBLE_COUNTED)
    with reading() as db:
        states = list(db.connection().execute(query).scalars())
    return Trouble(states.count("failed"), states.count("pending"))


class Sampled(NamedTuple):
    id: str
    score: float
    label: bool | None
    version: int


class Effect(NamedTuple):
    """What a threshold would have done."""

    alerts: int
    #: Alerts on replies labelled off voice, and on those labelled in voice.
    caught: int
    false_alarms: int


def latest_scores(snapshot: Snapshot, *, labelled: bool = False) -> list[Sampled]:
    """The judged among the latest drafts, or the latest labelled ones however old, newest first,
    under the contract's present scoring."""
    score = _reply.c.voice_score if snapshot.scoring == "voice" else _reply.c.distance
    query = select(
        _reply.c.voice_score, _reply.c.id, score, _reply.c.label, _reply.c.fingerprint_version
    )
    query = query.where(_reply.c.persona == snapshot.persona).order_by(_reply.c.created_at.desc())
    if labelled:
        query = query.where(_reply.c.label.is_not(None))
    with reading() as db:
        found = db.connection().execute(query.limit(PREVIEW_VERDICTS)).all()
    return [
        Sampled(reply_id, min(max(value, 0), 1), label, version)
        for judged, reply_id, value, label, version in found
        if judged is not None
    ]


def effect(sample: Collection[Sampled], threshold: float) -> Effect:
    labels = [reply.label for reply in sample if reply.score > threshold]
    return Effect(len(labels), labels.count(False), labels.count(True))


def drafts(reply_ids: Collection[str]) -> dict[str, str]:
    """Those whose text is stored."""
    query = select(_reply.c.id, _reply.c.draft).where(_reply.c.id.in_(reply_ids))
    with reading() as db:
        return {reply_id: text for reply_id, text in db.connection().execute(query) if text}
