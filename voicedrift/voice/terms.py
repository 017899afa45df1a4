"""The terms of a reply: short runs of its words, letters and marks, hashed into slots."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.units import GOLDEN, Hashes, Indexes, Kind, Units, mix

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

VIEW_OF_SLOT = np.arange(len(VIEWS), dtype=np.uint8).repeat([2**view.bits for view in VIEWS])
SLOTS = len(VIEW_OF_SLOT)
FIRST_SLOTS = np.searchsorted(VIEW_OF_SLOT, range(len(VIEWS))).astype(np.uint32)
DECAYS = np.array([view.decay for view in VIEWS])

_SLOT_BITS = (SLOTS - 1).bit_length()
_PLACING = np.array([[32 - view.bits for view in VIEWS], FIRST_SLOTS], np.uint32)
_ONE = np.uint32(1)
_LETTER_RUN = 6
_OPENING_UNITS = 10
#: Added to each count of terms, so that a very short reply's few terms do not weigh too much.
PADDING = 8

#: A view's number, the hashes of some runs, and a character in each.
_Runs = tuple[int, Hashes, Indexes]


class Terms(NamedTuple):
    """A sparse matrix with a row for each reply, sorted by row and slot."""

    rows: Indexes
    slots: Indexes
    values: Floats

    def dot(self, weights: NDArray[np.floating], count: int) -> Floats:
        return sums(self.rows, self.values * weights[self.slots], count)

    def take(self, entries: Indexes) -> "Terms":
        return Terms(self.rows[entries], self.slots[entries], self.values[entries])

    def pick(self, rows: Indexes) -> "Terms":
        """The given rows, which must be in order, renumbered from 0."""
        kept = self.take(np.isin(self.rows, rows, kind="table").nonzero()[0])
        return kept._replace(rows=rows.searchsorted(kept.rows))


def sums(bins: NDArray[np.integer], values: Floats | Indexes, count: int) -> Floats:
    """Adds up each bin in order, so a reply's total is the same in any batch."""
    return np.asarray(np.bincount(bins, values, count), np.float64)


def find_terms(units: Units) -> Terms:
    """Each reply's distinct terms: saying something twice does not make it more of a habit."""
    runs = list(_hash_runs(_cased(units), 4))
    slots, places = _occurrences([*_wording(units, runs), *_frame(units, runs)])
    keys = units.code_rows[places] << np.uint32(_SLOT_BITS) | slots
    keys.sort()
    distinct = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
    wide = keys.compress(distinct).astype(np.intp)
    # The keys are sorted, so each reply's terms of one view lie together.
    firsts = (np.arange(units.count)[:, None] << _SLOT_BITS) + FIRST_SLOTS
    bounds = np.concatenate((wide.searchsorted(firsts.ravel()), [len(wide)]))
    counts = bounds[1:] - bounds[:-1]
    values = (counts.reshape(units.count, -1) + PADDING) ** -DECAYS
    return Terms(wide >> _SLOT_BITS, wide & (2**_SLOT_BITS - 1), values.ravel().repeat(counts))


def wording_occurrences(units: Units) -> tuple[Hashes, Indexes]:
    """The slot of every word, pair and run of letters, and a character in its middle."""
    return _occurrences(_wording(units, list(_hash_runs(_cased(units), 2))))


def _occurrences(runs: Iterable[_Runs]) -> tuple[Hashes, Indexes]:
    views, hashes, places = zip(*runs, strict=True)
    shifts, firsts = _PLACING.take(views, axis=1).repeat([len(one) for one in hashes], axis=1)
    return (np.concatenate(hashes) >> shifts) + firsts, np.concatenate(places)


def _cased(units: Units) -> Hashes:
    return units.hashes + units.kinds + _ONE


def _wording(units: Units, runs: list[Hashes]) -> Iterator[_Runs]:
    """What is said: words in lower case and as written, pairs of them, and runs of letters."""
    yield WORDS.number, mix(units.hashes), units.starts
    yield WORDS.number, runs[0], units.starts
    at = _within_replies(units.rows, 2)
    yield PAIRS.number, runs[1][at], units.starts[1:][at]
    *_, letters = _hash_runs(units.codes, _LETTER_RUN)
    at = _within_replies(units.code_rows, _LETTER_RUN)
    yield LETTERS.number, letters[at], at + _LETTER_RUN // 2


def _frame(units: Units, runs: list[Hashes]) -> Iterator[_Runs]:
    """How it is set out: how it opens and ends, and its sequences of kinds and of marks."""
    starts, rows = units.starts, units.rows
    edges = (units.kinds == Kind.EDGE.value).nonzero()[0]
    firsts, lasts = edges[::2], edges[1::2]
    at = (np.arange(len(rows)) < np.minimum(firsts + _OPENING_UNITS, lasts)[rows]).nonzero()[0]
    for hashes in runs[:2]:
        yield OPENING.number, hashes[at], starts[at]
    for reach, hashes in enumerate(runs[1:], 1):
        at = np.concatenate((firsts, lasts - reach))[np.concatenate((lasts - firsts >= reach,) * 2)]
        yield ENDS.number, hashes[at], starts[at]

    marks = (units.kinds >= Kind.EDGE.value).nonzero()[0]
    yield from _all_runs(SHAPE, units.kinds + _ONE, rows, starts, 4)
    yield from _all_runs(MARKS, units.hashes[marks] + _ONE, rows[marks], starts[marks], 3)


def _all_runs(
    view: View, items: Hashes, rows: Hashes, places: Indexes, longest: int
) -> Iterator[_Runs]:
    for size, hashes in enumerate(_hash_runs(items, longest), 1):
        at = _within_replies(rows, size)
        yield view.number, hashes[at], places[at]


def _hash_runs(items: Hashes, longest: int) -> Iterator[Hashes]:
    """For each size from 1 up, a hash of the run that starts at each item."""
    hashes = mix(items)
    yield hashes
    for shift in range(1, longest):
        hashes = (hashes[:-1] + items[shift:]) * GOLDEN
        yield hashes


def _within_replies(rows: Hashes, size: int) -> Indexes:
    """Where the runs start that do not cross from one reply to the next."""
    lasts = rows[size - 1 :]
    return np.equal(rows[: len(lasts)], lasts).nonzero()[0]
