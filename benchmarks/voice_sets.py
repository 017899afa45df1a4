"""Sets of labelled voices: a folder of JSON Lines files with rows {voice, split, group, text}."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voicedrift import Fingerprint

NEW_TOPIC = "tones-new-topic"
#: The sets whose voices are chatbot personas. In all but NEW_TOPIC, enrolment is like the traffic.
STEADY_SETS = ("tones", "tones-tuned", "characters", "coding")
PERSONA_SETS = (*STEADY_SETS, NEW_TOPIC)
ENROLLED = 50
THRESHOLD = 0.30
PRESETS = (0.20, THRESHOLD, 0.45)


class Row(NamedTuple):
    voice: str
    split: str
    group: str
    text: str


class VoiceSet(NamedTuple):
    enrol: tuple[Row, ...]
    test: tuple[Row, ...]

    @property
    def voices(self):
        return sorted({row.voice for row in self.enrol})

    def enrolment(self, voice):
        return [row for row in self.enrol if row.voice == voice][:ENROLLED]

    def owns(self, voice):
        return np.array([row.voice == voice for row in self.test])


def read_sets(folder):
    sets = {}
    for path in sorted(Path(folder).glob("*.jsonl")):
        records = map(json.loads, path.read_bytes().splitlines())
        rows = [Row(*(record[field] for field in Row._fields)) for record in records]
        splits = (tuple(row for row in rows if row.split == split) for split in VoiceSet._fields)
        sets[path.stem] = VoiceSet(*splits)
    if not sets:
        raise SystemExit(f"There are no .jsonl files in {folder}; see docs/accuracy.md.")
    return sets


def texts(rows):
    return [row.text for row in rows]


def groups(rows):
    return [row.group for row in rows]


@cache
def enrol(voice_set, voice, cast=False):
    """Solo uses the voice's own rows alone; cast adds the other voices' as contrast."""
    own = voice_set.enrolment(voice)
    contrast = [row for row in voice_set.enrol if cast and row.voice != voice]
    return Fingerprint.from_replies(texts(own), texts(contrast), groups(own))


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


def scores_of(fingerprint, replies):
    """A reply that is not judged scores 0, so it counts as not flagged."""
    return np.nan_to_num(fingerprint.voice_scores(replies))


def percent(flags):
    return 100 * float(np.mean(flags))


def tenths(values):
    return [f"{value:.1f}" for value in values]
