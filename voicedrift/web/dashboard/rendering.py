"""Templates, and how they spell times, links and numbers."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from voicedrift.errors import VoicedriftError
from voicedrift.operations.sessions import Session
from voicedrift.replies import review, trends
from voicedrift.voice import MINIMUM_REPLIES
from voicedrift.voice.calibration import bin_scores
from voicedrift.web import charts
from voicedrift.web.dashboard import cookies
from voicedrift.web.filters import excerpt, isolated, marked, percent


def render(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(values), status)


def page(
    request: Request, template: str, problem: VoicedriftError | None = None, /, **values: Any
) -> Response:
    """A signed-in page, with what the frame around it needs. A form that was refused comes back
    with its `problem`, so that what was typed is not lost."""
    session: Session = request.state.session
    frame = {
        "key": session.key,
        "token": cookies.form_token(session.token),
        "here": here(request),
        "trouble": trends.trouble(session.key.reach),
        "problem": str(problem or ""),
        "done": session.kept("done", request.query_params.get("done")),
    }
    return render(template, problem.status if problem else 200, **frame | values)


def refreshing(response: Response, going: bool) -> Response:
    """Have the browser load the page again soon, while its work is going on."""
    if going:
        response.headers["Refresh"] = "2"
    return response


def compile_templates() -> None:
    """Compile them all now, or each page's first visitor would wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def show_banner(text: str) -> None:
    """A line at the top of every page that this process serves."""
    _templates.globals["banner"] = text


def here(request: Request, **changed: object) -> str:
    query = {**request.query_params, "done": None, **changed}
    return link(quote(request.scope["path"]), **query)


def link(path: str, /, **query: object) -> str:
    """A page's URL. Ids go in the query: in a path, slashes and dots would not survive."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}{'&' if '?' in path else '?'}{urlencode(given)}" if given else path


def persona_link(name: str, part: str = "", /, **query: object) -> str:
    return link(f"/personas/{quote(name, safe='')}{part}", **query)


def replies_link(name: str, since: datetime, until: datetime | None = None, **query: str) -> str:
    """To the feed, whose filter goes by whole minutes."""
    end = until and f"{until + timedelta(seconds=59.999):%Y-%m-%dT%H:%M}"
    return link("/alerts", persona=name, since=f"{since:%Y-%m-%dT%H:%M}", until=end, **query)


def turn_link(name: str, conversation_id: str, reply_id: str) -> str:
    """To a reply where it stands in its conversation."""
    path = link("/conversation", persona=name, id=conversation_id, at=reply_id)
    return f"{path}#{anchor(reply_id)}"


def anchor(reply_id: str) -> str:
    return "r" + hashlib.blake2b(reply_id.encode(), digest_size=6).hexdigest()


def date_and_time(moment: datetime) -> str:
    year = "" if moment.year == datetime.now(UTC).year else f" {moment.year}"
    return f"{moment.day} {moment:%b}{year}, {moment:%H:%M} UTC"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def threshold_text(value: float) -> str:
    return f"{value:.2f}" if round(value, 2) == value else f"{value:g}"


def sentence(message: str) -> Markup:
    """One of our messages, whose commands stand in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    banner="",
    charts=charts,
    fewest_replies=MINIMUM_REPLIES,
    link=link,
    persona_link=persona_link,
    replies_link=replies_link,
    round_size=review.ROUND,
    turn_link=turn_link,
    trouble_counted=trends.TROUBLE_COUNTED,
)
_templates.filters.update(
    anchor=anchor,
    bin_scores=bin_scores,
    counted=counted,
    date_and_time=date_and_time,
    excerpt=excerpt,
    isolated=isolated,
    marked=marked,
    percent=percent,
    sentence=sentence,
    file_name=lambda path: PurePath(path).name or path,
    json=partial(json.dumps, ensure_ascii=False),
    number="{:,}".format,
    score=lambda score: "–" if score is None else f"{score:.2f}",
    threshold=threshold_text,
)
