"""A run as one HTML file, with no script and nothing to fetch."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from voicedrift.runs.findings import Findings, findings
from voicedrift.runs.slow_drift import slow_drift
from voicedrift.web import charts
from voicedrift.web.filters import excerpt, isolated, percent
from voicedrift.web.report import story

__all__ = ["page", "render"]

_STYLES = ("look.css", "report/report.css")


def render(run_id: str) -> str:
    return page(findings(run_id))


def page(found: Findings) -> str:
    thresholds = {persona.threshold for persona in found.personas}
    drift = slow_drift(found.id)
    shown = [talk for talk in drift.conversations if talk.examples]
    return _template().render(
        run=found,
        # The page gets forwarded, and the folders of its author's machine are nobody's business.
        source=PurePath(found.source).name or found.source,
        threshold=thresholds.pop() if len(thresholds) == 1 else None,
        drift=drift,
        shown=shown,
        anchors={(talk.persona, talk.id): f"conversation-{n}" for n, talk in enumerate(shown, 1)},
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, excerpt=excerpt, isolated=isolated, number="{:,}".format
    )
    style = "".join((files("voicedrift.web") / name).read_text("utf-8") for name in _STYLES)
    environment.globals.update(charts=charts, story=story, style=Markup(style))
    return environment.get_template("report.html")
