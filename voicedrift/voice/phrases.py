"""Finding the phrases of a reply that weigh most for or against a voice."""

import numpy as np

from voicedrift.voice.identity import Identity
from voicedrift.voice.terms import (
    DECAYS,
    PADDING,
    VIEW_OF_SLOT,
    VIEWS,
    Floats,
    sums,
    wording_occurrences,
)
from voicedrift.voice.units import Indexes, Kind, Units

_LONGEST = 4
_LONGEST_CHARS = 60
_TELLING_LETTERS = 5
_SIZES = np.arange(1, _LONGEST + 1)[:, None]
_WORDS = np.isin(list(Kind), [Kind.WORD, Kind.CAPITALISED, Kind.SHOUTED, Kind.GLYPH, Kind.EMOJI])
_JOINERS = np.isin(list(Kind), [Kind.APOSTROPHE, Kind.HYPHEN])


def phrases_for(identity: Identity, units: Units, count: int) -> list[list[str]]:
    """For each reply, up to `count` phrases whose removal would most harm its fit."""
    return _best_phrases(units, unit_effects(identity, units), count)


def unit_effects(identity: Identity, units: Units) -> Floats:
    """About how much lower its reply's fit would be without each unit."""
    slots, places = wording_occurrences(units)
    weights = identity.weights(slots)
    cells = units.code_rows[places].astype(np.intp) * len(VIEWS) + VIEW_OF_SLOT.take(slots)

    size = units.count * len(VIEWS)
    counts, decays = (
        np.bincount(cells, minlength=size) + PADDING,
        np.concatenate([DECAYS] * units.count),
    )
    # A term also dilutes the others of its view, so its weight counts against their average.
    averages = decays * sums(cells, weights, size) / counts
    effects = (weights - averages[cells]) * (counts**-decays)[cells]
    return np.add.reduceat(sums(places, effects, len(units.codes)), units.starts)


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
