"""`--out` and `--report`: checked before any work, and written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicedrift.cli.log_options import together
from voicedrift.cli.output import remark
from voicedrift.errors import InvalidInput

if TYPE_CHECKING:
    from voicedrift.runs.findings import Findings

_FILE = click.Path(path_type=Path, readable=False)
file_options = together(
    click.option("--out", type=_FILE, metavar="FILE", help="Write verdicts: .jsonl or .csv."),
    click.option("--report", type=_FILE, metavar="FILE", help="Write a report: .html."),
)


def check(out: Path | None, report: Path | None, log: str | None = None) -> None:
    for path, endings in ((out, (".jsonl", ".csv")), (report, (".html", ".htm"))):
        if path is None:
            continue
        if path.suffix.lower() not in endings:
            raise click.UsageError(f"Cannot write {path}: end its name in {' or '.join(endings)}.")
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


def write(found: "Findings", out: Path | None, report: Path | None) -> None:
    from voicedrift.runs import export

    if out:
        form = export.as_csv if out.suffix.lower() == ".csv" else export.as_jsonl
        _replace(out, form(found.id))
    if report:
        from voicedrift.web.report import page

        _replace(report, [page(found).encode()])


def _replace(path: Path, pieces: Iterable[bytes]) -> None:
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
