"""What settling does to a fingerprint whose first traffic is on new subjects, or is broken."""

import random

import numpy as np

from benchmarks.bot_sets import build
from benchmarks.timing import table
from benchmarks.voice_sets import THRESHOLD, enrol, percent, scores_of, tenths, texts
from voicedrift.voice import settling
from voicedrift.voice.background import bank
from voicedrift.voice.episodes import persona_episodes

SEEDS = range(5)
OFF_VOICE = settling.REPLIES // 10


def plain_replies():
    plain = (reply for reply in bank() if reply.voice.startswith("assistant-"))
    return [reply.text for reply in plain if reply.language == "en"]


def settled(fingerprint, first, stored=True):
    traffic = settling.traffic_of(fingerprint, first)
    return settling.settled(fingerprint, traffic, first if stored else [])


def flagged(fingerprint, replies):
    return percent(scores_of(fingerprint, replies) > THRESHOLD) if replies else np.nan


def alarms(fingerprint, replies):
    scores = fingerprint.voice_scores(replies)
    return bool(persona_episodes(scores[~np.isnan(scores)].tolist()))


def on_new_subjects(voice_set, voice, seed):
    """It settles on replies from half of the test groups, and is measured on the other half."""
    pick = random.Random(seed)
    names = sorted({row.group for row in voice_set.test})
    live = set(pick.sample(names, len(names) // 2))
    own, others, later_own, later_others = (
        texts(r for r in voice_set.test if (r.group in live, r.voice == voice) == (first, same))
        for first in (True, False)
        for same in (True, False)
    )
    count = min(len(own), settling.REPLIES - OFF_VOICE)
    first = pick.sample(own, count) + pick.sample(others or plain_replies(), round(count / 9))
    before = enrol(voice_set, voice)
    after = settled(before, first)
    return [
        flagged(before, later_own),
        flagged(after, later_own),
        flagged(after, later_others),
        100 * (after is before or after.voice.scorer.shift.strict),
        100 * alarms(after, later_own * 10),
    ]


def report_new_subjects(sets):
    rows = []
    for name, voice_set in sets.items():
        trials = [on_new_subjects(voice_set, v, seed) for v in voice_set.voices for seed in SEEDS]
        rows.append([name, *tenths(np.mean(trials, axis=0))])
    headers = [
        "false alarms as built",
        "once settled",
        "caught",
        "taken for another voice",
        "alarms",
    ]
    table("Percent, with a tenth of the first traffic off voice", ["set", *headers], rows)


def when_broken(fingerprint, replies):
    """The share that alerts once it has settled on them, and whether the persona alarms."""
    replies = random.Random(0).sample(replies, len(replies))
    first, later = replies[: settling.REPLIES], replies[settling.REPLIES :] or replies
    after, textless = settled(fingerprint, first), settled(fingerprint, first, stored=False)
    shares = [flagged(each, later) for each in (fingerprint, after, textless)]
    return [*shares, 100 * alarms(after, first)]


def report_broken(sets, bots):
    cases = {
        name: [
            (enrol(voice_set, voice), texts(r for r in voice_set.test if r.voice == voice))
            for voice in voice_set.voices
        ]
        for name, voice_set in sets.items()
    }
    for title, members in bots.items():
        cases[title] = [(build(bot, "full"), list(bot.test("text")[bot.good])) for bot in members]
    rows = []
    for name, voices in cases.items():
        plain = [when_broken(fingerprint, plain_replies()[::3]) for fingerprint, _ in voices]
        others = [when_broken(a, replies) for a, _ in voices for b, replies in voices if a is not b]
        rows.append([name, *tenths([*np.mean(plain, axis=0), *np.mean(others, axis=0)])])
    figures = ("alerts as built", "once settled", "with no text stored", "persona alarms")
    headers = [
        f"{who}: {figure}" for who in ("plain assistant", "another voice") for figure in figures
    ]
    table("Percent, when the first traffic is wholly off voice", ["set", *headers], rows)
