"""`persona add` and `rebuild`, and the sources that they read."""

from typing import TYPE_CHECKING, Any

import click

from voicedrift import limits
from voicedrift.cli.options import log_options, open_with, together
from voicedrift.cli.output import json_option, remark
from voicedrift.cli.persona.changes import contract_change, contract_options
from voicedrift.cli.persona.queries import print_persona

if TYPE_CHECKING:
    from voicedrift.chatlogs import LoggedReply
    from voicedrift.schemas import Sources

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


@click.command()
@click.argument("name")
@_source_options
@contract_options
@json_option
def add(name: str, as_json: bool, **options: Any) -> None:
    """Fingerprint a new persona, and wait for the build."""
    if not (options["prompt"] or options["card"] or options["examples"]):
        raise click.UsageError("Give --examples, --prompt or --card to build from.")
    from voicedrift.cli.progress import reach_workers, run_build
    from voicedrift.personas import builds

    change, sources = contract_change(options), _read_sources(name, options)
    reach_workers(builds=True)
    run_build(builds.add(name, sources, change))
    print_persona(name, as_json)


@click.command()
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
    print_persona(name, as_json)


def _read_sources(name: str, options: dict[str, Any]) -> "Sources":
    from voicedrift.chatlogs import read_card, read_text
    from voicedrift.personas.samples import sources_of

    if options["prompt"] and options["card"]:
        raise click.UsageError("Give --prompt or --card, not both.")
    prompt = read_text(options["prompt"]) if options["prompt"] else None
    card = read_card(options["card"]) if options["card"] else None
    replies, contrast, asked = [], [], None
    if options["examples"]:
        replies = _replies(options["examples"], options["speaker"] or name, options)
    if options["contrast"]:
        others = _replies(options["contrast"], None, options)
        contrast = [r.text for r in others if (r.persona or "").casefold() != name.casefold()]
    if options["sample_prompts"]:
        asked = [line for line in read_text(options["sample_prompts"]).splitlines() if line.strip()]
    return sources_of(prompt, card, replies, contrast, asked)


def _replies(path: str, speaker: str | None, options: dict[str, Any]) -> list["LoggedReply"]:
    from voicedrift.personas.samples import sample

    with open_with(path, options) as log:
        found = sample(path, log, limits.EXAMPLES, speaker)
    if found.seen > found.size:
        remark(f"Using {found.size:,} of the {found.seen:,} replies in {path}, drawn evenly.")
    return found.replies
