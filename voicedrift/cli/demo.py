"""`voicedrift demo`: everything at work on a bundled, model-written persona."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicedrift.cli.output import json_option, print_json, print_table, remark, say, shorten

if TYPE_CHECKING:
    from voicedrift.schemas import Verdict

PERSONA = "moss"
DATA = Path(__file__).parents[1] / "data" / "demo"


@click.command()
@json_option
def demo(as_json: bool) -> None:
    """Build a persona, watch it drift, and receive the webhook. Needs no key or server."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="voicedrift-demo-", ignore_cleanup_errors=True) as home:
        _keep_to(Path(home))
        _tell_the_story(as_json)


def _keep_to(home: Path) -> None:
    """The demo must not touch the user's data, broker or paid providers."""
    for name in [name for name in os.environ if name.startswith("VOICEDRIFT_")]:
        del os.environ[name]
    (home / "voicedrift.toml").touch()
    os.environ.update(VOICEDRIFT_HOME=str(home), VOICEDRIFT_CONFIG=str(home / "voicedrift.toml"))


def _tell_the_story(as_json: bool) -> None:
    from voicedrift.cli.demo_receiver import Receiver
    from voicedrift.tasks.sweep import watch_slow_drift
    from voicedrift.workers import embedded

    tell = remark if as_json else say
    tell(f"1. Fingerprinting {PERSONA}, an old gardener, through a Celery chord.")
    tell(f"   {_build()}\n")
    with Receiver() as receiver:
        tell("2. Scoring a conversation that slides out of voice.\n")
        verdicts = _converse()
        watch_slow_drift.delay(settle=False)
        embedded.stop()
    if as_json:
        return print_json({"verdicts": verdicts, "webhooks": receiver.verified})
    _print_verdicts(verdicts)
    say(f"\n3. Webhooks that arrived at {receiver.url} with a valid signature:")
    for event in receiver.verified:
        subject = event["data"].get("id") or f"from {event['data']['first_reply_id']}"
        say(f"   {event['type']}, {subject}  (webhook-id {event['webhook_id']})")
    return say("\nNext, your own: voicedrift persona add NAME --examples replies.jsonl")


def _build() -> str:
    from voicedrift.cli.building import run_build
    from voicedrift.cli.waiting import reach_workers
    from voicedrift.schemas import ContractChange, Example, Sources
    from voicedrift.services.personas import builds, catalog

    lines = (DATA / "replies.txt").read_text("utf-8").splitlines()
    sources = Sources(examples=[Example(text=line) for line in lines])
    reach_workers(builds=True)
    build = run_build(builds.add(PERSONA, sources, ContractChange()))
    traits = (catalog.detail(PERSONA).health or {})["traits"]
    return "\n   ".join([f"Version {build.version}, from {build.members} replies.", *traits])


def _converse() -> list["Verdict"]:
    import json

    from voicedrift.client import Client

    client, lines = Client(), (DATA / "conversation.jsonl").read_text("utf-8").splitlines()
    return [
        client.check(
            PERSONA, json.loads(line)["text"], f"turn-{turn}", "demo", turn=turn, timeout=60
        )
        for turn, line in enumerate(lines, 1)
    ]


def _print_verdicts(verdicts: list["Verdict"]) -> None:
    print_table(
        ["id", "score", "outcome", "reply"],
        (
            (
                verdict.id,
                f"{verdict.score:.2f}" if verdict.judged else "-",
                verdict.outcome,
                "\n".join(
                    [shorten(verdict.text or "", 70), *(f"  > {r}" for r in verdict.reasons)]
                ),
            )
            for verdict in verdicts
        ),
    )
