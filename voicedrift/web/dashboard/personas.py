"""The overview of all personas, and the trends and episodes of one."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from voicedrift.errors import UnknownPersona
from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import states, trends
from voicedrift.replies.queries import EpisodeFilter, EpisodeType, VerdictFilter
from voicedrift.replies.trends import Span, Totals
from voicedrift.schemas import Id
from voicedrift.web.api.access import Caller
from voicedrift.web.charts import Point
from voicedrift.web.dashboard.rendering import counted, page, refreshing, replies_link
from voicedrift.web.dashboard.routing import PrivatePage, go_to
from voicedrift.web.filters import percent

router = APIRouter(route_class=PrivatePage)

_ROWS = 25
_EPISODES = 4
#: Each period's name, and its number of steps with the hours in each.
_PERIODS = {
    "day": ("24 hours", 24, 1),
    "week": ("7 days", 28, 6),
    "month": ("30 days", 30, 24),
    "quarter": ("90 days", 90, 24),
}


class Step(NamedTuple):
    """A column of the charts, with the links to its replies."""

    label: str
    totals: Totals
    alerts: str
    replies: str


@router.get("/")
def overview(
    request: Request,
    key: Caller,
    find: str = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    """All personas. Those that need a look come first."""
    personas = persona_queries.summaries(key.reach)
    now = states.of(personas)
    found = [persona for persona in personas if find.strip().casefold() in persona.name.casefold()]
    found.sort(key=lambda persona: now[persona.name].rank)
    pages = max(-(-len(found) // _ROWS), 1)
    number = min(number, pages)
    shown = found[(number - 1) * _ROWS : number * _ROWS]
    days = trends.over_time(Span.latest(14, 12), [persona.name for persona in shown])
    return page(
        request,
        "overview.html",
        personas=personas,
        shown=shown,
        states=now,
        overall=Totals.of([state.day for state in now.values()]),
        rates={name: [step.alert_rate for step in steps] for name, steps in days.items()},
        alerts=reply_queries.alerts(VerdictFilter(limit=3), key.reach).items,
        find=find,
        number=number,
        pages=pages,
    )


@router.get("/personas")
@router.get("/personas/")
def all_personas(_: Caller) -> Response:
    return go_to("/")


@router.get("/personas/{name}")
def persona(
    request: Request, name: Id, period: Literal["day", "week", "month", "quarter"] = "week"
) -> Response:
    try:
        detail = persona_queries.detail(name)
    except UnknownPersona:
        if not reply_queries.verdicts(VerdictFilter(persona=name, limit=1)).items:
            raise UnknownPersona(
                f"No persona is named {name!r}; it may have been removed."
            ) from None
        return page(request, "removed.html", name=name)
    span = Span.latest(*_PERIODS[period][1:])
    steps = _steps(name, span)
    types: tuple[EpisodeType, ...] = "persona.drifted", "conversation.drifted"
    response = page(
        request,
        "persona.html",
        persona=detail,
        state=states.of([detail])[name],
        period=period,
        periods={key: title for key, (title, *_) in _PERIODS.items()},
        step={1: "hour", 6: "6 hours", 24: "day"}[span.step],
        steps=steps,
        totals=Totals.of([step.totals for step in steps]),
        rates=[_rate(step) for step in steps],
        scores=[_score(step) for step in steps],
        episodes={
            type: reply_queries.episodes(EpisodeFilter(persona=name, type=type, limit=_EPISODES))
            for type in types
        },
        counts=reply_queries.count_episodes(name),
    )
    return refreshing(response, bool(detail.last_build and detail.last_build.state == "building"))


def _steps(name: str, span: Span) -> list[Step]:
    steps = []
    for start, totals in zip(span.starts, trends.over_time(span, [name])[name], strict=True):
        since = datetime.fromtimestamp(start, UTC)
        label = f"{since.day} {since:%b}" + (f", {since:%H:%M}" if span.step < 24 else "")
        within = name, since, since + timedelta(hours=span.step)
        steps.append(Step(label, totals, replies_link(*within), replies_link(*within, show="all")))
    return steps


def _rate(step: Step) -> Point:
    own = step.totals
    note = f"{percent(own.alert_rate)}, {own.alerts:,} of {own.judged:,}"
    return Point(step.label, own.alert_rate, note, step.alerts if own.alerts else step.replies)


def _score(step: Step) -> Point:
    own = step.totals
    note = f"{own.mean_score or 0:.2f} over {counted(own.judged, 'reply', 'replies')}"
    return Point(step.label, own.mean_score, note, step.replies)


@router.get("/personas/{name}/episodes")
def episodes(
    request: Request, name: Id, type: EpisodeType | None = None, cursor: str | None = None
) -> Response:
    found = reply_queries.episodes(EpisodeFilter(persona=name, type=type, cursor=cursor))
    return page(request, "episodes.html", name=name, type=type, cursor=cursor, found=found)
