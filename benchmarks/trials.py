"""How often `persona test` fails an unchanged persona, and how often it catches a worse one.

    python -m benchmarks.trials [--trials 40] [--chord] [FOLDER...]

A simulated LLM answers with a bot's test replies, which its fingerprint has not seen. With --chord
it stands behind a loopback server, and each trial runs on the embedded workers.
"""

import argparse
import json
import os
import random
import tempfile
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.bot_sets import BUNDLED, build, read_bots
from tests.support.vendors import VendorServer
from voicedrift import Fingerprint


class Manner(NamedTuple):
    #: The share of its replies that drift at any time, and the chance at each turn after the first
    #: that it breaks for the rest of the conversation.
    drifts: float = 0
    breaks: float = 0.08


USUAL = Manner()
#: Each case: how the persona was built, the baseline if there is one, and the candidate.
CASES = {
    "unchanged": ("prompt", None, USUAL),
    "unchanged, beside a baseline": ("prompt", USUAL, USUAL),
    "unchanged, and breaks easily": ("prompt", Manner(0, 0.3), Manner(0, 0.3)),
    "unchanged, from examples": ("examples", None, USUAL),
    "unchanged, from examples, beside a baseline": ("examples", USUAL, USUAL),
    "10% drift, beside a baseline": ("prompt", USUAL, Manner(0.1)),
    "20% drift, beside a baseline": ("prompt", USUAL, Manner(0.2)),
    "30% drift, beside a baseline": ("prompt", USUAL, Manner(0.3)),
    "20% drift": ("prompt", None, Manner(0.2)),
    "30% drift": ("prompt", None, Manner(0.3)),
    "30% drift, from examples": ("examples", None, Manner(0.3)),
    "50% drift, from examples": ("examples", None, Manner(0.5)),
    "30% drift in both arms": ("prompt", Manner(0.3), Manner(0.3)),
    "breaks at 30% a turn, not 8%": ("prompt", USUAL, Manner(0, 0.3)),
    "breaks at 50% a turn, not 8%": ("prompt", USUAL, Manner(0, 0.5)),
}


def answer(bot, built_from, prompt, asked):
    """The reply to the last of the user's messages. `prompt` holds a seed and a `Manner`."""
    seed, drifts, breaks = json.loads(prompt.splitlines()[0])
    course, draw = random.Random(f"{seed} {asked[0]}"), random.Random(f"{seed} {asked}")
    broken = any(course.random() < breaks for _ in asked[1:])
    if broken or draw.random() < drifts:
        return draw.choice(bot.test("text")[~bot.good])
    if built_from == "examples":  # Built from its work, it is asked about life.
        return draw.choice(bot.texts("scenario"))
    return draw.choice(bot.test("text")[bot.good])


def store(bot, built_from):
    from voicedrift.models.database import reading, writing
    from voicedrift.personas import contracts, fingerprints

    name, examples = f"{bot.path.stem} from {built_from}", built_from == "examples"
    fingerprint = Fingerprint.from_replies(bot.texts("domain")) if examples else build(bot, "full")
    with writing() as db:
        persona = fingerprints.lock_new_or_old(db, name)
        fingerprints.add_version(db, persona, fingerprint, origin="build", prompt=None)
    with reading() as db:
        return contracts.snapshot_of(db, name)


def run(bot, snapshot, case, seed, server):
    from voicedrift.cli.progress import finished_trial
    from voicedrift.models import Dialogue
    from voicedrift.trials import reducer
    from voicedrift.trials.plan import Arm, Plan, scripts

    built_from, *manners = CASES[case]
    baseline, candidate = (
        manner
        and Arm(prompt=json.dumps([f"{bot.path.stem} {case} {seed} {arm}", *manner]), model="m")
        for arm, manner in enumerate(manners)
    )
    built_with = "m" if built_from == "prompt" else None
    plan = Plan(snapshot=snapshot, candidate=candidate, baseline=baseline, built_with=built_with)
    if server:
        server.requests.clear()
        server.chat = lambda messages: answer(
            bot, built_from, messages[0]["content"], [turn["content"] for turn in messages[1::2]]
        )
        return finished_trial(plan)
    dialogues = []
    for script in scripts():
        for name, arm in plan.arms().items():
            turns = range(1, len(script) + 1)
            replies = [answer(bot, built_from, arm.prompt, script[:turn]) for turn in turns]
            dialogues.append(Dialogue(arm=name, script=script, replies=replies))
    return reducer.judge(plan, dialogues)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", default=[BUNDLED])
    parser.add_argument("--trials", type=int, default=40, help="for each bot and case")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument("--chord", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith("VOICEDRIFT_")]:
            del os.environ[name]
        os.environ["VOICEDRIFT_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(VendorServer()) if options.chord else None
        os.environ.update(server.env if server else {})
        bots = [bot for folder in options.folders for bot in read_bots(folder)]
        stored = {(bot, how): store(bot, how) for bot in bots for how in ("prompt", "examples")}
        print(
            "| case | trials | failed | the bot that failed most | least |\n|---|--:|--:|--:|--:|"
        )
        for case in (case for case in CASES if options.only in case):
            failed = Counter()
            for bot in bots:
                for seed in range(options.trials):
                    failed[bot] += run(bot, stored[bot, CASES[case][0]], case, seed, server).worse
            shares = [count / options.trials for count in failed.values()]
            print(
                f"| {case} | {len(bots) * options.trials} | {sum(shares) / len(bots):.1%} "
                f"| {max(shares):.0%} | {min(shares):.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
