"""`voicedrift rescore`"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from voicedrift.cli.options import log_options, moment, open_with, pairs
from voicedrift.cli.output import BLOCKED, json_option, print_json, remark
from voicedrift.cli.results import (
    check_files,
    file_options,
    print_findings,
    print_preview,
    replies,
    write_files,
)
from voicedrift.text import storable

if TYPE_CHECKING:
    from voicedrift.chatlogs import Broken
    from voicedrift.runs.queries import RunStatus
    from voicedrift.runs.sources import Options, ReplySource

_PRINTED_PROBLEMS = 50


def _rate(_: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        number = value.strip()
        rate = float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        rate = -1
    # A bare 1 may mean 1%, and as 100% it would be a gate that nothing fails.
    if not (0 <= rate < 1 or (rate == 1 and number != "1")):
        raise click.BadParameter("write a share such as 0.05, or a percentage such as 5%")
    return rate


@click.command()
@click.argument("log", required=False)
@click.option("--persona", metavar="NAME", help="For replies that name no persona of their own.")
@click.option(
    "--speaker",
    "speakers",
    multiple=True,
    metavar="SPEAKER=PERSONA",
    callback=pairs,
    help="Score a speaker as this persona. SPEAKER= leaves them out.",
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="In place of the contract's.")
@click.option(
    "--scoring", type=click.Choice(["voice", "cosine"]), help="In place of the contract's."
)
@click.option("--version", type=int, metavar="N", help="In place of the active fingerprint.")
@click.option("--stored", is_flag=True, help="Rescore stored live traffic, not a LOG.")
@click.option(
    "--since", metavar="AGE", callback=moment, help="With --stored: such as 7d or 2026-01-31."
)
@file_options
@click.option(
    "--fail-above",
    metavar="RATE",
    callback=_rate,
    help="Exit with 3 if more than this share drifts or fails, such as 5%, or most go unjudged.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be scored and what it would cost.")
@log_options
@json_option
def rescore(
    log: str | None,
    out: Path | None,
    report: Path | None,
    fail_above: float | None,
    dry_run: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score every assistant reply in a chat log: a file, a folder, or - for standard input.

    If it is interrupted, the same command resumes it. Exit status 1 also means that some records
    were broken; the results of the others are still written.
    """
    if given["stored"] == bool(log):
        raise click.UsageError("Give a LOG or --stored.")
    if log and given["since"] is not None:
        raise click.UsageError("--since goes with --stored.")
    if dry_run and fail_above is not None:
        raise click.UsageError("A dry run scores nothing, so it cannot pass --fail-above.")
    check_files(out, report, log)
    name = {None: "stored traffic", "-": "standard input"}.get(log) or storable(str(log))
    options = _options(given)
    with _open(log, given) as source:
        if dry_run:
            sys.exit(_preview(name, source, options, as_json))
        from voicedrift.cli.progress import finished_run

        with finished_run(name, source, options, _problem_printer()) as found:
            write_files(found, out, report)
    print_json(found) if as_json else print_findings(found)
    sys.exit(_exit_status(found, fail_above))


def _options(given: dict[str, Any]) -> "Options":
    from voicedrift.runs.sources import Options
    from voicedrift.schemas import parse

    speakers = {speaker: persona or None for speaker, persona in given["speakers"].items()}
    chosen = {name: given[name] for name in Options.model_fields}
    return parse(Options, chosen | {"speakers": speakers})


def _open(log: str | None, given: dict[str, Any]) -> "AbstractContextManager[ReplySource]":
    from voicedrift.runs.sources import StoredTraffic

    if log:
        return open_with(log, given, by_name=bool(given["speakers"]))
    return nullcontext(StoredTraffic(given["persona"], given["since"] or 0))


def _preview(name: str, source: "ReplySource", options: "Options", as_json: bool) -> int:
    from voicedrift.runs.loader import preview

    result = preview(name, source, options, _problem_printer())
    print_json(result) if as_json else print_preview(result)
    return int(result.broken > 0)


def _problem_printer() -> "Callable[[Broken], None]":
    numbers = count()

    def show(record: "Broken") -> None:
        if (number := next(numbers)) < _PRINTED_PROBLEMS:
            remark(f"Broken: {record.position}: {record.problem}")
        elif number == _PRINTED_PROBLEMS:
            remark("More are broken; --json lists the first thousand.")

    return show


def _exit_status(run: "RunStatus", limit: float | None) -> int:
    if run.broken:
        remark(f"Incomplete: {run.broken:,} broken record{'s' * (run.broken != 1)} not scored.")
    if run.failed:
        remark(f"Incomplete: the embedder refused {replies(run.failed)}.")
    if limit is not None and (failure := _gate_failure(run, limit)):
        remark(f"Failed --fail-above: {failure}.")
        return BLOCKED
    return int(run.broken + run.failed > 0)


def _gate_failure(run: "RunStatus", limit: float) -> str | None:
    """Why the run does not pass. Replies that are absent never help it to."""
    from voicedrift.chatlogs import FAILED, NO_REPLY

    if run.alert_rate > limit:
        return f"{run.alert_rate:.2%} drifted, above {limit * 100:g}%"
    errors = run.skipped.get(FAILED, 0) + run.failed
    if errors and (rate := (run.alerts + errors) / (run.judged + errors)) > limit:
        return (
            f"{errors:,} of {run.judged + errors:,} requests failed, so {rate:.2%} drifted or "
            f"failed, above {limit * 100:g}%"
        )
    absent = {reason: run.skipped.get(reason, 0) for reason in NO_REPLY} | {
        "broken": run.broken,
        "refused by the embedder": run.failed,
        "too short or not prose": run.replies - run.judged - run.failed,
    }
    if (unjudged := sum(absent.values())) > run.judged:
        causes = "; ".join(f"{count:,} {reason}" for reason, count in absent.items() if count)
        return f"only {run.judged:,} of {run.judged + unjudged:,} replies were judged ({causes})"
    return None
