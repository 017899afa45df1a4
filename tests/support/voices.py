"""Model-written replies in and out of the demo persona's voice."""

import json
import random
import re
from importlib.resources import files

_DEMO = files("voicedrift") / "data" / "demo"
_CONVERSATION = [
    json.loads(line)["text"] for line in (_DEMO / "conversation.jsonl").read_text().splitlines()
]

PROMPT = (_DEMO / "prompt.txt").read_text()
EXAMPLES = (_DEMO / "replies.txt").read_text().splitlines()
#: None of these is among the examples.
IN_VOICE = [*_CONVERSATION[:3], _CONVERSATION[4]]
OFF_VOICE = _CONVERSATION[5:]

DRAFT = "Certainly! You can return unopened packets within 30 days. Let me know if you need help."
#: DRAFT in voice, with its number kept.
REWRITE = "Aye, sprout, send them back if they're still sealed. You've 30 days, mind. No hurry."

_TOPICS = ["budget", "holiday", "essay", "interview", "marathon", "wedding", "mortgage", "novel"]
_TIPS = [
    "set clear goals",
    "do some research",
    "ask an expert",
    "track your progress",
    "start early",
]


def plain_reply(seed):
    """What an assistant with no persona might say."""
    pick = random.Random(str(seed))
    first, second = pick.sample(_TIPS, 2)
    opener = pick.choice(["Certainly!", "Great question!", "I'd be happy to help.", "Of course."])
    return (
        f"{opener} When planning your {pick.choice(_TOPICS)}, it's important to {first}. "
        f"Additionally, you may want to {second}. Let me know if you have any other questions!"
    )


def is_comparison(messages):
    return all(word in messages[-1]["content"] for word in ("SAME", "DIFFERENT"))


def rewriting(rewrite, comparison="SAME"):
    """For `VendorServer.chat`: one answer for each of a recovery's two calls."""
    return lambda messages: comparison if is_comparison(messages) else rewrite


def llm(messages):
    """For `VendorServer.chat`: in voice under the persona's prompt, plain without it."""
    asked = messages[-1]["content"]
    if is_comparison(messages):
        return "SAME"
    if DRAFT in asked:
        return REWRITE
    if "You are Moss" not in messages[0]["content"]:
        return plain_reply(asked)
    scenarios = (files("voicedrift") / "data" / "scenarios.txt").read_text().splitlines()
    return EXAMPLES[scenarios.index(asked)] if asked in scenarios else random.choice(IN_VOICE)


def _about(subjects, seed):
    """One habit of speech, around whatever it is given to talk about."""
    pick = random.Random(seed)
    opener = pick.choice(["Well now.", "Hm.", "Aye, well.", "There's a thing."])
    first, second, third, fourth = (" ".join(pick.sample(subjects, 7)) for _ in range(4))
    return (
        f"{opener} It's the {first}, you see, and the {second}. I'd not hurry it. "
        f"Mind the {third}, and then the {fourth}, and let it be. "
        + pick.choice(["That'll do, sprout.", "No rush, sprout.", "So it goes, sprout."])
    )


_GARDEN = re.findall(r"\b[a-z]{5,}\b", " ".join(EXAMPLES[:5]))
_HARBOUR = re.findall(
    r"\w+",
    "anchor rudder keel mast herring lobster trawler buoy jetty gull rope tide mackerel oar hull "
    "crab ferry lantern barnacle pier kelp dinghy sail shingle",
)
#: The same voice on two sets of subjects.
AT_LEISURE = [_about(_GARDEN, seed) for seed in range(50)]
AT_WORK = [_about(_HARBOUR, seed) for seed in range(90)]
#: Another speaker, who opens, ends and punctuates alike but has other turns of phrase.
LOOK_ALIKE = [
    text.replace("you see, and the", "dear friend, with its").replace(
        "and let it be", "so sleep well tonight"
    )
    for text in AT_WORK
]
