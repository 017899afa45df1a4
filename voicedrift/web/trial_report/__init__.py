"""A trial as one HTML file, in the look of a run's report."""

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from voicedrift.trials.findings import ArmFindings, Findings
from voicedrift.web import charts
from voicedrift.web.filters import marked, percent

_STYLES = ("look.css", "report/report.css")


def page(found: Findings) -> str:
    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(percent=percent, marked=marked)
    style = "".join((files("voicedrift.web") / name).read_text("utf-8") for name in _STYLES)
    template = environment.get_template("trial.html")
    return template.render(trial=found, style=Markup(style), by_turn=_by_turn)


def _by_turn(arm: ArmFindings, trial: Findings) -> Markup:
    most = max(rate.alert_rate or 0 for each in trial.arms().values() for rate in each.turns)
    points = [
        charts.Point(str(number), rate.alert_rate, f"{rate.alerts} of {rate.judged}")
        for number, rate in enumerate(arm.turns, 1)
    ]
    return charts.rate_series(
        points, title="Share of conversations that alert, by turn", up_to=most
    )
