"""`voicedrift purge`"""

import sys
from typing import TYPE_CHECKING

import click

from voicedrift.cli.options import moment, pairs
from voicedrift.cli.output import json_option, print_json, remark, say
from voicedrift.cli.results import replies
from voicedrift.text import storable

if TYPE_CHECKING:
    from voicedrift.operations.purge import Purged


def _name(_: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value == "":  # An unset shell variable.
        raise click.BadParameter("it is empty")
    return value and storable(value)


def _ids(context: click.Context, option: click.Parameter, ids: tuple[str, ...]) -> frozenset[str]:
    return frozenset(str(_name(context, option, one)) for one in ids)


def _metadata(
    context: click.Context, option: click.Parameter, written: tuple[str, ...]
) -> dict[str, str]:
    found = pairs(context, option, tuple(map(storable, written)))
    if "" in (*found, *found.values()):
        raise click.BadParameter("its key or value is empty")
    if len(found) < len(written):
        raise click.BadParameter("a key is given twice; purge one value at a time")
    return found


@click.command()
@click.option(
    "--older-than", metavar="AGE", callback=moment, help="Such as 30d, 12h or 2026-01-31."
)
@click.option("--persona", metavar="NAME", callback=_name, help="This persona's replies.")
@click.option("--conversation", metavar="ID", callback=_name, help="This conversation's replies.")
@click.option(
    "--id", "ids", metavar="ID", multiple=True, callback=_ids, help="This reply. Repeatable."
)
@click.option(
    "--metadata",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_metadata,
    help="Replies sent with this in their metadata, such as user_id=42 or user.id=42.",
)
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@click.option(
    "--quick",
    is_flag=True,
    help="On SQLite, skip rewriting the file. Traces of the text may stay in it.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def purge(
    older_than: float | None,
    persona: str | None,
    conversation: str | None,
    ids: frozenset[str],
    metadata: dict[str, str],
    dry_run: bool,
    quick: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete stored replies, with their verdicts, events and copies in runs and fingerprints.

    A reply must meet every filter that is given. Personas and their approved examples stay.
    """
    if {older_than, persona, conversation} == {None} and not (ids or metadata):
        raise click.UsageError("Give --older-than, --persona, --conversation, --id or --metadata.")
    from voicedrift.models.database import database
    from voicedrift.models.selection import Selection
    from voicedrift.operations import purge as purging

    selection = Selection(older_than, persona, conversation, ids, metadata)
    if dry_run:
        found = purging.count(selection)
        return print_json(found) if as_json else say(_describe("Would delete", found))
    if not yes and sys.stdin.isatty():
        remark(_describe("This deletes", purging.count(selection)))
        click.confirm("It cannot be undone. Go on?", abort=True, err=True)
    done = purging.purge(selection, rewrite=not quick)
    print_json(done) if as_json else say(_describe("Deleted", done))
    if not database().is_sqlite:
        remark("PostgreSQL keeps deleted bytes until it reuses their space or you run VACUUM FULL.")
    elif not (quick or done.overwritten):
        raise click.ClickException(
            "Another program is reading the database, so its journal still holds the deleted "
            "text; give the same command again when that has ended."
        )
    return None


def _describe(verb: str, counts: "Purged") -> str:
    sentence = (
        f"{verb} {replies(counts.replies)} of live traffic and {counts.run_replies:,} in runs "
        f"(events: {counts.events:,}, deliveries: {counts.deliveries:,}, "
        f"attempts: {counts.attempts:,}, hourly tallies: {counts.tallies:,})."
    )
    kept = f"\nKept until scored: {replies(counts.awaiting)}."
    learnt = f"\nAlso from fingerprints: {replies(counts.lessons)} that `calibrate` had learnt."
    return sentence + learnt * (counts.lessons > 0) + kept * (counts.awaiting > 0)
