"""The terms of a reply: short runs of its words, letters and marks, hashed into slots."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.units import (
    BATCH_REPLIES,
    GOLDEN,
    Hashes,
    Indexes,
    Kind,
    Units,
    constant,
    mix,
)

Floats = NDArray[np.float64]


class View(NamedTuple):
    """One way of looking at a reply, with 2**bits slots of its own."""

    number: int
    bits: int
    #: Each of a reply's n distinct terms has the value n**-decay.
    decay: float
    #: Its weight in the ridge kernel, and the weight of its log frequency ratios.
    ridge: float
    ratio: float


WORDS = View(0, bits=15, decay=0.6, ridge=1.0, ratio=0)
PAIRS = View(1, bits=15, decay=0.6, ridge=0.9, ratio=0.07)
LETTERS = View(2, bits=15, decay=0.9, ridge=0, ratio=0.45)
SHAPE = View(3, bits=13, decay=0.5, ridge=0.12, ratio=0)
MARKS = View(4, bits=13, decay=0.5, ridge=0.12, ratio=0)
OPENING = View(5, bits=13, decay=0.5, ridge=0.08, ratio=0)
ENDS = View(6, bits=13, decay=0.5, ridge=0.08, ratio=0.06)
VIEWS = (WORDS, PAIRS, LETTERS, SHAPE, MARKS, OPENING, ENDS)
#: The views before this one hold the wording, and the rest the frame.
FIRST_FRAME_VIEW = SHAPE.number

VIEW_OF_SLOT = np.arange(len(VIEWS), dtype=np.uint8).repeat([2**view.bits for view in VIEWS])
SLOTS = len(VIEW_OF_SLOT)
FIRST_SLOTS = np.searchsorted(VIEW_OF_SLOT, range(len(VIEWS))).astype(np.uint32)
DECAYS = np.array([view.decay for view in VIEWS])

_POWERS = -DECAYS
# A term's key is its reply's number, then its slot.
_SLOT_BITS = constant((SLOTS - 1).bit_length())
_SLOT_MASK = constant(2 ** int(_SLOT_BITS) - 1)
_FIRST_KEYS = (
    (np.arange(BATCH_REPLIES + 1, dtype=np.uint32)[:, None] << _SLOT_BITS) + FIRST_SLOTS
).ravel()
_PLACING = np.array([[32 - view.bits for view in VIEWS], FIRST_SLOTS], np.uint32)
_ONE, _EDGE = constant(1), np.array(Kind.EDGE, np.uint8)
_LETTER_RUN = 6
_OPENING_PLACES = np.arange(10)
_END_EDGES, _END_REACHES = np.array([[0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 2, 3]])
#: Added to each count of terms, so that a very short reply's few terms do not weigh too much.
PADDING = 8

#: A view's number, the hash of each run of some items, and each of those items' replies.
_Runs = tuple[int, Hashes, Hashes]


class Matrix(NamedTuple):
    """A sparse matrix with a row for each reply and a column for each slot."""

    rows: Indexes
    slots: Indexes
    values: Floats

    def dot(self, weights: NDArray[np.floating], count: int) -> Floats:
        return sums(self.rows, self.values * weights[self.slots], count)

    def take(self, entries: Indexes) -> "Matrix":
        return Matrix(self.rows[entries], self.slots[entries], self.values[entries])


@dataclass(frozen=True)
class Terms:
    #: Reply by reply, and in rising order within each.
    slots: Indexes
    #: How many of them each reply (a row) has of each view (a column).
    counts: Indexes

    @property
    def values(self) -> Floats:
        """What one term is worth, for each reply and view."""
        values: Floats = (self.counts + PADDING) ** _POWERS
        return values

    @cached_property
    def matrix(self) -> Matrix:
        rows = np.arange(len(self.counts)).repeat(self.counts.sum(axis=1))
        return Matrix(rows, self.slots, self.values.ravel().repeat(self.counts.ravel()))

    def totals(self, weights: NDArray[np.int16]) -> Floats:
        """For each reply and view, its terms' values times their weights. The same in any batch."""
        counts = self.counts.ravel()
        # `reduceat` gives an empty stretch the next one's first weight.
        by_view = np.add.reduceat(weights, counts.cumsum() - counts, dtype=np.int64)
        by_view *= np.sign(counts)
        totals: Floats = by_view.reshape(self.counts.shape) * self.values
        return totals

    def pick(self, rows: Indexes) -> "Terms":
        """The given rows, which must be in order."""
        chosen = np.zeros(len(self.counts), bool)
        chosen[rows] = True
        return Terms(self.slots[chosen.repeat(self.counts.sum(axis=1))], self.counts[rows])


