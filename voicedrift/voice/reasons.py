"""Why a reply scored as it did, in plain words, from the score's own evidence."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
from voicedrift.voice.scorer import ALERTING, IDENTITY, NEW_EMOJI, Scorer
from voicedrift.voice.sentences import Sentences, split_sentences
from voicedrift.voice.terms import Floats
from voicedrift.voice.typography import as_written
from voicedrift.voice.units import IS_WORD, Units, batches, split

LABELLED = "a person labelled this very reply off voice"

_MOST = 3
#: Beside the strongest evidence, whatever comes this near it, or would alert alone, is named.
_NEAR = 0.5
#: A habit is named from this many standard deviations away from the usual.
_UNUSUAL = 3.0
_NAMES = [*REGISTERS.values(), "wording unlike this voice"]
_HABITS = list(RATES.values())
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_QUOTED_CHARS = 200
#: Whole words if there are any, or else whole characters as a reader sees them.
_OPENING = regex.compile(
    rf".{{40,{_QUOTED_CHARS}}}(?=\s)|\X{{1,{_QUOTED_CHARS // 2}}}", regex.DOTALL
)
_FEWEST_UNITS = 4


class Judged(NamedTuple):
    """A reply, its tidied voice text, and what scoring found in that."""

    reply: str
    text: str
    habits: Floats
    evidence: Floats
    #: A row for each sentence, and a column for each register.
    strengths: Floats


def explain(scorer: Scorer, replies: Sequence[Judged]) -> Iterator[list[str]]:
    """One to three reasons for each reply."""
    texts = [one.text for one in replies]
    for batch in batches(texts):
        units = split(texts[batch])
        sentences = split_sentences(units)
        strengths = np.concatenate([one.strengths for one in replies[batch]])
        worst, starts = _how_bad(scorer, units, sentences, strengths), sentences.characters
        for row, one in enumerate(replies[batch]):
            own = sentences.of_reply(row)
            # In the units' text, one character comes before the reply's first.
            bounds = [0, *(starts[own][1:] - starts[own.start] - 1).tolist(), len(one.text)]
            yield _reasons(scorer, one, bounds, worst[own])


def _how_bad(scorer: Scorer, units: Units, sentences: Sentences, strengths: Floats) -> Floats:
    """For each sentence, its strength in each register and how odd its wording is."""
    oddness = -np.add.reduceat(unit_effects(scorer.identity, units), sentences.units)
    # A fragment may weigh much, but tells the reader nothing.
    oddness[np.diff(sentences.units, append=len(units.kinds)) < _FEWEST_UNITS] -= 1e3
    worst = np.column_stack((strengths, oddness))
    worst[~np.logical_or.reduceat(IS_WORD.take(units.kinds), sentences.units)] = -np.inf
    return worst


def _reasons(scorer: Scorer, one: Judged, bounds: list[int], worst: Floats) -> list[str]:
    """`bounds` are where its sentences start and end, and `worst` has a row for each."""
    usual, evidence = scorer.identity.usual, one.evidence.tolist()
    reasons: dict[str, str] = {}

    def add(name: str, at: int) -> None:
        quote = _quote(one.text[bounds[at] : bounds[at + 1]].strip(), one.reply)
        is_telling = worst[at, IDENTITY] > -np.inf and quote not in reasons.values()
        reasons.setdefault(name, quote if is_telling else "")

    least = min(max(evidence) - _NEAR, ALERTING)
    columns = [column for column, value in enumerate(evidence) if value >= least]
    # Strongest first, but a register says more than odd wording does.
    for column in sorted(columns, key=lambda column: (column == IDENTITY, -evidence[column])):
        if column <= IDENTITY:
            add(_NAMES[column], int(worst[:, column].argmax()))
        elif column == NEW_EMOJI:
            reasons[_habit_reason(usual, EMOJI, one.habits[EMOJI])] = ""
        elif marked := markers.first(scorer.markers, one.text):
            marker, place = marked
            add(markers.name(marker), bisect_right(bounds, place) - 1)
    # Length is named only where the wording is odd too.
    named = range(0 if IDENTITY in columns else FIRST_RATE, NAMED)
    departures = np.abs(usual.departures(one.habits)).tolist()
    for habit in sorted(named, key=departures.__getitem__, reverse=True)[:2]:
        if departures[habit] >= _UNUSUAL:
            reasons[_habit_reason(usual, habit, one.habits[habit])] = ""
    return [name + quote for name, quote in reasons.items()][:_MOST]


def _quote(sentence: str, reply: str) -> str:
    if len(sentence) > _QUOTED_CHARS and (opening := _OPENING.match(sentence)):
        sentence = opening[0]
    # It differs from the reply's own text where a link or code was taken out.
    return f": “{as_written(sentence, reply) or sentence}”"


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
