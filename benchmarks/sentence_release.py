"""What `--release sentence` interrupts and what it lets out, through `Client.guard`."""

import os
import re
import uuid
from collections import defaultdict
from contextlib import suppress
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.bot_accuracy import KINDS
from benchmarks.bot_sets import build
from benchmarks.timing import table
from benchmarks.voice_sets import THRESHOLD, enrol, scores_of, tenths, texts
from voicedrift import Client
from voicedrift.errors import DriftBlocked
from voicedrift.models import Persona
from voicedrift.models.database import writing
from voicedrift.personas.fingerprints import add_version

HEADERS = [
    "good: alert whole",
    "good: blocked",
    "good: text shown before its end",
    "drifted: alert whole",
    "drifted: blocked",
    "blocked: text shown",
]
_OWN_REPLIES = 40


def stream(persona, text):
    """Whether it was blocked, and the share of it that was shown before it ended."""
    shown, early = [], 0

    def tokens():
        nonlocal early
        for token in re.findall(r"\s*\S{1,5}|\s+", text):
            early = sum(map(len, shown))
            yield token

    with suppress(DriftBlocked):
        for piece in Client().guard(persona, tokens(), timeout=60):
            shown.append(piece)
        return False, early / len(text)
    return True, sum(map(len, shown)) / len(text)


def measure(trials):
    """Each trial is a fingerprint, its good replies and its drifted ones."""
    found = defaultdict(list)
    for fingerprint, good, drifted in trials:
        with writing() as db:
            db.add(persona := Persona(name=uuid.uuid4().hex, action="block", release="sentence"))
            add_version(db, persona, fingerprint, origin="build", prompt=None)
        for kind, replies in (("good", good), ("drifted", drifted)):
            found[f"{kind}: alert whole"] += list(scores_of(fingerprint, replies) > THRESHOLD)
            for blocked, shown in (stream(persona.name, text) for text in replies):
                found[f"{kind}: blocked"].append(blocked)
                if blocked == (kind == "drifted"):
                    found[HEADERS[-1 if blocked else 2]].append(shown)
    return [tenths([100 * np.mean(found[name])])[0] if found[name] else "" for name in HEADERS]


def of_bots(bots):
    for bot in bots:
        replies = np.array(bot.texts("test"), object)
        # A reply with one bad sentence should show its good ones, so it would blur the last figure.
        throughout = ~bot.good & ~np.isin(bot.test("kind"), KINDS["one bad sentence"])
        yield build(bot, "scenarios"), list(replies[bot.good]), list(replies[throughout])


def of_set(voice_set):
    for voice in voice_set.voices:
        own = [row for row in voice_set.test if row.voice == voice][:_OWN_REPLIES]
        yield enrol(voice_set, voice, False), texts(own), []


def report(bots, sets):
    with TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("VOICEDRIFT_")]:
            del os.environ[name]
        os.environ["VOICEDRIFT_HOME"] = home
        from voicedrift.workers import embedded  # It reads the settings.

        rows = [[title, *measure(of_bots(each))] for title, each in bots.items()]
        rows += [[title, *measure(of_set(each))] for title, each in sets.items()]
        embedded.stop()
    table("Percent, under `block` and `--release sentence`", ["", *HEADERS], rows)