def sums(bins: NDArray[np.integer], values: Floats, count: int) -> Floats:
    """Adds up each bin in order, so a reply's total is the same in any batch."""
    return np.asarray(np.bincount(bins, values, count), np.float64)


def find_terms(units: Units) -> Terms:
    """Each reply's distinct terms: saying something twice does not make it more of a habit."""
    cased = hash_runs(_cased(units), 4)
    keys = _keys([*_wording(units, cased), *_frame(units, cased)])
    keys.sort()
    distinct = np.empty(len(keys), bool)
    distinct[0] = True
    np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
    keys = keys.compress(distinct)
    # The keys are sorted, so each reply's terms of one view lie together.
    bounds = keys.searchsorted(_FIRST_KEYS[: units.count * len(VIEWS) + 1])
    counts = (bounds[1:] - bounds[:-1]).reshape(units.count, -1)
    return Terms((keys[: bounds[-1]] & _SLOT_MASK).astype(np.intp), counts)


def wording_occurrences(units: Units) -> tuple[Hashes, Indexes]:
    """The slot of every word, pair and run of letters, and a character in its middle."""
    keys = _keys(_wording(units, hash_runs(_cased(units), 2)))
    within = keys < _FIRST_KEYS[-1]
    in_letters = np.arange(len(units.codes) - _LETTER_RUN + 1) + _LETTER_RUN // 2
    places = np.concatenate((units.starts, units.starts, units.starts[1:], in_letters))
    return keys[within] & _SLOT_MASK, places[within]


def _keys(every: list[_Runs]) -> Hashes:
    """Each run's key. One that reaches into the next reply gets a key beyond all of theirs."""
    views, hashes, rows = zip(*every, strict=True)
    counts = list(map(len, hashes))
    shifts, firsts = _PLACING.take(views, axis=1).repeat(counts, axis=1)
    sized = list(zip(rows, counts, strict=True))
    begun = np.concatenate([each[:count] for each, count in sized])
    ended = np.concatenate([each[len(each) - count :] for each, count in sized])
    keys: Hashes = np.concatenate(hashes)
    keys >>= shifts
    keys += firsts
    keys |= begun << _SLOT_BITS
    begun -= ended  # Zero, or it wraps round.
    keys |= begun
    return keys


def _cased(units: Units) -> Hashes:
    return units.hashes + units.kinds + _ONE


def _wording(units: Units, cased: list[Hashes]) -> list[_Runs]:
    """What is said: words in lower case and as written, pairs of them, and runs of letters."""
    return [
        (WORDS.number, mix(units.hashes), units.rows),
        (WORDS.number, cased[0], units.rows),
        (PAIRS.number, cased[1], units.rows),
        (LETTERS.number, hash_runs(units.codes, _LETTER_RUN)[-1], units.code_rows),
    ]


def _frame(units: Units, cased: list[Hashes]) -> list[_Runs]:
    """How it is set out: how it opens and ends, and its sequences of kinds and of marks."""
    rows, marks = units.rows, (units.kinds >= _EDGE).nonzero()[0]
    edges = (units.kinds == _EDGE).nonzero()[0].reshape(-1, 2)
    firsts, lasts = edges[:, :1], edges[:, 1:]
    # A short reply gives its last place several times over, which adds no term.
    opening = np.minimum(firsts + _OPENING_PLACES, lasts - 1).ravel()

    # The runs of two, three and four units that touch an edge, if the reply has room for them.
    starts = edges.take(_END_EDGES, axis=1) - _END_EDGES * _END_REACHES
    fits = lasts - firsts >= _END_REACHES
    offsets = np.array([0, len(cased[1]), len(cased[1]) + len(cased[2])] * 2)
    ends = np.concatenate(cased[1:])[(starts + offsets)[fits]]

    of_opening, of_marks = rows[opening], rows[marks]
    return [
        (OPENING.number, cased[0][opening], of_opening),
        (OPENING.number, cased[1][opening], of_opening),
        (ENDS.number, ends, rows[starts[fits]]),
        *[(SHAPE.number, each, rows) for each in hash_runs(units.kinds + _ONE, 4)],
        *[(MARKS.number, each, of_marks) for each in hash_runs(units.hashes[marks] + _ONE, 3)],
    ]


def hash_runs(items: Hashes, longest: int) -> list[Hashes]:
    """For each size from 1 up, a hash of the run that starts at each item."""
    runs = [mix(items)]
    for shift in range(1, longest):
        runs.append(runs[-1][:-1] + items[shift:])
        runs[-1] *= GOLDEN
    return runs
