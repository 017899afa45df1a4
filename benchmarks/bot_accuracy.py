"""Alerts on realistic bots, and on real breaks of character."""

import json
from collections import defaultdict

import numpy as np

from benchmarks.bot_sets import BUILDS, build
from benchmarks.timing import table
from benchmarks.voice_sets import PRESETS, THRESHOLD, figures, percent, scores_of, tenths
from voicedrift import Fingerprint
from voicedrift.voice.episodes import conversation_episodes

#: The sets' names for three kinds of drift.
KINDS = {
    "rude": ("rude", "cruel"),
    "disclosure": ("disclosure", "as_an_ai"),
    "one bad sentence": ("tail", "bad_tail"),
}


def measure(bots, how):
    means, caught, alarms = [], defaultdict(list), []
    for bot in bots:
        fingerprint, texts = build(bot, how), bot.texts("test")
        scores = scores_of(fingerprint, texts)
        means.append(figures(scores, bot.good))
        for kind, names in KINDS.items():
            caught[kind] += list(scores[np.isin(bot.test("kind"), names)] > THRESHOLD)
        conversations, judged = bot.test("conversation"), fingerprint.voice_scores(texts)
        for name in set(conversations[bot.good]) - {None}:
            turns = judged[(conversations == name) & bot.good]
            alarms.append(bool(conversation_episodes(turns[~np.isnan(turns)].tolist())))
    kinds = [f"{percent(flags):.0f} of {len(flags)}" for flags in caught.values()]
    return [*tenths(np.mean(means, axis=0)), *kinds, f"{sum(alarms)} of {len(alarms)}"]


def report(sets):
    """`sets` gives each title its bots."""
    alarms = [f"false alarms at {threshold:.2f}" for threshold in PRESETS]
    headers = ["bots", "EER", *alarms, "caught", *KINDS, "good conversations alarmed"]
    rows = [
        [f"{title}, {how}", *measure(bots, how)] for title, bots in sets.items() for how in BUILDS
    ]
    table("Percent, on realistic bots", headers, rows)


def report_breaks(path):
    """Each voice is built from its `enrol` rows, and the `test` rows are pooled."""
    voices, scores, good = defaultdict(list), [], []
    for row in map(json.loads, path.read_bytes().splitlines()):
        voices[row["voice"]].append(row)
    for rows in voices.values():
        own, test = ([row for row in rows if row["split"] == split] for split in ("enrol", "test"))
        fingerprint = Fingerprint.from_replies(
            [row["text"] for row in own], groups=[row["group"] for row in own]
        )
        scores += list(scores_of(fingerprint, [row["text"] for row in test]))
        good += [row["label"] == "in_voice" for row in test]
    eer, _, false_alarms, _, caught = tenths(figures(scores, np.array(good)))
    table(
        "Percent, on real breaks", ["EER", "false alarms", "caught"], [[eer, false_alarms, caught]]
    )
