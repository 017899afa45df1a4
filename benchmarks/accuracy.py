"""How often alerts are right: `python -m benchmarks.accuracy DIR [--minilm]`."""

import argparse
import random
from importlib import import_module

import numpy as np

from benchmarks.timing import table
from benchmarks.voice_sets import (
    NEW_TOPIC,
    PERSONA_SETS,
    STEADY_SETS,
    enrol,
    groups,
    percent,
    read_sets,
    tenths,
    texts,
)
from voicedrift import Fingerprint
from voicedrift.errors import InvalidInput
from voicedrift.text import quoted_phrases
from voicedrift.voice.learning import learn

THRESHOLD = 0.30
PRESETS = (0.20, THRESHOLD, 0.45)
SEEDS = range(3)


def equal_error_rate(own, others):
    cuts = np.unique(np.concatenate((own, others)))
    false_alarms = 1 - np.searchsorted(np.sort(own), cuts, "right") / len(own)
    misses = np.searchsorted(np.sort(others), cuts, "right") / len(others)
    best = np.abs(false_alarms - misses).argmin()
    return 50 * (false_alarms[best] + misses[best])


def figures(values, own):
    """EER, false alarms at each preset, and the share of other voices caught."""
    values = np.asarray(values)
    alarms = [percent(values[own] > threshold) for threshold in PRESETS]
    return [equal_error_rate(values[own], values[~own]), *alarms, percent(values[~own] > THRESHOLD)]


def scored(fingerprint, rows):
    """A reply that is not judged scores 0, so it counts as not flagged."""
    return fingerprint.score(texts(rows), explain_above=1)


def measure(voice_set, embed):
    """For each method, its figures averaged over the set's voices."""
    found = {}
    vectors = embed and embed(texts(voice_set.test))
    for voice in voice_set.voices:
        solo, cast = (
            scored(enrol(voice_set, voice, cast), voice_set.test) for cast in (False, True)
        )
        methods = {
            "centroid": [score.distance for score in solo],
            "solo": [score.score for score in solo],
            "cast": [score.score for score in cast],
        }
        if embed:
            centroid = embed(texts(voice_set.enrolment(voice))).mean(axis=0)
            methods["MiniLM centroid"] = 1 - vectors @ centroid / np.linalg.norm(centroid)
        for method, values in methods.items():
            found.setdefault(method, []).append(figures(values, voice_set.owns(voice)))
    return {method: np.mean(rows, axis=0) for method, rows in found.items()}


def report_sets(sets, embed):
    results = {name: measure(voice_set, embed) for name, voice_set in sets.items()}
    methods = list(next(iter(results.values())))
    averages = {
        "persona sets": PERSONA_SETS,
        f"persona sets but {NEW_TOPIC}": STEADY_SETS,
        f"all but {NEW_TOPIC}": set(sets) - {NEW_TOPIC},
        "all sets": sets,
    }
    for title, names in averages.items():
        if members := [results[name] for name in names if name in sets]:
            results[title] = {m: np.mean([one[m] for one in members], axis=0) for m in methods}

    columns = {"EER": 0, "false alarms": 2, "caught": 4}
    headers = [f"{figure}, {method}" for figure in columns for method in methods]
    rows = [
        [name, *tenths(result[method][column] for column in columns.values() for method in methods)]
        for name, result in results.items()
    ]
    table(f"Percent; false alarms and caught at {THRESHOLD:.2f}", ["set", *headers], rows)
    usual = results[f"all but {NEW_TOPIC}"]
    table(
        f"In-voice replies flagged, all sets but {NEW_TOPIC}",
        ["threshold", *(f"{threshold:.2f}" for threshold in PRESETS)],
        [[method, *tenths(usual[method][1:4])] for method in ("solo", "cast")],
    )


def after_new_topics(voice_set, voice, seed):
    """Figures on half of the test groups, after each way of using the other half."""
    pick = random.Random(seed)
    names = sorted(set(groups(voice_set.test)))
    logged = set(pick.sample(names, len(names) // 2))
    own = [row for row in voice_set.test if row.group in logged and row.voice == voice]
    others = [row for row in voice_set.test if row.group in logged and row.voice != voice]
    log = own + pick.sample(others, round(len(own) / 9))
    mixed = voice_set.enrolment(voice)[10:] + pick.sample(own, 10)

    built = enrol(voice_set, voice)
    try:
        learnt = learn(built, texts(log), groups=groups(log)).fingerprint
    except InvalidInput:
        learnt = built
    rest = [row for row in voice_set.test if row.group not in logged]
    owns = np.array([row.voice == voice for row in rest])
    return [
        [*figures([score.score for score in scored(each, rest)], owns), 100 * (each is built)]
        for each in (Fingerprint.from_replies(texts(mixed), groups=groups(mixed)), learnt)
    ]


def report_new_topics(voice_set):
    trials = [after_new_topics(voice_set, v, seed) for v in voice_set.voices for seed in SEEDS]
    ways = ("10 of the 50 replies from the traffic", "calibrated on a log, a tenth off voice")
    rows = [
        [way, *tenths(row[[0, 2, 4, 5]])] for way, row in zip(ways, np.mean(trials, 0), strict=True)
    ]
    table(NEW_TOPIC, ["fingerprint", "EER", "false alarms", "caught", "log refused"], rows)


def refuses(fingerprint, rows):
    try:
        learn(fingerprint, texts(rows))
    except InvalidInput:
        return True
    return False


def quotes_matter(fingerprint, rows):
    """For each alert that quotes phrases: whether the reply scores lower without them."""
    before, shortened = [], []
    scores = fingerprint.score(texts(rows), explain_above=THRESHOLD)
    for text, score in zip(texts(rows), scores, strict=True):
        if phrases := quoted_phrases(score.reasons):
            for phrase in phrases:
                text = text.replace(f" {phrase}", "").replace(phrase, "")
            before.append(score.score)
            shortened.append(text)
    return list(fingerprint.voice_scores(shortened) < before)


def report_safeguards(sets):
    rows = []
    for name in (name for name in PERSONA_SETS if name in sets):
        voice_set, refused, lowered = sets[name], [], []
        for place, voice in enumerate(voice_set.voices):
            stranger = [row for row in voice_set.test if row.voice == voice_set.voices[place - 1]]
            refused.append(refuses(enrol(voice_set, voice), stranger))
            lowered += quotes_matter(enrol(voice_set, voice), voice_set.test[::3])
        rows.append([name, f"{sum(refused)} of {len(refused)}", *tenths([percent(lowered)])])
    headers = ["set", "logs of another voice refused", "percent lower without the quoted phrases"]
    table("Safeguards", headers, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--minilm", action="store_true", help="add the centroid on MiniLM (slow)")
    arguments = parser.parse_args()
    sets = read_sets(arguments.folder)
    report_sets(sets, import_module("benchmarks.minilm").embed if arguments.minilm else None)
    if NEW_TOPIC in sets:
        report_new_topics(sets[NEW_TOPIC])
    report_safeguards(sets)


if __name__ == "__main__":
    main()
