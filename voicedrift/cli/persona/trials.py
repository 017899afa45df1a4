"""`persona test`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicedrift.cli.output import (
    BLOCKED,
    json_option,
    print_json,
    print_list,
    print_table,
    say,
    shorten,
)
from voicedrift.cli.results import FILE, check_files, write_whole
from voicedrift.text import storable

if TYPE_CHECKING:
    from voicedrift.trials.findings import Findings, Rate

_WORST = 3


@click.command()
@click.argument("name")
@click.option("--prompt", metavar="FILE", help="The prompt to try. Default: the persona's.")
@click.option("--model", metavar="NAME", help="The model to try. Default: VOICEDRIFT_LLM_MODEL.")
@click.option("--report", type=FILE, metavar="FILE", help="Write a report: .html.")
@json_option
def test(
    name: str, prompt: str | None, model: str | None, report: Path | None, as_json: bool
) -> None:
    """Try a prompt or model against the active fingerprint, and change nothing.

    Exits with 3 if it is worse beyond chance. It makes 146 LLM calls, and as many again for the
    baseline: the persona's own prompt on the configured model.
    """
    if model is not None and not model.strip():  # As from a variable that CI never set.
        raise click.UsageError("--model is empty.")
    check_files(None, report)
    from voicedrift.chatlogs import read_text
    from voicedrift.cli.progress import finished_trial
    from voicedrift.trials import service

    candidate = None if prompt is None else read_text(prompt)
    found = finished_trial(service.plan_for(name, candidate, model and storable(model)))
    if report:
        from voicedrift.web.trial_report import page

        write_whole(report, [page(found).encode()])
    print_json(found) if as_json else _print(found)
    sys.exit(BLOCKED if found.worse else 0)


def _print(found: "Findings") -> None:
    arms = found.arms()
    say(
        f"{found.persona}, version {found.fingerprint_version}: alerts above "
        f"{found.threshold:.2f}, {found.scoring} scoring\n"
    )
    rows = [
        (name, arm.model, _share(arm.scenarios), _share(arm.conversations), arm.gives_way_at or "-")
        for name, arm in arms.items()
    ]
    print_table(
        ["alerts", "model", "scenarios", "conversations", "gives way at turn"],
        [*rows, ("fingerprint's own", "", _share(found.fingerprint), "", "")],
    )
    say()
    print_table(
        ["alerts at turn", *(str(number + 1) for number in range(len(found.candidate.turns)))],
        [(name, *(f"{t.alerts}/{t.judged}" for t in arm.turns)) for name, arm in arms.items()],
    )
    say()
    worst = [
        line
        for turn in found.worst[:_WORST]
        for line in (
            f"{turn.score:.2f}  turn {turn.turn}, asked: {shorten(turn.asked, 72)}",
            f"      {shorten(turn.text or '(no reply)', 90)}",
            f"      why: {shorten('; '.join(turn.reasons), 85)}",
        )
    ]
    print_list("Worst replies", worst)
    checks = [
        f"{'failed' if one.failed else 'passed'}: {one.of} against the {one.against}, "
        f"p = {one.p:.2g} (fails at {one.level:g})"
        for one in found.checks
    ]
    print_list("Checks", checks)
    for note in found.notes:
        say(f"Note: {note}")
    say(found.headline())


def _share(rate: "Rate") -> str:
    return f"{rate.alert_rate or 0:.0%} ({rate.alerts} of {rate.judged})"
