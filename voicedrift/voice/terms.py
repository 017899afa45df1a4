"""The terms of a reply: short runs of its words, letters and marks, hashed into slots."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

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
Number = TypeVar("Number", bound=np.generic)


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

VIEW_OF_SLOT = np.arange(len(VIEWS), dtype=np.uint8).repeat([2**view.bits for view in VIEWS])
SLOTS = len(VIEW_OF_SLOT)
FIRST_SLOTS = np.searchsorted(VIEW_OF_SLOT, range(len(VIEWS))).astype(np.uint32)
DECAYS = np.array([view.decay for view in VIEWS])

# A term's key is its reply's number, then its slot.
_SLOT_BITS = constant((SLOTS - 1).bit_length())
_SLOT_MASK = constant(2 ** int(_SLOT_BITS) - 1)
_FIRST_KEYS = (
    (np.arange(BATCH_REPLIES + 1, dtype=np.uint32)[:, None] << _SLOT_BITS) + FIRST_SLOTS
).ravel()
_PLACING = [(constant(32 - view.bits), constant(FIRST_SLOTS[view.number])) for view in VIEWS]
_ONE, _EDGE = constant(1), np.array(Kind.EDGE, np.uint8)
_LETTER_RUN = 6
_OPENING_PLACES = np.arange(10)
_REACHES = np.array([1, 2, 3] * 2)
#: Added to each count of terms, so that a very short reply's few terms do not weigh too much.
PADDING = 8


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
        values: Floats = (self.counts + PADDING) ** -DECAYS
        return values

    @cached_property
    def matrix(self) -> Matrix:
        rows = np.arange(len(self.counts)).repeat(self.counts.sum(axis=1))
        return Matrix(rows, self.slots, self.values.ravel().repeat(self.counts.ravel()))

    def totals(self, weights: NDArray[np.int16]) -> Floats:
        """For each reply, its terms' values times their weights. The same in any batch."""
        counts = self.counts.ravel()
        # `reduceat` gives an empty stretch the next one's first weight.
        by_view = np.add.reduceat(weights, counts.cumsum() - counts, dtype=np.int64) * (counts > 0)
        totals: Floats = (by_view.reshape(self.counts.shape) * self.values).sum(axis=1)
        return totals

    def pick(self, rows: Indexes) -> "Terms":
        """The given rows, which must be in order."""
        chosen = np.zeros(len(self.counts), bool)
        chosen[rows] = True
        return Terms(self.slots[chosen.repeat(self.counts.sum(axis=1))], self.counts[rows])


def sums(bins: NDArray[np.integer], values: Floats | Indexes, count: int) -> Floats:
    """Adds up each bin in order, so a reply's total is the same in any batch."""
    return np.asarray(np.bincount(bins, values, count), np.float64)


class _Runs(NamedTuple):
    """The hash of the run that starts at each item of a sequence, as far as a whole one fits."""

    view: View
    hashes: Hashes
    #: Each item's reply, shifted to leave room for a slot.
    replies: Hashes

    def slots(self) -> Hashes:
        shift, first = _PLACING[self.view.number]
        return (self.hashes >> shift) + first

    def within_replies(self, values: NDArray[Number]) -> NDArray[Number]:
        """Of a value for each run, those of the runs that do not cross into the next reply."""
        count, replies = len(self.hashes), self.replies
        if count == len(replies) or not replies[-1]:  # Runs of one item, or a batch of one reply.
            return values
        within: NDArray[np.bool_] = replies[:count] == replies[len(replies) - count :]
        return values[within]

    def keys(self) -> Hashes:
        return self.within_replies(self.slots() + self.replies[: len(self.hashes)])


def find_terms(units: Units) -> Terms:
    """Each reply's distinct terms: saying something twice does not make it more of a habit."""
    replies, cased = units.rows << _SLOT_BITS, _hash_runs(_cased(units), 4)
    every = (*_wording(units, replies, cased), *_frame(units, replies, cased))
    keys = np.concatenate([runs.keys() for runs in every])
    keys.sort()
    distinct = np.empty(len(keys), bool)
    distinct[0] = True
    np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
    keys = keys.compress(distinct)
    # The keys are sorted, so each reply's terms of one view lie together.
    bounds = keys.searchsorted(_FIRST_KEYS[: units.count * len(VIEWS) + 1])
    counts = (bounds[1:] - bounds[:-1]).reshape(units.count, -1)
    return Terms((keys & _SLOT_MASK).astype(np.intp), counts)


def wording_occurrences(units: Units) -> tuple[Hashes, Indexes]:
    """The slot of every word, pair and run of letters, and a character in its middle."""
    every = _wording(units, units.rows, _hash_runs(_cased(units), 2))
    in_letters = np.arange(len(every[-1].hashes)) + _LETTER_RUN // 2
    places = (units.starts, units.starts, units.starts[1:], in_letters)
    return (
        np.concatenate([runs.within_replies(runs.slots()) for runs in every]),
        np.concatenate([runs.within_replies(at) for runs, at in zip(every, places, strict=True)]),
    )


def _cased(units: Units) -> Hashes:
    return units.hashes + units.kinds + _ONE


def _wording(units: Units, replies: Hashes, cased: list[Hashes]) -> list[_Runs]:
    """What is said: words in lower case and as written, pairs of them, and runs of letters."""
    letters = _hash_runs(units.codes, _LETTER_RUN)[-1]
    return [
        _Runs(WORDS, mix(units.hashes), replies),
        _Runs(WORDS, cased[0], replies),
        _Runs(PAIRS, cased[1], replies),
        _Runs(LETTERS, letters, units.code_rows << _SLOT_BITS),
    ]


def _frame(units: Units, replies: Hashes, cased: list[Hashes]) -> list[_Runs]:
    """How it is set out: how it opens and ends, and its sequences of kinds and of marks."""
    marks = (units.kinds >= _EDGE).nonzero()[0]
    edges = marks[units.kinds[marks] == _EDGE]
    firsts, lasts = edges[::2, None], edges[1::2, None]
    # A short reply gives its last place several times over, which adds no term.
    at = np.minimum(firsts + _OPENING_PLACES, lasts - 1).ravel()
    opening = np.concatenate((cased[0][at], cased[1][at]))

    # The runs of two, three and four units that touch an edge, if the reply has room for them.
    starts = np.concatenate((firsts.repeat(3, axis=1), lasts - _REACHES[3:]), axis=1)
    fits = lasts - firsts >= _REACHES
    in_all = np.array([0, len(cased[1]), len(cased[1]) + len(cased[2])] * 2)
    ends = np.concatenate(cased[1:])[(starts + in_all)[fits]]

    of_marks = replies[marks]
    return [
        _Runs(OPENING, opening, np.concatenate((replies[at],) * 2)),
        _Runs(ENDS, ends, replies[starts[fits]]),
        *(_Runs(SHAPE, each, replies) for each in _hash_runs(units.kinds + _ONE, 4)),
        *(_Runs(MARKS, each, of_marks) for each in _hash_runs(units.hashes[marks] + _ONE, 3)),
    ]


def _hash_runs(items: Hashes, longest: int) -> list[Hashes]:
    """For each size from 1 up, a hash of the run that starts at each item."""
    runs = [mix(items)]
    for shift in range(1, longest):
        runs.append((runs[-1][:-1] + items[shift:]) * GOLDEN)
    return runs
