"""How soon slow drift is caught, on simulated traffic."""

import numpy as np

from benchmarks.timing import table
from benchmarks.voice_sets import STEADY_SETS, enrol, percent, tenths, texts
from voicedrift.voice.episodes import PERSONA_WINDOW, conversation_episodes, persona_episodes

TURNS, CONVERSATIONS, WITHIN = 30, 400, 3
WINDOWS, SWAP_WITHIN = 28, (100, 1000)
MODES = {"solo": False, "cast": True}


def score_pools(voice_set, cast):
    """For each voice's fingerprint: its own judged scores, and those of each other voice."""
    for voice in voice_set.voices:
        scores = enrol(voice_set, voice, cast).voice_scores(texts(voice_set.test))
        pools = {one: scores[voice_set.owns(one) & ~np.isnan(scores)] for one in voice_set.voices}
        yield pools.pop(voice), list(pools.values())


def simulate(voice_set, cast, find, length, count):
    """Whether each steady run alarms, and how many replies after a mid-way switch the alarm came.

    Replies are drawn independently, with replacement. An alarm before the switch is no catch.
    """
    draw, half = np.random.default_rng(0).choice, length // 2
    alarmed, delays = [], []
    for own, others in score_pools(voice_set, cast):
        for run in range(count):
            alarmed.append(bool(find(draw(own, length).tolist())))
            switched = [*draw(own, half), *draw(others[run % len(others)], half)]
            alarms = [episode.alarm for episode in find(switched) if episode.alarm >= half]
            delays.append(alarms[0] - half + 1 if alarms else np.inf)
    return alarmed, np.array(delays)


def report_conversations(sets):
    found = {}
    for name in (name for name in STEADY_SETS if name in sets):
        found[name] = []
        for cast in MODES.values():
            alarmed, delays = simulate(
                sets[name], cast, conversation_episodes, TURNS, CONVERSATIONS
            )
            found[name] += [percent(alarmed), percent(delays <= WITHIN), percent(delays < np.inf)]
    found["average"] = np.mean(list(found.values()), axis=0)
    figures = ("steady alarm", f"caught within {WITHIN}", "caught by the end")
    headers = [f"{figure}, {mode}" for mode in MODES for figure in figures]
    rows = [[name, *tenths(row)] for name, row in found.items()]
    table(f"Percent of {TURNS}-turn conversations", ["set", *headers], rows)


def report_personas(sets):
    rows = []
    for name in (name for name in ("models", *STEADY_SETS) if name in sets):
        for mode, cast in MODES.items():
            alarmed, delays = simulate(sets[name], cast, persona_episodes, PERSONA_WINDOW, WINDOWS)
            shares = [percent(alarmed), *(percent(delays <= limit) for limit in SWAP_WITHIN)]
            rows.append([f"{name}, {mode}", *tenths(shares)])
    headers = ["set", "steady alarm", *(f"caught within {n:,}" for n in SWAP_WITHIN)]
    table(f"Percent of a persona's windows of {PERSONA_WINDOW:,} replies", headers, rows)
