"""`voicedrift doctor`"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from voicedrift.broker.queues import ROLES
from voicedrift.cli.output import json_option, print_json, say
from voicedrift.errors import Unavailable, VoicedriftError

if TYPE_CHECKING:
    from voicedrift.operations.checks import Finding

Report = dict[str, list["Finding"]]

# What a check that only looks for problems says when it finds none.
_ALL_WELL = {
    "personas": "Every persona fits the settings.",
    "work": "No reply has been given up on, and nothing is overdue.",
    "webhooks": "No delivery has been given up on.",
}
_WHERE_TO_LOOK = {
    "broker": "VOICEDRIFT_BROKER_URL",
    "workers": "VOICEDRIFT_BROKER_URL and VOICEDRIFT_DATABASE_URL",
    "embedder": "the embedder's address",
    "llm": "OPENAI_BASE_URL",
}


@click.command()
@click.option(
    "--timeout",
    type=click.FloatRange(1, 3600),
    default=20,
    show_default=True,
    help="Seconds to wait for a check.",
)
@click.option(
    "--ping",
    type=click.Choice([*ROLES, "schedule"]),
    help="Only ask whether this machine's process in that role answers. For health checks.",
)
@json_option
def doctor(timeout: float, ping: str | None, as_json: bool) -> None:
    """Check the settings, database, broker, workers and providers, and name each fix."""
    if ping:
        name = _ping(ping, min(timeout, 5))
        print_json({"ok": True, "process": name}) if as_json else say(f"{name} answers.")
        return
    found = [(check, finding) for check, many in _examine(timeout).items() for finding in many]
    problems = sum(finding.status == "problem" for _, finding in found)
    if as_json:
        findings = [{"check": check, **asdict(finding)} for check, finding in found]
        print_json({"ok": not problems, "findings": findings})
    else:
        for check, finding in found:
            say(f"{finding.status:8} {check:9} {finding.message}")
        say(f"\nProblems found: {problems}." if problems else "\nNo problem found.")
    sys.exit(1 if problems else 0)


def _ping(role: str, seconds: float) -> str:
    from voicedrift.broker import depth
    from voicedrift.broker.app import create_app
    from voicedrift.settings import settings

    url = settings().broker_url
    if name := url and depth.local_process(create_app(url), role, seconds):
        return name
    raise Unavailable(f"No {role} process on this machine answers; run `voicedrift doctor`.")


def _examine(seconds: float) -> Report:
    from voicedrift.operations import checks
    from voicedrift.operations.checks import Finding
    from voicedrift.settings import settings, workspace

    try:
        defaults = f"threshold {workspace().threshold:.2f} and {workspace().action_on_alert}"
    except VoicedriftError as error:
        return {"settings": [Finding("problem", str(error))]}
    from voicedrift.workers import doctor as distributed

    mode = "Workers on Redis" if settings().broker_url else "Embedded workers"
    report = {"settings": [Finding("ok", f"{mode}; the defaults are {defaults}.")]}
    first = {"database": checks.check_database}
    if settings().broker_url:
        first["broker"] = distributed.check_broker
    first |= {"embedder": checks.check_embedder, "llm": checks.check_llm}
    report |= _side_by_side(first, seconds)
    working = {check for check, found in report.items() if found[0].status == "ok"}
    second = {"workers": distributed.check_workers} if "broker" in working else {}
    if "database" in working:
        second["personas"] = checks.check_personas
        second |= {"work": checks.check_work, "webhooks": checks.check_webhooks}
    return report | _side_by_side(second, seconds)


def _side_by_side(checks: dict[str, Callable[[], Iterator["Finding"]]], seconds: float) -> Report:
    from functools import partial

    from voicedrift.operations.checks import Finding, in_background

    deadline = time.monotonic() + seconds
    report: Report = {name: [] for name in checks}
    running = {
        name: in_background(partial(report[name].extend, check())) for name, check in checks.items()
    }
    for name, future in running.items():
        try:
            future.result(deadline - time.monotonic())
        except VoicedriftError as error:
            report[name].append(Finding("problem", str(error)))
        except TimeoutError:
            where = _WHERE_TO_LOOK.get(name, "VOICEDRIFT_DATABASE_URL")
            late = f"No answer within {seconds:g} s; check {where}, or raise --timeout."
            report[name].append(Finding("problem", late))
    return {name: [*found] or [Finding("ok", _ALL_WELL[name])] for name, found in report.items()}
