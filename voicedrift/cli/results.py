"""The results of a run or a dry run, in the terminal and as files."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicedrift.cli.options import together
from voicedrift.cli.output import print_table, remark, say, shorten
from voicedrift.errors import InvalidInput

if TYPE_CHECKING:
    from voicedrift.runs.findings import Findings
    from voicedrift.runs.loader import Preview
    from voicedrift.runs.queries import RunStatus

_ROWS = 15
_EXAMPLES = 3

FILE = click.Path(path_type=Path, readable=False)
file_options = together(
    click.option("--out", type=FILE, metavar="FILE", help="Write verdicts: .jsonl or .csv."),
    click.option("--report", type=FILE, metavar="FILE", help="Write a report: .html."),
)


def replies(count: int) -> str:
    return f"{count:,} {'reply' if count == 1 else 'replies'}"


def print_findings(found: "Findings") -> None:
    say(f"Run {found.id}: {replies(found.replies)} from {found.source}, read as {found.format}.")
    if found.judged:
        say(f"{found.alerts:,} of {found.judged:,} judged drifted: {found.alert_rate:.1%}.\n")
    else:
        say("No reply could be judged.\n")
    rows = (
        (each.label, each.fingerprint_version, each.scoring, f"{each.threshold:g}",
         f"{each.judged:,}", f"{each.alerts:,}", None if each.rate is None else f"{each.rate:.1%}")
        for each in found.personas[:_ROWS]
    )  # fmt: skip
    print_table(["persona", "version", "scoring", "threshold", "judged", "alerts", "rate"], rows)
    if len(found.personas) > _ROWS:
        say(f"…and {len(found.personas) - _ROWS:,} more; --json lists them all.")
    _print_counts("Commonest reasons", dict(list(found.reasons.items())[:_EXAMPLES]))
    if found.worst:
        say("\nWorst replies:")
    for verdict in found.worst[:_EXAMPLES]:
        line = f"{verdict['score']:.2f}  {verdict['id']}: {verdict['text'] or '(text not stored)'}"
        say(f"  {shorten(line, 96)}")
    unjudged = {
        "too little text to judge": found.replies - found.judged - found.failed,
        "refused by the embedder": found.failed,
    }
    _print_counts("Not judged", unjudged)
    print_left_out(found)


def print_preview(preview: "Preview") -> None:
    say(f"{replies(preview.replies)} to score in {preview.source}, read as {preview.format}.")
    _print_counts("Personas", preview.personas)
    say("\nFirst replies:")
    for sample in preview.samples:
        say(f"  {sample['position']}: {shorten(str(sample['text']))}")
    print_left_out(preview)
    cost = preview.cost
    requests = f"{cost.requests:,} request{'s' * (cost.requests != 1)}"
    needs = f"about {requests} and {cost.tokens:,} tokens"
    if not cost.in_use:
        say(f"\nThe local embedder is free. A remote one ({cost.embedder}) would need {needs}.")
    else:
        cached = f" ({replies(cost.cached)} cached)" if cost.cached else ""
        say(f"\nThe {cost.embedder} embedder would need {needs}{cached}.")
    say("Nothing was stored or sent.")


def print_left_out(run: "RunStatus | Preview") -> None:
    _print_counts("Skipped", run.skipped)
    _print_counts("Broken", {"could not be read or given a persona": run.broken})
    if run.notes:
        say("\nNotes:\n" + "\n".join(f"  {note}" for note in run.notes))


def _print_counts(title: str, counts: Mapping[str, int]) -> None:
    shown = sorted(filter(lambda item: item[1], counts.items()), key=lambda item: -item[1])
    if shown:
        say(f"\n{title}:")
    for name, count in shown[:_ROWS]:
        say(f"  {count:>{len(f'{shown[0][1]:,}')},}  {shorten(name, 90)}")
    if len(shown) > _ROWS:
        say(f"  …and {len(shown) - _ROWS:,} more")


def check_files(out: Path | None, report: Path | None, log: str | None = None) -> None:
    """Refuse, before any work, an `--out` or `--report` that could not be written."""
    for path, endings in ((out, (".jsonl", ".csv")), (report, (".html", ".htm"))):
        if path is None:
            continue
        if path.suffix.lower() not in endings:
            raise click.UsageError(f"Cannot write {path}: end its name in {' or '.join(endings)}.")
        check_file(path, log)


def check_file(path: Path, log: str | None = None) -> None:
    if problem := _problem(path.resolve(), log):
        raise InvalidInput(f"Cannot write {path}: {problem}; choose another place.")


def _problem(path: Path, log: str | None) -> str | None:
    read = Path("/dev/stdin" if log == "-" else log) if log else None
    if read and read.exists() and path.exists() and path.samefile(read):
        return "it is the log itself"
    if read and read.is_dir() and path.is_relative_to(read.resolve()):
        return "it is inside the folder of logs, where it would be read as one"
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        return "it is not a writable file"
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        return f"its folder cannot be used ({error.strerror})"
    return None


def write_files(found: "Findings", out: Path | None, report: Path | None) -> None:
    from voicedrift.runs import queries

    if out:
        form = queries.as_csv if out.suffix.lower() == ".csv" else queries.as_jsonl
        write_whole(out, form(found.id))
    if report:
        from voicedrift.web.report import page

        write_whole(report, [page(found).encode()])


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """Write a file whole or not at all."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".voicedrift-", dir=target.parent) as folder:
        draft = Path(folder, "unfinished")
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    remark(f"Wrote {path}.")
