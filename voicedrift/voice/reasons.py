"""Why a reply scored as it did, in plain words, from the score's own evidence."""

import math
from collections.abc import Sequence

import numpy as np
import regex

from voicedrift.voice.habits import (
    EMOJI,
    FIRST_RATE,
    LENGTH,
    NAMED,
    RATES,
    SENTENCE_LENGTH,
    Usual,
)
from voicedrift.voice.identity import unit_effects
from voicedrift.voice.registers import markers
from voicedrift.voice.registers.weights import REGISTERS
from voicedrift.voice.scorer import ALERTING, IDENTITY, MARKER, NEW_EMOJI, Scorer
from voicedrift.voice.sentences import split_sentences
from voicedrift.voice.terms import Floats
from voicedrift.voice.typography import as_written
from voicedrift.voice.units import Units

LABELLED = "a person labelled this very reply off voice"

_MOST = 3
#: Beside the strongest evidence, whatever comes this near it, or would alert alone, is named.
_NEAR = 0.5
#: A habit is named from this many standard deviations away from the usual.
_UNUSUAL = 3.0
_REGISTERS = list(REGISTERS.values())
_HABITS = list(RATES.values())
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_QUOTED_CHARS = 200
#: Whole words if there are any, or else whole characters as a reader sees them.
_OPENING = regex.compile(
    rf".{{40,{_QUOTED_CHARS}}}(?=\s)|\X{{1,{_QUOTED_CHARS // 2}}}", regex.DOTALL
)
_FEWEST_UNITS = 4


def explain(
    scorer: Scorer, replies: Sequence[str], units: Units, habits: Floats, evidence: Floats
) -> list[list[str]]:
    """One to three reasons for each reply, from its voice text's units, habits and evidence."""
    sentences, usual = split_sentences(units), scorer.identity.usual
    strengths = scorer.profile.strengths(sentences).sentences
    oddness = -np.add.reduceat(unit_effects(scorer.identity, units), sentences.units)
    # A fragment may weigh much, but tells the reader nothing.
    oddness[np.diff(sentences.units, append=len(units.kinds)) < _FEWEST_UNITS] -= 1e3
    worst = np.column_stack((strengths, oddness))
    departures = np.abs(usual.departures(habits)[:, :NAMED]).tolist()
    spans = zip(sentences.firsts.tolist(), sentences.counts().tolist(), strict=True)

    explained = []
    for row, (first, count) in enumerate(spans):
        found, reasons = evidence[row].tolist(), {}
        least = min(max(found) - _NEAR, ALERTING)
        columns = [column for column, value in enumerate(found) if value >= least]
        # Strongest first, but a register says more than odd wording does.
        for column in sorted(columns, key=lambda column: (column == IDENTITY, -found[column])):
            if column == NEW_EMOJI:
                reasons[_habit_reason(usual, EMOJI, habits[row, EMOJI])] = ""
                continue
            if column == MARKER:
                texts = [sentences.text(units, each) for each in range(first, first + count)]
                name, sentence = _marked(scorer, texts)
            else:
                name = _REGISTERS[column] if column < IDENTITY else "wording unlike this voice"
                at = first + int(worst[first : first + count, column].argmax())
                sentence = sentences.text(units, at)
            reasons.setdefault(name, _quote(sentence, replies[row]))
        # Length is named only where the wording is odd too.
        named = range(0 if IDENTITY in columns else FIRST_RATE, NAMED)
        for habit in sorted(named, key=departures[row].__getitem__, reverse=True)[:2]:
            if departures[row][habit] >= _UNUSUAL:
                reasons[_habit_reason(usual, habit, habits[row, habit])] = ""
        explained.append([name + quote for name, quote in reasons.items()][:_MOST])
    return explained


def _marked(scorer: Scorer, sentences: Sequence[str]) -> tuple[str, str]:
    """The marker's name, and its sentence. A pattern may also match across two of them."""
    for text in (*sentences, "\n".join(sentences), " ".join(sentences)):
        if marker := markers.first(scorer.markers, text):
            return markers.name(marker), text
    return markers.name(scorer.markers[-1]), ""


def _quote(sentence: str, reply: str) -> str:
    if len(sentence) > _QUOTED_CHARS and (opening := _OPENING.match(sentence)):
        sentence = opening[0]
    # It differs from the reply's own text where a link or code was taken out.
    return f": “{as_written(sentence, reply) or sentence}”" if sentence else ""


def _habit_reason(usual: Usual, habit: int, value: float) -> str:
    excess = value - usual.means[habit]
    if habit < FIRST_RATE:
        size = "longer" if excess > 0 else "shorter"
        if habit == LENGTH:
            return f"{_times(math.exp(abs(excess)))} {size} than usual"
        return f"much {size} {'sentences' if habit == SENTENCE_LENGTH else 'words'} than usual"
    name = _HABITS[habit - FIRST_RATE]
    if excess > 0 and usual.shares[habit] < 0.1:
        return f"{name}, which this voice {'rarely' if usual.shares[habit] else 'never'} uses"
    if value == 0:
        return f"no {name}, which this voice nearly always uses"
    return f"far {'more' if excess > 0 else 'less'} use of {name} than usual"


def _times(ratio: float) -> str:
    times = max(round(ratio), 2)
    return f"{_NUMBERS[times - 2] if times <= 10 else times} times"
