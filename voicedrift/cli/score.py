"""`voicedrift score`"""

import sys
from typing import TYPE_CHECKING

import click

from voicedrift.cli.output import BLOCKED, json_option, print_json, say

if TYPE_CHECKING:
    from voicedrift.schemas import Verdict


@click.command()
@click.argument("name")
@click.argument("text")
@click.option("--id", "reply_id", help="The reply's id. The same id gives the same verdict.")
@click.option("--conversation", help="The conversation's id, for following slow drift.")
@click.option("--timeout", type=float, default=120, show_default=True, help="Seconds to wait.")
@json_option
def score(
    name: str,
    text: str,
    reply_id: str | None,
    conversation: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Score one reply and act on it. With TEXT as -, read standard input."""
    from concurrent.futures import ThreadPoolExecutor, wait

    from voicedrift.broker.queues import LIVE
    from voicedrift.cli.progress import Poller, reach_workers
    from voicedrift.client import Client

    if text == "-":
        from voicedrift.chatlogs import read_text

        text = read_text("-").rstrip("\n")
    reach_workers(schedule=False)
    threads, poller = ThreadPoolExecutor(1), Poller(LIVE, "the reply is queued")
    asked = threads.submit(Client().check, name, text, reply_id, conversation, timeout=timeout)
    while not wait([asked], 1).done:
        poller.wait()
    verdict = asked.result()
    print_json(verdict) if as_json else _print(verdict)
    sys.exit(BLOCKED if verdict.outcome == "blocked" else 0)


def _print(verdict: "Verdict") -> None:
    score = f"score {verdict.score:.2f}" if verdict.judged else "too little text to judge"
    say(
        f"{verdict.outcome}: {score} (threshold {verdict.threshold:.2f}, "
        f"distance {verdict.distance:.2f})"
    )
    for reason in verdict.reasons:
        say(f"  - {reason}")
    if verdict.recovery:
        say(f"{verdict.recovery} The draft scored {verdict.original_score:.2f}.\n\n{verdict.text}")
