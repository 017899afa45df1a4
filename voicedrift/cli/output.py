"""Printing. Results go to standard output, progress and remarks to standard error."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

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
    click.echo(printable(text), err=True)


def print_json(result: object) -> None:
    from pydantic_core import to_json

    click.echo(to_json(result, ensure_ascii=True))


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
def progress_bar(title: str) -> Iterator[Any]:
    """Yields `update(done, total)`. Shown only on a terminal."""
    from tqdm import tqdm

    with tqdm(desc=printable(title), unit=" replies", disable=None, leave=False) as bar:

        def update(done: int, total: int | None) -> None:
            bar.total = total
            if done == bar.n or not bar.update(done - bar.n):
                bar.refresh()

        yield update
