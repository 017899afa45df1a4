"""A voice described in sentences, for people and for an LLM's prompt."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from voicedrift.voice.features import units_of
from voicedrift.voice.habits import FIRST_RATE, NAMED, RATES, SENTENCE_LENGTH, word_counts
from voicedrift.voice.identity import Identity, unit_effects
from voicedrift.voice.terms import (
    Floats,
)
from voicedrift.voice.units import Indexes, Kind, Units, batches

_FIRST_WORD = re.compile(r"\W*(\w[\w']{0,19})(?!\w)")
_SAMPLE = 200
#: `RATES` starts with the habits that most give away a plain assistant.
_NEVER = 4
_LONGEST = 4
_LONGEST_CHARS = 60
_TELLING_LETTERS = 5
_SIZES = np.arange(1, _LONGEST + 1)[:, None]
_WORDS = np.isin(list(Kind), [Kind.WORD, Kind.CAPITALISED, Kind.SHOUTED, Kind.GLYPH, Kind.EMOJI])
_JOINERS = np.isin(list(Kind), [Kind.APOSTROPHE, Kind.HYPHEN])


def describe(identity: Identity, texts: Sequence[str], habits: Floats) -> list[str]:
    short, long = np.quantile(word_counts(habits), [0.2, 0.8]).round().astype(int)
    sentence = round(float(np.exp(np.median(habits[:, SENTENCE_LENGTH]))))
    length = f"about {short}" if short == long else f"{short} to {long}"
    shares = list(zip(RATES.values(), identity.usual.shares[FIRST_RATE:NAMED], strict=True))
    lists = {
        "Most replies use {}.": [name for name, share in shares if share >= 0.6],
        "It never uses {}.": [name for name, share in shares if share == 0][:_NEVER],
        "It often opens with {}.": _openings(texts),
        "Typical wording: {}.": _signature(identity, texts[:_SAMPLE]),
    }
    return [
        f"Replies usually run to {length} words, in sentences of about {sentence}.",
        *(sentence.format(", ".join(items)) for sentence, items in lists.items() if items),
    ]


def _openings(texts: Sequence[str]) -> list[str]:
    firsts = Counter(match[1] for text in texts if (match := _FIRST_WORD.match(text[:40])))
    return [f'"{word}"' for word, count in firsts.most_common(3) if count >= 0.15 * len(texts)]


def _signature(identity: Identity, texts: Sequence[str]) -> list[str]:
    """The phrases that speak most for the voice in several of its replies."""
    counts: Counter[str] = Counter()
    for batch in batches(texts):
        for phrases in phrases_for(identity, units_of(texts[batch]), 5):
            counts.update(phrases)
    chosen: list[str] = []
    for phrase, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        repeats = any(
            phrase.lower() in old.lower() or old.lower() in phrase.lower() for old in chosen
        )
        if count >= 3 and not repeats and len(chosen) < 8:
            chosen.append(phrase)
    return [f'"{phrase}"' for phrase in chosen]


def phrases_for(identity: Identity, units: Units, count: int) -> list[list[str]]:
    """For each reply, up to `count` phrases whose removal would most harm its fit."""
    return _best_phrases(units, unit_effects(identity, units), count)


def _best_phrases(units: Units, gains: Floats, count: int) -> list[list[str]]:
    best, sizes = _best_runs(units, gains)
    edges = (units.kinds == Kind.EDGE.value).nonzero()[0].reshape(-1, 2)
    found = []
    for first, last in edges.tolist():
        phrases: list[str] = []
        for _ in range(count):
            start = first + int(best[first:last].argmax())
            if best[start] <= 0:
                break
            end = start + sizes[start] - 1
            phrases.append(units.text[units.starts[start] : units.starts[end] + units.lengths[end]])
            best[max(first, start - _LONGEST + 1) : min(end + 1, last)] = 0
        found.append([phrase for phrase in dict.fromkeys(phrases) if len(phrase) <= _LONGEST_CHARS])
    return found


def _best_runs(units: Units, gains: Floats) -> tuple[Floats, Indexes]:
    """For each unit, the gain and size of the best run of whole words that starts there."""
    firsts = np.arange(len(gains))
    # A row for each size. Runs that would pass the end stop at the last edge, and so are broken.
    lasts = np.minimum(firsts + _SIZES - 1, len(gains) - 1)
    word, joiner = _WORDS[units.kinds], _JOINERS[units.kinds]
    opens = word & ~joiner[firsts - 1]
    closes = word & ~joiner.take(firsts + 1, mode="clip")
    unbroken = np.logical_and.accumulate((word | joiner)[lasts])
    # A lone "the" may weigh much, but tells the reader nothing.
    telling = (_SIZES > 1) | (units.lengths >= _TELLING_LETTERS) | (units.kinds == Kind.EMOJI.value)
    # The root favours a short phrase over a longer one that only adds filler.
    totals = (
        gains[lasts].cumsum(axis=0) / _SIZES**0.4 * (opens & closes[lasts] & unbroken & telling)
    )
    return totals.max(axis=0), totals.argmax(axis=0) + 1
