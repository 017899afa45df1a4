"""`voicedrift persona`"""

import sys
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from voicedrift import limits
from voicedrift.cli.options import log_options, open_with, together
from voicedrift.cli.output import json_option, print_json, print_table, remark, say, shorten

if TYPE_CHECKING:
    from voicedrift.chatlogs import LoggedReply
    from voicedrift.schemas import Contract, ContractChange, Sources

_contract_options = together(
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


_source_options = together(
    click.option("--prompt", metavar="FILE", help="The persona's system prompt."),
    click.option("--card", metavar="FILE", help="A character card, as JSON, PNG or CHARX."),
    click.option(
        "--examples", metavar="LOG", help="Approved replies. With 20 or more, no LLM is needed."
    ),
    click.option("--contrast", metavar="LOG", help="Replies known to be in other voices."),
    click.option(
        "--sample-prompts",
        metavar="FILE",
        help="Real user messages, one a line, to replace up to half of the scenarios.",
    ),
    click.option("--speaker", help="Whose replies to take from --examples. Default: NAME."),
    log_options,
)


def _change(options: dict[str, Any]) -> "ContractChange":
    from voicedrift.schemas import ContractChange, parse

    if options["threshold"] is not None and options["audience"]:
        raise click.UsageError("Give --threshold or --audience, not both.")
    return parse(
        ContractChange, {k: options[k] for k in ContractChange.model_fields if k in options}
    )


def _in_words(contract: "Contract") -> str:
    streams = ", released by sentence" if contract.release == "sentence" else ""
    return f"{contract.action} above {contract.threshold:.2f}, {contract.scoring} scoring{streams}"


def _list_rules(contract: "Contract") -> None:
    _list("Rules", [f"It {rule}." for rule in contract.rules.in_words()])
    _list("Left out of scoring", list(contract.rules.allow))


@click.group()
def persona() -> None:
    """Add personas, and manage their contracts and fingerprints."""


@persona.command()
@click.argument("name")
@_source_options
@_contract_options
@json_option
def add(name: str, as_json: bool, **options: Any) -> None:
    """Fingerprint a new persona, and wait for the build."""
    if not (options["prompt"] or options["card"] or options["examples"]):
        raise click.UsageError("Give --examples, --prompt or --card to build from.")
    from voicedrift.cli.progress import reach_workers, run_build
    from voicedrift.personas import builds

    change, sources = _change(options), _read_sources(name, options)
    reach_workers(builds=True)
    run_build(builds.add(name, sources, change))
    _show(name, as_json)


@persona.command()
@click.argument("name")
@_source_options
@click.option("--forget", is_flag=True, help="Drop what `calibrate` has learnt.")
@json_option
def rebuild(name: str, forget: bool, as_json: bool, **options: Any) -> None:
    """Build a new version from the same sources, except those given anew."""
    from voicedrift.cli.progress import reach_workers, run_build
    from voicedrift.personas import builds

    sources = _read_sources(name, options)
    reach_workers(builds=True)
    run_build(builds.rebuild(name, sources, forget))
    _show(name, as_json)


@persona.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the personas."""
    from voicedrift.personas import queries as persona_queries

    found = persona_queries.summaries()
    if as_json:
        print_json(found)
    elif found:
        rows = [(p.name, p.fingerprint_version or "none", _in_words(p.contract)) for p in found]
        print_table(["persona", "version", "contract"], rows)
    else:
        say("No personas yet. Make one with `voicedrift persona add`.")


@persona.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a persona's contract, fingerprint health and versions."""
    _show(name, as_json)


def _show(name: str, as_json: bool) -> None:
    from voicedrift.personas import queries as persona_queries

    found = persona_queries.detail(name)
    if as_json:
        return print_json(found)
    say(f"{found.name}: {_in_words(found.contract)}")
    _list_rules(found.contract)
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
        _list("Traits", health["traits"])
        _list("Least typical replies", [shorten(text) for text in health["outliers"]])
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


def _list(title: str, lines: list[str]) -> None:
    if lines:
        say("\n  ".join([f"{title}:", *lines]))


@persona.command("set")
@click.argument("name")
@_contract_options
@click.option("--drop", metavar="PHRASE", multiple=True, help="Neither forbid nor allow it.")
@click.option("--inherit", is_flag=True, help="Follow the workspace's threshold and action again.")
@json_option
def set_(name: str, as_json: bool, **options: Any) -> None:
    """Change a persona's contract. The next reply is scored under it."""
    from voicedrift.personas import service as persona_service

    contract = persona_service.set_contract(name, _change(options))
    if as_json:
        return print_json(contract)
    say(f"{name}: {_in_words(contract)}")
    _list_rules(contract)
    done = {"warn": "warned of", "auto_recover": "sent for a rewrite", "block": "blocked"}
    if (recent := contract.recent).judged:
        say(
            f"Of its latest {recent.judged:,} replies, this would have {done[contract.action]} "
            f"{recent.alerts:,} ({recent.alert_rate:.1%})."
        )
    elif contract.action != "warn":
        say("It has no traffic yet, so how many replies this will hit is unknown.")
    return None


@persona.command()
@click.argument("name")
@click.option("--to", "version", type=click.IntRange(1), help="Default: the one before.")
@json_option
def rollback(name: str, version: int | None, as_json: bool) -> None:
    """Make another fingerprint version the active one."""
    from voicedrift.personas import service as persona_service

    persona_service.rollback(name, version)
    _show(name, as_json)


@persona.command()
@click.argument("names", nargs=-1)
@json_option
def compare(names: tuple[str, ...], as_json: bool) -> None:
    """Show which personas sound alike, from 0 to 1. Default: all of them."""
    from voicedrift.personas import queries as persona_queries

    pairs = persona_queries.compare(list(names))
    if as_json:
        print_json(pairs)
    else:
        rows = [(*pair.personas, f"{pair.likeness:.2f}") for pair in pairs]
        print_table(["persona", "persona", "likeness"], rows)


@persona.command()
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


def _read_sources(name: str, options: dict[str, Any]) -> "Sources":
    from voicedrift.chatlogs import read_card, read_text
    from voicedrift.personas.samples import group_of
    from voicedrift.schemas import Sources, parse

    if options["prompt"] and options["card"]:
        raise click.UsageError("Give --prompt or --card, not both.")
    sources: dict[str, Any] = {}
    examples: list[Any] = []
    contrast: list[Any] = []
    if options["prompt"]:
        sources["prompt"] = read_text(options["prompt"])
    if options["card"]:
        card = read_card(options["card"])
        sources["prompt"] = card.prompt
        examples += [{"text": line} for line in card.speech]
    if options["examples"]:
        replies = _replies(options["examples"], options["speaker"] or name, options)
        examples += [
            {"text": r.text, "group": group_of(r)} for r in replies if r.label is not False
        ]
        contrast += [reply.text for reply in replies if reply.label is False]
    if options["contrast"]:
        replies = _replies(options["contrast"], None, options)
        contrast += [r.text for r in replies if (r.persona or "").casefold() != name.casefold()]
    if options["sample_prompts"]:
        lines = read_text(options["sample_prompts"]).splitlines()
        sources["sample_prompts"] = [line for line in lines if line.strip()][: limits.EXAMPLES]
    lists = {"examples": examples, "contrast": contrast}
    return parse(Sources, sources | {k: v[-limits.EXAMPLES :] for k, v in lists.items() if v})


def _replies(path: str, speaker: str | None, options: dict[str, Any]) -> list["LoggedReply"]:
    from voicedrift.personas.samples import sample

    with open_with(path, options) as log:
        found = sample(path, log, limits.EXAMPLES, speaker)
    if found.seen > found.size:
        remark(f"Using {found.size:,} of the {found.seen:,} replies in {path}, drawn evenly.")
    return found.replies
