"""`persona list`, `show` and `compare`."""

from shlex import quote
from typing import TYPE_CHECKING

import click

from voicedrift import limits
from voicedrift.cli.output import (
    json_option,
    print_json,
    print_list,
    print_table,
    remark,
    say,
    shorten,
)

if TYPE_CHECKING:
    from voicedrift.schemas import Contract


def in_words(contract: "Contract") -> str:
    streams = ", released by sentence" if contract.release == "sentence" else ""
    return f"{contract.action} above {contract.threshold:.2f}, {contract.scoring} scoring{streams}"


def print_rules(contract: "Contract") -> None:
    print_list("Rules", [f"It {rule}." for rule in contract.rules.in_words()])
    print_list("Left out of scoring", list(contract.rules.allow))


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the personas."""
    from voicedrift.personas import queries as persona_queries

    found = persona_queries.summaries()
    if as_json:
        print_json(found)
    elif found:
        rows = [(p.name, p.fingerprint_version or "none", in_words(p.contract)) for p in found]
        print_table(["persona", "version", "contract"], rows)
    else:
        say("No personas yet. Make one with `voicedrift persona add`.")


@click.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a persona's contract, fingerprint health and versions."""
    print_persona(name, as_json)


def print_persona(name: str, as_json: bool) -> None:
    from voicedrift.personas import queries as persona_queries

    found = persona_queries.detail(name)
    if as_json:
        return print_json(found)
    say(f"{found.name}: {in_words(found.contract)}")
    print_rules(found.contract)
    for version in found.versions:
        active = " (active)" * (version.version == found.fingerprint_version)
        say(
            f"Version {version.version}{active}: {version.origin} of {version.replies} replies, "
            f"{version.embedder}, {version.created_at:%Y-%m-%d %H:%M} UTC"
        )
        if version.note:
            say(f"  {version.note}")
        if active and version.settles and found.contract.scoring == "voice":
            say("  Its false alarms are unknown until it has settled on its first 60 live replies.")
        elif active and version.origin == "settling":
            say(f"  To undo: voicedrift persona rollback {quote(name)}")
    if (recent := found.recent).judged:
        wrong = f", {recent.false_alarms:,} of them labelled in voice" * bool(recent.false_alarms)
        say(f"Alerts on its latest {recent.judged:,} replies: {recent.alert_rate:.1%}{wrong}")
    notes = list(found.last_build.notes) if found.last_build else []
    if health := found.health:
        say(f"Stability between halves of its replies: {health['stability']:.2f}")
        say(f"Distinctiveness from the plain assistant: {health['distinctiveness']:.2f}")
        if health["registers"]:
            say(f"Registers of its own: {', '.join(health['registers'])}")
        print_list("Traits", health["traits"])
        print_list("Least typical replies", [shorten(text) for text in health["outliers"]])
        notes += health["warnings"]
    if found.recoveries:
        say(f"Recovery rate in production: {found.recovery_rate:.0%} of {found.recoveries:,} tried")
    if found.drifting_since:
        notes.append(
            f"Its traffic has been drifting since {found.drifting_since:%Y-%m-%d %H:%M} UTC."
        )
    if (build := found.last_build) and build.state != "finished":
        progress = f"is at {build.done} of {build.members} replies."
        notes.append(f"The last build {f'failed. {build.error}' if build.error else progress}")
    for note in dict.fromkeys(notes):
        say(f"Note: {note}")
    return None


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--top",
    type=click.IntRange(1, limits.COMPARED_PAIRS),
    default=20,
    show_default=True,
    help="How many pairs to list.",
)
@json_option
def compare(names: tuple[str, ...], top: int, as_json: bool) -> None:
    """List the pairs that sound most alike, from 0 to 1. Default: among all personas."""
    from voicedrift.personas import queries as persona_queries

    pairs = persona_queries.compare(list(names))
    if as_json:
        print_json(pairs[:top])
    else:
        rows = [(*pair.personas, f"{pair.likeness:.2f}") for pair in pairs[:top]]
        print_table(["persona", "persona", "likeness"], rows)
    if len(pairs) > top:
        remark(f"These are the {top:,} closest pairs; --top changes the number.")
