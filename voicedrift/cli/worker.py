"""`voicedrift worker`, `schedule` and `migrate`"""

import click

from voicedrift.broker.queues import ROLES
from voicedrift.cli.output import json_option, print_json, remark, say

_loglevel = click.option(
    "--loglevel",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="warning",
    show_default=True,
)


@click.command()
@click.option(
    "--queue",
    "roles",
    type=click.Choice(list(ROLES)),
    multiple=True,
    help="Serve only this queue, with no schedule. Default: all, and the schedule.",
)
@_loglevel
def worker(roles: tuple[str, ...], loglevel: str) -> None:
    """Run the workers: a process for each queue, and two for bulk."""
    from voicedrift import providers
    from voicedrift.cli.progress import reach_workers
    from voicedrift.models.database import reading
    from voicedrift.settings import settings
    from voicedrift.workers import processes

    providers.embedder()
    with reading():
        reach_workers()
    if settings().broker_url:
        remark(f"Serving {', '.join(roles or ROLES)}. Stop with Ctrl-C.")
        processes.run(roles or processes.EVERY_ROLE, loglevel)
    else:
        remark("VOICEDRIFT_BROKER_URL is not set, so this worker only takes up overdue work.")
        processes.wait_for_signal()


@click.command()
@_loglevel
def schedule(loglevel: str) -> None:
    """Send the periodic sweep, for workers started with --queue."""
    from voicedrift.cli.progress import reach_workers
    from voicedrift.errors import BadSetting
    from voicedrift.settings import settings
    from voicedrift.workers import processes

    if not settings().broker_url:
        raise BadSetting("Embedded workers have their own schedule; set VOICEDRIFT_BROKER_URL.")
    reach_workers()
    processes.run([processes.SCHEDULE], loglevel)


@click.command()
@json_option
def migrate(as_json: bool) -> None:
    """Create or upgrade the database. Every other command does this too."""
    from voicedrift.models import schema
    from voicedrift.models.database import database, reading

    with reading():
        words = f"The database at {database().name} has schema {schema.VERSION}."
    print_json({"schema": schema.VERSION}) if as_json else say(words)
