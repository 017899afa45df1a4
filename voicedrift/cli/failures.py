"""`voicedrift failures`"""

import click

from voicedrift.cli.output import json_option, print_json, print_table, say


@click.group()
def failures() -> None:
    """See, retry and dismiss replies that got no verdict."""


@failures.command("list")
@click.option("--limit", type=click.IntRange(1, 100_000), default=50, show_default=True)
@json_option
def list_(limit: int, as_json: bool) -> None:
    """List the newest replies that were given up on, and why."""
    from voicedrift.replies import queries as reply_queries

    # Not validated, since a command may ask for more than one page of the API holds.
    found = reply_queries.failures(reply_queries.Filter.model_construct(limit=limit)).items
    if as_json:
        print_json(found)
    elif found:
        rows = [(f.id, f.persona, f"{f.created_at:%Y-%m-%d %H:%M}", f.error) for f in found]
        print_table(["reply", "persona", "time (UTC)", "why"], rows)
    else:
        say("No reply has been given up on.")


@failures.command()
@json_option
def retry(as_json: bool) -> None:
    """Score them all again, once you have mended the cause."""
    from voicedrift.cli.progress import reach_workers
    from voicedrift.replies import service as reply_service
    from voicedrift.tasks.sweep import sweep_overdue

    reach_workers()
    count = reply_service.reopen_failures()
    sweep_overdue.delay()
    print_json({"retried": count}) if as_json else say(f"Replies queued again: {count:,}.")


@failures.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--persona", metavar="NAME", help="Those sent for this persona.")
@click.option("--all", "every", is_flag=True, help="All of them.")
@json_option
def dismiss(ids: tuple[str, ...], persona: str | None, every: bool, as_json: bool) -> None:
    """Delete replies that were given up on, which frees their ids."""
    from voicedrift.replies import service as reply_service
    from voicedrift.schemas import parse

    chosen = parse(reply_service.Dismissal, {"ids": ids or None, "persona": persona, "all": every})
    count = reply_service.dismiss_failures(chosen)
    print_json({"dismissed": count}) if as_json else say(f"Failures dismissed: {count:,}.")
