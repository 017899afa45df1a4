"""The overview of all personas, and the page of one."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import trends
from voicedrift.replies.trends import Span, Totals
from voicedrift.schemas import Id
from voicedrift.web.charts import Point
from voicedrift.web.dashboard.rendering import counted, page
from voicedrift.web.dashboard.routing import PrivatePage

router = APIRouter(route_class=PrivatePage)

_ROWS = 25
#: Each period's name, and its number of steps with the hours in each.
_PERIODS = {
    "day": ("24 hours", 24, 1),
    "week": ("7 days", 28, 6),
    "month": ("30 days", 30, 24),
    "quarter": ("90 days", 90, 24),
}


@router.get("/")
def overview(
    request: Request, find: str = "", number: Annotated[int, Query(alias="page", ge=1)] = 1
) -> Response:
    """All personas. Those that need a look come first."""
    personas, active = persona_queries.summaries(), trends.by_persona(Span.latest(24))
    totals = {persona.name: active.get(persona.name, Totals()) for persona in personas}
    found = [persona for persona in personas if find.strip().casefold() in persona.name.casefold()]
    found.sort(key=lambda persona: (not persona.drifting_since, -totals[persona.name].alerts))
    pages = max(-(-len(found) // _ROWS), 1)
    number = min(number, pages)
    shown = found[(number - 1) * _ROWS : number * _ROWS]
    days = trends.over_time(Span.latest(14, 12), [persona.name for persona in shown])
    return page(
        request,
        "overview.html",
        personas=personas,
        shown=shown,
        totals=totals,
        overall=Totals.of(totals.values()),
        rates={name: [step.alert_rate for step in steps] for name, steps in days.items()},
        alerts=reply_queries.alerts(reply_queries.VerdictFilter(limit=3)).items,
        find=find,
        number=number,
        pages=pages,
    )


@router.get("/personas/{name}")
def persona(
    request: Request, name: Id, period: Literal["day", "week", "month", "quarter"] = "week"
) -> Response:
    detail, span = persona_queries.detail(name), Span.latest(*_PERIODS[period][1:])
    steps = trends.over_time(span, [name])[name]
    spelling = {1: "%H:%M", 6: "%a %H:%M", 24: "%d %b"}[span.step]
    labels = [datetime.fromtimestamp(start, UTC).strftime(spelling) for start in span.starts]
    labelled = list(zip(labels, steps, strict=True))
    return page(
        request,
        "persona.html",
        persona=detail,
        period=period,
        periods={key: title for key, (title, *_) in _PERIODS.items()},
        step={1: "hour", 6: "6 hours", 24: "day"}[span.step],
        steps=labelled,
        totals=Totals.of(steps),
        rates=[
            Point(at, step.alert_rate, f"{step.alerts:,} of {step.judged:,}")
            for at, step in labelled
        ],
        scores=[
            Point(at, step.mean_score, counted(step.judged, "reply", "replies"))
            for at, step in labelled
        ],
        episodes=reply_queries.episodes(reply_queries.EpisodeFilter(persona=name, limit=6)).items,
    )
