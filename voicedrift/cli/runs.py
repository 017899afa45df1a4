"""`voicedrift runs`"""

from pathlib import Path

import click

from voicedrift.cli.output import json_option, print_json, print_table, say, shorten
from voicedrift.cli.results import (
    check_files,
    file_options,
    print_findings,
    print_left_out,
    replies,
    write_files,
)

_EXAMPLES = 3


@click.group()
def runs() -> None:
    """Look at and compare rescoring runs."""


@runs.command("list")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, show_default=True)
@json_option
def list_runs(limit: int, as_json: bool) -> None:
    """The latest runs, newest first."""
    from voicedrift.runs.queries import recent

    found = recent(limit)
    if as_json:
        return print_json(found)
    if not found:
        return say("No runs yet; start one with `voicedrift rescore LOG --persona NAME`.")
    rows = (
        (run.id, f"{run.created_at:%Y-%m-%d %H:%M}", run.state, run.source, f"{run.replies:,}",
         f"{run.alerts:,}", f"{run.alert_rate:.1%}" if run.judged else None)
        for run in found
    )  # fmt: skip
    return print_table(
        ["run", "started (UTC)", "state", "source", "replies", "alerts", "rate"], rows
    )


@runs.command()
@click.argument("run_id", metavar="RUN")
@file_options
@json_option
def show(run_id: str, out: Path | None, report: Path | None, as_json: bool) -> None:
    """A run's summary, and its verdicts or report as a file."""
    check_files(out, report)
    from voicedrift.runs.findings import findings
    from voicedrift.runs.queries import status

    run = status(run_id)
    if run.state == "finished" or out or report:
        found = findings(run_id)
        write_files(found, out, report)
        return print_json(found) if as_json else print_findings(found)
    if as_json:
        return print_json(run)
    say(
        f"Run {run.id} of {run.source}: {run.state}, {run.done:,} of {replies(run.replies)} scored."
    )
    if run.error:
        say(run.error)
    return print_left_out(run)


@runs.command()
@click.argument("a")
@click.argument("b")
@json_option
def compare(a: str, b: str, as_json: bool) -> None:
    """What changes from A to B. Each is a run, or `live` for the stored verdicts."""
    from voicedrift.runs import comparison

    result = comparison.compare(a, b)
    if as_json:
        return print_json(result)
    say(f"Both sides judged {replies(result.compared)}.\n")
    rows = (
        (side.name, f"{side.alerts:,}", f"{side.alert_rate:.1%}", f"{side.mean_score:.3f}",
         None if side.name == comparison.LIVE else f"{side.unmatched:,}")
        for side in (result.a, result.b)
    )  # fmt: skip
    print_table(["", "alerts", "rate", "mean score", "only here"], rows)
    for title, count, examples in (
        (f"Alerts only in {b}", result.new_alerts, result.new_examples),
        (f"Alerts only in {a}", result.cleared_alerts, result.cleared_examples),
    ):
        say(f"\n{title}: {count:,}")
        for change in examples[:_EXAMPLES]:
            line = f"{change.id}: {change.text or '(text not stored)'}"
            say(f"  {change.score_a:.2f} to {change.score_b:.2f}  {shorten(line)}")
    return None
