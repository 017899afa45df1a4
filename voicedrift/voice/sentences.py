"""A batch of replies cut into sentences, and each sentence into the n-grams of the registers."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.terms import hash_runs
from voicedrift.voice.units import GOLDEN, Hashes, Indexes, Kind, Units, constant, mix

SLOT_BITS = 19

Number = TypeVar("Number", np.int64, np.uint64)

_SHIFT = constant(32 - SLOT_BITS)
_ONE, _OPENING = constant(1), constant(0x5BD1E995)
_LETTER_RUN = 4
_EDGE, _NUMBERED = np.array(Kind.EDGE, np.uint8), np.array(Kind.NUMBERED, np.uint8)
_ENDS = np.isin(list(Kind), [Kind.STOP, Kind.EXCLAMATION, Kind.QUESTION, Kind.ELLIPSIS])
_CLOSES = np.isin(list(Kind), [Kind.STAR, Kind.BOLD, Kind.QUOTE, Kind.EMOJI, Kind.OTHER])
_BREAKS = np.isin(list(Kind), [Kind.LINE])
#: These stay with the sentence before them.
_TRAILS = np.isin(list(Kind), [Kind.LINE, Kind.EDGE, Kind.EMOJI])
_UNSPACED = np.isin(list(Kind), [Kind.GLYPH])


@dataclass(slots=True)
class Sentences:
    #: Each sentence's first unit and first character. Together they cover the whole text.
    units: Indexes
    characters: Indexes
    #: Each reply's first sentence.
    firsts: Indexes
    #: Two stretches: the slots of each unit, alone and with the one before, then of letter runs.
    slots: Hashes
    #: Where each sentence starts in each stretch.
    starts: Indexes

    def totals(self, values: NDArray[Number]) -> NDArray[Number]:
        """Each sentence's sum of the values, of which there is one for each of `slots`."""
        return _of_both(np.add.reduceat(values, self.starts))

    def sizes(self) -> Indexes:
        """How many n-grams each has."""
        return _of_both(_lengths(self.starts, len(self.slots)))

    def owners(self) -> Indexes:
        """The reply that each n-gram is in."""
        replies = np.arange(len(self.firsts)).repeat(self.counts())
        return np.tile(replies, 2).repeat(_lengths(self.starts, len(self.slots)))

    def counts(self) -> Indexes:
        """How many sentences each reply has."""
        return _lengths(self.firsts, len(self.units))

    def of_reply(self, row: int) -> slice:
        is_last = row + 1 == len(self.firsts)
        return slice(self.firsts[row], None if is_last else self.firsts[row + 1])


def _of_both(stretches: NDArray[Number]) -> NDArray[Number]:
    count = len(stretches) // 2
    return stretches[:count] + stretches[count:]


def _lengths(starts: Indexes, total: int) -> Indexes:
    return np.concatenate((starts[1:], (total,))) - starts


def split_sentences(units: Units) -> Sentences:
    opens, edges = _openings(units), (units.kinds == _EDGE).nonzero()[0][::2]
    before = np.concatenate((units.hashes[:1], units.hashes[:-1]))
    before[opens] = before[edges + 1] = _OPENING
    opens[edges + 1], opens[edges] = False, True
    starts = opens.nonzero()[0]

    # An edge counts as a space, so that a reply's first word is like any other.
    spaced = np.maximum(np.concatenate((units.lower, units.lower[:3])), constant(32))
    runs = hash_runs(spaced, _LETTER_RUN)[-1]
    # A run belongs to its second character, and none may reach into another reply.
    letters = np.concatenate((runs[:1], runs[:-1]))
    lasts = np.concatenate((units.starts[edges[1:]], (len(letters),))) - 1
    letters[lasts] = letters[lasts - 1] = letters[units.starts[edges]] = 0
    words = np.empty(2 * len(before), np.uint32)
    words[::2], words[1::2] = mix(units.hashes + _ONE), (mix(before) + units.hashes) * GOLDEN
    characters = units.starts[starts]
    return Sentences(
        starts,
        characters,
        starts.searchsorted(edges),
        np.concatenate((words, letters)) >> _SHIFT,
        np.concatenate((2 * starts, characters + len(words))),
    )


def _openings(units: Units) -> NDArray[np.bool_]:
    """Which units follow a line break, or a full stop or the like and perhaps a closing mark."""
    kinds = units.kinds
    ended = _ENDS.take(kinds)
    ended[1:] &= kinds[:-1] != _NUMBERED
    ended[1:] |= ended[:-1] & _CLOSES.take(kinds[1:])
    apart = units.starts[1:] > units.starts[:-1] + units.lengths[:-1]
    opens = np.zeros(len(kinds), bool)
    opens[1:] = ended[:-1] & (apart | _UNSPACED.take(kinds[1:])) | _BREAKS.take(kinds[:-1])
    return opens & ~_TRAILS.take(kinds)
