"""Prometheus metrics. Read from the database, so they are right however many processes work."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlmodel import Session, col, func, select

from voicedrift.models import Delivery, Endpoint, Persona, ProviderUse, Reply, Tally
from voicedrift.models.database import reading

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Quantiles come from a bounded number of recent rows, so a scrape never grows with the table.
_RECENT_SECONDS = 300
_RECENT_REPLIES = 5000
_QUANTILES = (0.5, 0.9, 0.99)
_TALLIED = {
    "replies": ("replies", "Replies with a verdict."),
    "judged": ("judged_replies", "Replies with enough text to judge."),
    "alerts": ("alerts", "Drafts that scored over the threshold."),
    "blocked": ("blocked_replies", "Replies that were withheld."),
    "recoveries": ("recoveries", "Recoveries tried."),
    "recovered": ("recovered_replies", "Recoveries that ended under the threshold."),
    "score_sum": ("score_points", "The sum of the drafts' scores."),
}


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def exposition(queues: Mapping[str, int] | None, unscored: Mapping[tuple[str, str], int]) -> bytes:
    """`queues` holds each queue's length, or is None when the broker is down.

    `unscored` is this server's own count, since a gap may come from the database being down.
    """
    with reading() as db:
        families = [*_totals(db), *_recent(db), *_backlog(db), *_surroundings(db)]
    gaps = [(*labels, count) for labels, count in unscored.items()]
    meaning = "Replies through this server's gateway that got no verdict."
    families += [
        _family(CounterMetricFamily, "unscored_replies", meaning, gaps, ["persona", "cause"]),
        _gauge("broker_up", "Whether the broker answered.", [(queues is not None,)]),
        _gauge("queue_depth", "Messages no worker has taken.", (queues or {}).items(), "queue"),
    ]
    return generate_latest(_Collected(families))


def _family(kind: Any, name: str, meaning: str, rows: Iterable[Any], labels: Sequence[str]) -> Any:
    """A row is its labels' values, then the number."""
    family = kind(f"voicedrift_{name}", meaning, labels=labels)
    for *values, number in rows:
        family.add_metric([str(value) for value in values], float(number))
    return family


def _gauge(name: str, meaning: str, rows: Iterable[Any], *labels: str) -> Any:
    return _family(GaugeMetricFamily, name, meaning, rows, labels)


def _totals(db: Session) -> Iterator[Metric]:
    sums = (func.sum(getattr(Tally, column)).label(column) for column in _TALLIED)
    found = db.connection().execute(select(Tally.persona).add_columns(*sums).group_by("persona"))
    totals = found.mappings().all()
    for column, (name, meaning) in _TALLIED.items():
        rows = [(total["persona"], total[column]) for total in totals]
        yield _family(CounterMetricFamily, name, meaning, rows, ["persona"])


def _recent(db: Session) -> Iterator[Metric]:
    latency = col(Reply.created_at) - Reply.said_at
    query = select(Reply.persona, Reply.score, Reply.voice_score, latency).where(
        Reply.created_at >= time.time() - _RECENT_SECONDS, Reply.state == "done"
    )
    found = db.exec(query.order_by(col(Reply.created_at).desc()).limit(_RECENT_REPLIES)).all()
    scores = defaultdict(list)
    for persona, score, voice_score, _ in found:
        if score is not None and voice_score is not None:
            scores[persona].append(score)
    by_persona = [({"persona": persona}, values) for persona, values in scores.items()]
    yield _summary("recent_score", "Recent judged drafts' scores.", by_persona)
    # A reply that came with an older timestamp of its own says nothing about our speed.
    waits = [seconds for *_, seconds in found if 0 <= seconds <= _RECENT_SECONDS]
    meaning = "From a recent reply's sending to its storing."
    yield _summary("recent_latency_seconds", meaning, [({}, waits)])


def _summary(name: str, meaning: str, series: list[tuple[dict[str, str], list[float]]]) -> Metric:
    """Quantiles alone: over a sliding window, a sum and a count would not be counters."""
    family = Metric(f"voicedrift_{name}", meaning, "summary")
    for labels, values in series:
        ordered = sorted(values)
        for share in _QUANTILES if ordered else ():
            value = ordered[int(share * len(ordered))]
            family.add_sample(family.name, labels | {"quantile": str(share)}, value)
    return family


def _backlog(db: Session) -> Iterator[Metric]:
    # `+ 0`, or the minimum is sought along the index of all replies, not among the few waiting.
    waiting = select(func.count(), func.min(col(Reply.created_at) + 0))
    count, oldest = db.exec(waiting.where(col(Reply.due_at).is_not(None))).one()
    failed = select(func.count()).where(col(Reply.error).is_not(None), Reply.state == "failed")
    age = max(time.time() - oldest, 0) if count else 0
    yield _gauge("waiting_replies", "Stored replies with no verdict yet.", [(count,)])
    yield _gauge("oldest_waiting_seconds", "How long the oldest of them has waited.", [(age,)])
    yield _gauge("failed_replies", "Replies that were given up on.", [(db.exec(failed).one(),)])


def _surroundings(db: Session) -> Iterator[Metric]:
    drifting = db.exec(select(Persona.name, col(Persona.drifting_since).is_not(None)))
    yield _gauge("persona_drifting", "Whether its traffic has drifted.", drifting, "persona")
    errors = {"embedder": 0, "llm": 0} | {
        use.provider: use.errors for use in db.exec(select(ProviderUse))
    }
    meaning = "Calls to a provider that failed."
    yield _family(CounterMetricFamily, "provider_errors", meaning, errors.items(), ["provider"])
    count = select(func.count()).select_from(Delivery)
    undelivered = [
        (endpoint, state, db.exec(count.filter_by(endpoint_id=endpoint, state=state)).one())
        for endpoint in db.exec(select(Endpoint.id)).all()
        for state in ("pending", "dead")
    ]
    meaning = "Webhook deliveries that have not arrived."
    yield _gauge("undelivered_webhooks", meaning, undelivered, "endpoint", "state")
