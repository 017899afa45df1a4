"""`voicedrift demo`: everything at work on a bundled, model-written persona."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicedrift.cli.output import json_option, print_json, print_table, remark, say, shorten

if TYPE_CHECKING:
    from voicedrift.personas.builds import BuildStatus
    from voicedrift.schemas import ContractChange, Verdict

PERSONA = "moss"
DATA = Path(__file__).parents[1] / "data" / "demo"
_HOST = "127.0.0.1"
_STAGED = (
    "The scores are real. The replies are model-written and repeat, their times are staged, "
    "and a scripted stand-in plays the LLM."
)


@click.command()
@click.option("--serve", is_flag=True, help="Serve the dashboard, with a week of traffic.")
@click.option("--port", type=click.IntRange(0, 65535), help="With --serve. Default: 8000.")
@json_option
def demo(serve: bool, port: int | None, as_json: bool) -> None:
    """Build a persona, stream a reply, and watch it drift and alert. Needs no key or server."""
    if serve and as_json:
        raise click.UsageError("Give --serve or --json, not both.")
    if port is not None and not serve:
        raise click.UsageError("--port goes with --serve.")
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="voicedrift-demo-", ignore_cleanup_errors=True) as home:
        _keep_to(Path(home))
        if serve:
            _serve(8000 if port is None else port)
        else:
            _tell_the_story(as_json)


def _keep_to(home: Path) -> None:
    """Confine the demo to `home`, away from the user's data, broker and providers."""
    for name in [name for name in os.environ if name.startswith("VOICEDRIFT_")]:
        del os.environ[name]
    (home / "voicedrift.toml").touch()
    os.environ.update(VOICEDRIFT_HOME=str(home), VOICEDRIFT_CONFIG=str(home / "voicedrift.toml"))


def _tell_the_story(as_json: bool) -> None:
    from voicedrift.cli.stand_ins import Receiver
    from voicedrift.schemas import ContractChange
    from voicedrift.workers import embedded

    tell = remark if as_json else say
    tell(f"1. Fingerprinting {PERSONA}, an old gardener, through a Celery chord.")
    tell(f"   {_describe(_build(PERSONA, _examples(), ContractChange()))}\n")
    tell("2. Streaming a reply through the gateway, from a scripted stand-in for an LLM.")
    tell("   The contract is `--action block --release sentence`.\n")
    streamed = _stream(lambda line: tell(f"   {line}"))
    with Receiver() as receiver:
        tell("\n3. Under `warn`, scoring a conversation that slides out of voice.\n")
        verdicts = _converse()
        embedded.stop()
    if as_json:
        return print_json(
            {"streamed": streamed, "verdicts": verdicts, "webhooks": receiver.verified}
        )
    _print_verdicts(verdicts)
    say(f"\n4. Webhooks that arrived at {receiver.url} with a valid signature:")
    for event in receiver.verified:
        subject = event["data"].get("id") or f"from {event['data']['first_reply_id']}"
        say(f"   {event['type']}, {subject}  (webhook-id {event['webhook_id']})")
    say("\nTo see the dashboard: voicedrift demo --serve")
    return say("Next, your own: voicedrift persona add NAME --examples replies.jsonl")


def _serve(port: int) -> None:
    from voicedrift.cli import stand_ins
    from voicedrift.cli.serve import run_server
    from voicedrift.web import server

    server.listen(_HOST, port).close()  # If the port is taken, say so before the wait.
    scripts = stand_ins.scripts()
    with stand_ins.ScriptedLlm(scripts[PERSONA].rewrites, _slipping_reply()):
        # Only now, since importing the pages reads the settings.
        from voicedrift.web.dashboard import show_banner

        say(f"Fingerprinting {', '.join(scripts)}, and scoring a week of their traffic…")
        for name, script in scripts.items():
            _build(
                name, [*(_examples() if name == PERSONA else []), *script.examples], script.contract
            )
        say(f"Scored {stand_ins.play(scripts):,} replies. {_STAGED}")
        say("Sign in with the key below. Ctrl-C stops the demo and deletes its data.\n")
        show_banner(f"Demo. {_STAGED}")
        run_server(_HOST, port)


def _examples() -> list[str]:
    return (DATA / "replies.txt").read_text("utf-8").splitlines()


def _build(name: str, examples: list[str], contract: "ContractChange") -> "BuildStatus":
    from voicedrift.cli.progress import reach_workers, run_build
    from voicedrift.personas import builds
    from voicedrift.schemas import Example, Sources

    sources = Sources(examples=[Example(text=text) for text in examples])
    reach_workers(builds=True)
    return run_build(builds.add(name, sources, contract))


def _describe(build: "BuildStatus") -> str:
    from voicedrift.personas import queries as persona_queries

    traits = (persona_queries.detail(build.persona).health or {})["traits"]
    return "\n   ".join([f"Version {build.version}, from {build.members} replies.", *traits])


def _conversation() -> list[str]:
    lines = (DATA / "conversation.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line)["text"] for line in lines]


def _slipping_reply() -> str:
    return " ".join(_conversation()[turn] for turn in (0, 7))


def _stream(show: Callable[[str], None]) -> dict[str, str | None]:
    """As any OpenAI client would. Shows each sentence as it arrives."""
    import httpx2

    from voicedrift.cli.stand_ins import ScriptedLlm
    from voicedrift.operations import keys
    from voicedrift.personas.service import set_contract
    from voicedrift.schemas import ContractChange
    from voicedrift.web import server
    from voicedrift.web.app import create_app

    set_contract(PERSONA, ContractChange(action="block", release="sentence"))
    key = keys.create(keys.NewKey(name="demo", scope="chat")).key
    body = {"model": "stand-in", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    text, shown = "", 0
    error: dict[str, str] = {}
    with (
        ScriptedLlm({}, _slipping_reply()),
        server.in_background(create_app(), _HOST) as url,
        httpx2.Client(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http,
        http.stream("POST", f"{url}/openai/{PERSONA}/v1/chat/completions", json=body) as answer,
    ):
        for line in answer.iter_lines():
            chunk = json.loads(line.removeprefix("data:")) if line.endswith("}") else {}
            text += "".join(choice["delta"]["content"] for choice in chunk.get("choices", []))
            error = chunk.get("error", error)
            if text[shown:].endswith((".", "?")):
                show(f"passed:   {text[shown:].strip()}")
                shown = len(text)
    if error:
        show(f"withheld: {shorten(_slipping_reply()[shown:].strip(), 70)}")
        show(f"          {error['code']}: {error['message']}")
    set_contract(PERSONA, ContractChange(action="warn"))
    return {"text": text, "error": error.get("code")}


def _converse() -> list["Verdict"]:
    from voicedrift.client import Client

    client = Client()
    return [
        client.check(PERSONA, text, f"turn-{turn}", "demo", turn=turn, timeout=60)
        for turn, text in enumerate(_conversation(), 1)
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
