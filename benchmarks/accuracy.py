"""How often alerts are right: `python -m benchmarks.accuracy [DIR] [--minilm]`.

DIR holds the folders `bots`, `eval` and `shift`. Without it, only the bundled bots are measured.
"""

import argparse
import random
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import bot_accuracy, sentence_release, settling, slow_drift
from benchmarks.bot_sets import BUNDLED, read_bots
from benchmarks.timing import table
from benchmarks.voice_sets import (
    NEW_TOPIC,
    PERSONA_SETS,
    PRESETS,
    STEADY_SETS,
    THRESHOLD,
    enrol,
    figures,
    groups,
    read_sets,
    scores_of,
    tenths,
    texts,
)
from voicedrift.errors import InvalidInput
from voicedrift.voice import Sample
from voicedrift.voice.learning import learn

SEEDS = range(3)


def measure(voice_set, embed):
    """For each method, its figures averaged over the set's voices."""
    found = {}
    vectors = embed and embed(texts(voice_set.test))
    for voice in voice_set.voices:
        solo, cast = (
            enrol(voice_set, voice, cast).score(texts(voice_set.test), explain_above=1)
            for cast in (False, True)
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


def after_calibrating(voice_set, voice, seed):
    """Figures on half of the test groups, after learning from the other half without labels."""
    pick = random.Random(seed)
    names = sorted(set(groups(voice_set.test)))
    logged = set(pick.sample(names, len(names) // 2))
    own = [row for row in voice_set.test if row.group in logged and row.voice == voice]
    others = [row for row in voice_set.test if row.group in logged and row.voice != voice]
    log = own + pick.sample(others, round(len(own) / 9))
    built = enrol(voice_set, voice)
    try:
        learnt = learn(built, [Sample(row.text, None, row.group) for row in log]).fingerprint
    except InvalidInput:
        learnt = built
    rest = [row for row in voice_set.test if row.group not in logged]
    owns = np.array([row.voice == voice for row in rest])
    return [*figures(scores_of(learnt, texts(rest)), owns), 100 * (learnt is built)]


def report_calibrating(voice_set):
    trials = [after_calibrating(voice_set, v, seed) for v in voice_set.voices for seed in SEEDS]
    table(
        f"Percent, on {NEW_TOPIC} after `calibrate` on a log with a tenth off voice",
        ["EER", "false alarms", "caught", "log refused"],
        [tenths(np.mean(trials, axis=0)[[0, 2, 4, 5]])],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path)
    parser.add_argument("--minilm", action="store_true", help="add the centroid on MiniLM (slow)")
    arguments = parser.parse_args()
    folder, bots = arguments.folder, {"ten bundled": read_bots(BUNDLED)}
    if folder is None:
        return bot_accuracy.report(bots)
    sets, shifted = read_sets(folder / "eval"), read_sets(folder / "shift")
    bots = {"five others": read_bots(folder / "bots"), **bots}
    bot_accuracy.report(bots)
    bot_accuracy.report_breaks(folder / "bots" / "breaks.jsonl")
    report_sets(sets, import_module("benchmarks.minilm").embed if arguments.minilm else None)
    settling.report_new_subjects({NEW_TOPIC: sets[NEW_TOPIC], **shifted})
    settling.report_broken({name: (sets | shifted)[name] for name in (*STEADY_SETS, "roles")}, bots)
    report_calibrating(sets[NEW_TOPIC])
    sentence_release.report(bots, {name: sets[name] for name in STEADY_SETS})
    slow_drift.report_conversations(sets)
    return slow_drift.report_personas(sets)


if __name__ == "__main__":
    main()
