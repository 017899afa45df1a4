"""Templates, and how they spell times, links and commands."""

import hashlib
import re
import shlex
import time
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from voicedrift.replies import trends
from voicedrift.voice.calibration import bin_scores
from voicedrift.web import charts
from voicedrift.web.dashboard import sessions
from voicedrift.web.filters import marked, percent


def render(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(values), status)


def page(request: Request, template: str, **values: Any) -> Response:
    """A signed-in page, with what the frame around it needs."""
    token = sessions.form_token(request.cookies[sessions.COOKIE])
    return render(template, token=token, here=here(request), trouble=trends.trouble(), **values)


def compile_templates() -> None:
    """Compile them all now, or each page's first visitor would wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def show_banner(text: str) -> None:
    """A line at the top of every page that this process serves."""
    _templates.globals["banner"] = text


def here(request: Request) -> str:
    return link(quote(request.scope["path"]), **request.query_params)


def link(path: str, /, **query: object) -> str:
    """A page's URL. Ids go in the query: in a path, slashes and dots would not survive."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def persona_link(name: str, part: str = "", /, **query: object) -> str:
    return link(f"/personas/{quote(name, safe='')}{part}", **query)


def anchor(reply_id: str) -> str:
    return "r" + hashlib.blake2b(reply_id.encode(), digest_size=6).hexdigest()


def ago(moment: datetime) -> str:
    seconds = time.time() - moment.timestamp()
    if not -60 < seconds < 7 * 86400:
        return f"{moment.day} {moment:%b %Y}"
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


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
    link=link,
    persona_link=persona_link,
    trouble_counted=trends.TROUBLE_COUNTED,
)
_templates.filters.update(
    ago=ago,
    anchor=anchor,
    bin_scores=bin_scores,
    counted=counted,
    marked=marked,
    percent=percent,
    sentence=sentence,
    shell=shlex.quote,
    number="{:,}".format,
    score=lambda score: "–" if score is None else f"{score:.2f}",
    threshold=lambda value: f"{value:.2f}" if round(value, 2) == value else f"{value:g}",
)
