"""The feed of replies, and its filters."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response

from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries
from voicedrift.replies.queries import VerdictFilter
from voicedrift.replies.reason_kinds import KINDS
from voicedrift.schemas import Moment, parse
from voicedrift.web.api.access import Caller
from voicedrift.web.dashboard.rendering import here, page
from voicedrift.web.dashboard.routing import PrivatePage

router = APIRouter(route_class=PrivatePage)

_REPLIES = 25
_DATE_CHARS = len("2026-01-31")


@router.get("/alerts")
def feed(
    request: Request,
    key: Caller,
    persona: str = "",
    show: Literal["alerts", "warned", "recovered", "blocked", "shipped", "all"] = "alerts",
    reason: str = "",
    since: str = "",
    until: str = "",
    cursor: str = "",
    as_of: Moment | None = None,
) -> Response:
    """`as_of` leaves out what arrived since, so that a label leads back to the same replies."""
    chosen = {"persona": persona, "reason": reason, "since": since, "until": until}
    given = {name: value for name, value in (chosen | {"cursor": cursor}).items() if value}
    outcome = None if show in ("alerts", "all") else show
    wanted = parse(VerdictFilter, given | {"outcome": outcome, "limit": _REPLIES})
    if wanted.until and len(until) == _DATE_CHARS:
        wanted.until += timedelta(days=1)  # "To 31 January" takes in that day.
    shown_at = as_of or datetime.now(UTC)
    wanted.until = min(wanted.until or shown_at, shown_at)
    read = reply_queries.alerts if show == "alerts" else reply_queries.verdicts
    found = read(wanted, key.reach)
    return page(
        request,
        "feed.html",
        found=found,
        chosen=chosen,
        show=show,
        names=persona_queries.names(key.reach),
        reasons={name: kind.title for name, kind in KINDS.items()},
        here=here(request, as_of=shown_at.isoformat()),
        newest=(cursor or as_of) and here(request, cursor=None, as_of=None),
        older=found.next_cursor and here(request, cursor=found.next_cursor, as_of=None),
    )
