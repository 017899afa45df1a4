"""What `persona add` and `persona rebuild` share: reading the sources and waiting for it."""

from typing import TYPE_CHECKING, Any

import click

from voicedrift import limits
from voicedrift.cli.log_options import log_options, open_with, together
from voicedrift.cli.output import progress_bar, remark

if TYPE_CHECKING:
    from voicedrift.chatlogs import LoggedReply
    from voicedrift.schemas import Sources
    from voicedrift.services.personas.builds import BuildStatus

source_options = together(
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


def read_sources(name: str, options: dict[str, Any]) -> "Sources":
    from voicedrift.chatlogs import read_card, read_text
    from voicedrift.schemas import Sources, parse
    from voicedrift.services.personas.samples import group_of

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
    from voicedrift.services.personas.samples import sample

    with open_with(path, options) as log:
        found = sample(path, log, limits.EXAMPLES, speaker)
    if found.seen > found.size:
        remark(f"Using {found.size:,} of the {found.seen:,} replies in {path}, drawn evenly.")
    return found.replies


def run_build(build_id: str) -> "BuildStatus":
    """Publish a stored build and wait for it."""
    from voicedrift.broker.app import reaching
    from voicedrift.broker.queues import BULK
    from voicedrift.broker.sending import about
    from voicedrift.cli.waiting import Patience
    from voicedrift.errors import WorkFailed
    from voicedrift.services.personas import builds
    from voicedrift.settings import settings
    from voicedrift.tasks.fingerprint import build_fingerprint

    build = builds.status(build_id)
    with reaching(settings().broker_url):
        build_fingerprint.apply_async((build_id,), argsrepr=about(build.persona, build_id))
    patience = Patience(BULK, "the build is stored")
    with progress_bar(f"Building {build.persona}") as update:
        while (build := builds.status(build_id)).state == "building":
            update(build.done, build.members)
            patience.wait(build.done)
    if build.error:
        raise WorkFailed(f"The build failed. {build.error}")
    return build
