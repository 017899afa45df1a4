"""`persona set`, `rollback` and `remove`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from voicedrift.cli.options import together
from voicedrift.cli.output import json_option, print_json, say
from voicedrift.cli.persona.queries import in_words, print_persona, print_rules
from voicedrift.cli.results import replies

if TYPE_CHECKING:
    from voicedrift.schemas import ContractChange

contract_options = together(
    click.option("--threshold", type=click.FloatRange(0, 1), help="Alert above this score."),
    click.option(
        "--audience",
        type=click.Choice(["support", "general", "creative"]),
        help="A preset threshold: 0.20, 0.30 or 0.45.",
    ),
    click.option(
        "--action", type=click.Choice(["warn", "auto_recover", "block"]), help="On an alert."
    ),
    click.option("--scoring", type=click.Choice(["voice", "cosine"]), help="Default: voice."),
    click.option(
        "--release",
        type=click.Choice(["reply", "sentence"]),
        help="Hold a streamed reply whole (the default), or pass each sentence that is in voice.",
    ),
    click.option(
        "--forbid", metavar="PHRASE", multiple=True, help="Alert on these words. Repeatable."
    ),
    click.option(
        "--allow",
        metavar="PHRASE",
        multiple=True,
        help="Required wording, such as a legal notice, to leave out of scoring. Repeatable.",
    ),
    click.option("--no-emoji/--emoji", default=None, help="Alert on any emoji, or no longer."),
    click.option(
        "--max-words", type=click.IntRange(0), help="Alert on a longer reply. 0 lifts the limit."
    ),
)


def contract_change(options: dict[str, Any]) -> "ContractChange":
    from voicedrift.schemas import ContractChange, parse

    if options["threshold"] is not None and options["audience"]:
        raise click.UsageError("Give --threshold or --audience, not both.")
    return parse(
        ContractChange, {k: options[k] for k in ContractChange.model_fields if k in options}
    )


@click.command("set")
@click.argument("name")
@contract_options
@click.option("--drop", metavar="PHRASE", multiple=True, help="Neither forbid nor allow it.")
@click.option("--inherit", is_flag=True, help="Follow the workspace's threshold and action again.")
@json_option
def set_(name: str, as_json: bool, **options: Any) -> None:
    """Change a persona's contract. The next reply is scored under it."""
    from voicedrift.personas import service as persona_service

    contract = persona_service.set_contract(name, contract_change(options))
    if as_json:
        return print_json(contract)
    say(f"{name}: {in_words(contract)}")
    print_rules(contract)
    done = {"warn": "warned of", "auto_recover": "sent for a rewrite", "block": "blocked"}
    if (recent := contract.recent).judged:
        say(
            f"Of its latest {replies(recent.judged)}, this would have {done[contract.action]} "
            f"{recent.alerts:,} ({recent.alert_rate:.1%})."
        )
    elif contract.action != "warn":
        say("It has no traffic yet, so how many replies this will hit is unknown.")
    return None


@click.command()
@click.argument("name")
@click.option("--to", "version", type=click.IntRange(1), help="Default: the one before.")
@json_option
def rollback(name: str, version: int | None, as_json: bool) -> None:
    """Make another fingerprint version the active one."""
    from voicedrift.personas import service as persona_service

    persona_service.rollback(name, version)
    print_persona(name, as_json)


@click.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask, even on a terminal.")
@json_option
def remove(name: str, yes: bool, as_json: bool) -> None:
    """Remove a persona and its fingerprints. Its verdicts stay until purged."""
    from voicedrift.personas import service as persona_service

    if not yes and sys.stdin.isatty():
        click.confirm(f"Remove {name!r} and all its fingerprints?", abort=True, err=True)
    persona_service.remove(name)
    print_json({"removed": name}) if as_json else say(f"Removed {name}.")
