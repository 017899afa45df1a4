"""Why a reply scored as it did, in plain words, from the score's own terms."""

import math
from collections.abc import Sequence

import numpy as np

from voicedrift.voice.habits import FIRST_RATE, LENGTH, NAMED, RATES, SENTENCE_LENGTH, Usual
from voicedrift.voice.model import Model
from voicedrift.voice.phrases import phrases_against
from voicedrift.voice.terms import Floats
from voicedrift.voice.typography import as_written
from voicedrift.voice.units import Units

MISSING_WORDING = "little of this voice's usual wording"

#: A habit is named from this many spreads away from the usual.
_UNUSUAL = 3.0
_NAMES = list(RATES.values())
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def explain(model: Model, replies: Sequence[str], units: Units, habits: Floats) -> list[list[str]]:
    """One to three reasons for each reply, given the units and habits of its voice text."""
    departures = model.usual.departures(habits)[:, :NAMED]
    oddest = np.argsort(-np.abs(departures), axis=1, kind="stable")[:, :2].tolist()
    phrases = phrases_against(model, units, 3)
    explained = []
    for row, reply in enumerate(replies):
        reasons = [
            _habit_reason(model.usual, habit, habits[row, habit])
            for habit in oddest[row]
            if abs(departures[row, habit]) >= _UNUSUAL
        ]
        # Taking out a link or code can join words that are not together in the reply.
        written = (as_written(phrase, reply) for phrase in phrases[row])
        if quotes := [f"“{phrase}”" for phrase in written if phrase]:
            reasons.append(f"wording unlike this voice: {', '.join(quotes)}")
        explained.append(reasons or [MISSING_WORDING])
    return explained


def _habit_reason(usual: Usual, habit: int, value: float) -> str:
    excess = value - usual.means[habit]
    if habit < FIRST_RATE:
        size = "longer" if excess > 0 else "shorter"
        if habit == LENGTH:
            return f"{_times(math.exp(abs(excess)))} {size} than usual"
        return f"much {size} {'sentences' if habit == SENTENCE_LENGTH else 'words'} than usual"
    name = _NAMES[habit - FIRST_RATE]
    if excess > 0 and usual.shares[habit] < 0.1:
        return f"{name}, which this voice {'rarely' if usual.shares[habit] else 'never'} uses"
    if value == 0:
        return f"no {name}, which this voice nearly always uses"
    return f"far {'more' if excess > 0 else 'less'} use of {name} than usual"


def _times(ratio: float) -> str:
    times = max(round(ratio), 2)
    return f"{_NUMBERS[times - 2] if times <= 10 else times} times"
