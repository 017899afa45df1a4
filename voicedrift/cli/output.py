"""Printing. Results go to standard output, progress and remarks to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

BLOCKED = 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text without control characters, which could steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str = "") -> None:
    click.echo(printable(text))


def remark(text: str) -> None:
    # Not `err=True`: that would write past a progress bar, which stands in for the stream.
    click.echo(printable(text), file=sys.stderr)


def print_json(result: object) -> None:
    from pydantic_core import to_json

    click.echo(to_json(result, ensure_ascii=True))


def print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        say("\n  ".join([f"{title}:", *lines]))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 160
    console.print(table)


def shorten(text: str, width: int = 80) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields `update(done, total)`. Shown only on a terminal, below any remarks."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "replies",
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
