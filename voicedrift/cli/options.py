"""Options that several commands share: how to read a log, and moments in the past."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from voicedrift.ages import past_moment

if TYPE_CHECKING:
    from voicedrift.chatlogs import Log

Command = TypeVar("Command", bound=Callable[..., Any])


def pairs(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """The values of an option given as KEY=VALUE."""
    if not all("=" in value for value in values):
        raise click.BadParameter(f"write it as {option.metavar}")
    return dict(value.split("=", 1) for value in values)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


log_options = together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=NAME",
        callback=pairs,
        help="The log's column or dotted key for a field, such as text=answer.",
    ),
    click.option(
        "--assistant",
        "assistants",
        multiple=True,
        metavar="NAME",
        help="The speaker, or the role column's value, that is the assistant.",
    ),
    click.option("--format", help="The log's format, if it is not recognised."),
    click.option("--encoding", help="The log's code page, such as cp1252, if it is not Unicode."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"]),
        help="How to read a date like 01/02/2026.",
    ),
)


def open_with(
    path: str, options: dict[str, Any], *, labelled: bool = False, by_name: bool = True
) -> "Log":
    """Open a log as the `log_options` among a command's parameters say."""
    from voicedrift.chatlogs import open_log

    names = ("columns", "assistants", "format", "encoding", "date_order")
    chosen = {name: options[name] for name in names}
    return open_log(path, labelled=labelled, by_name=by_name, **chosen)


def moment(_: click.Context, option: click.Parameter, value: str | None) -> float | None:
    """Seconds since 1970, from an age such as 30d or from an ISO date, by default in UTC."""
    try:
        return None if value is None else past_moment(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
