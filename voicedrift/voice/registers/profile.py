"""How far a voice goes in each register, and how far past that a reply's sentences go."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.features import units_of
from voicedrift.voice.packing import Arrays
from voicedrift.voice.registers.weights import logits, register_totals, weights
from voicedrift.voice.sentences import Sentences, split_sentences
from voicedrift.voice.terms import Floats
from voicedrift.voice.units import Indexes, batches, constant

_OWN_SLOTS = 2**16
_OWN_MASK = constant(_OWN_SLOTS - 1)
#: An n-gram that the voice never uses counts in full, which is this many parts.
_PARTS = 16
#: One that is in this share of its replies counts half: "gonna" is no slang from one who says it.
_HALVING_SHARE = 0.04
#: However long a reply is, its other sentences take no more than this off its worst one.
_MOST_DILUTION = 2.5
#: A voice is said to use a register if half its replies are this strong in it.
_IN_USE = 4.5
_USUAL, _LEEWAY = 0.9, 2.0
_IN_FULL = np.full(_OWN_SLOTS, _PARTS, np.uint8)


class Strengths(NamedTuple):
    """A column for each register."""

    sentences: Floats
    replies: Floats


@dataclass(frozen=True)
class Profile:
    #: By slot: how many of `_PARTS` an n-gram counts for.
    parts: NDArray[np.uint8]
    #: By register: the mean and standard deviation of its own replies' strengths.
    means: Floats
    stds: Floats
    #: By register: whether it is the voice's own.
    in_use: NDArray[np.bool_]

    @classmethod
    def of(cls, texts: Sequence[str], groups: Indexes) -> tuple[Self, Floats]:
        """Also each text's strengths, as if it had been held out."""
        found = [(split_sentences(units_of(texts[batch])), batch) for batch in batches(texts)]
        cells = [_cells(sentences, groups[batch]) for sentences, batch in found]
        counts = np.bincount(np.unique(np.concatenate(cells)) % _OWN_SLOTS, minlength=_OWN_SLOTS)
        total = int(groups.max()) + 1
        held_out = _parts(np.maximum(counts - 1, 0), total)
        own = np.concatenate([_strengths(sentences, held_out).replies for sentences, _ in found])
        undamped = np.concatenate([_strengths(each, _IN_FULL).replies for each, _ in found])
        in_use = np.median(undamped, axis=0) > _IN_USE
        # A stray reply or two among the examples must not make its register the voice's own.
        usual = np.minimum(own, np.quantile(own, _USUAL, axis=0) + _LEEWAY)
        return cls(_parts(counts, total), usual.mean(axis=0), usual.std(axis=0), in_use), own

    def to_arrays(self) -> Arrays:
        return {f"register_{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[f"register_{field.name}"] for field in fields(cls)))

    def strengths(self, sentences: Sentences) -> Strengths:
        return _strengths(sentences, self.parts)

    def of_texts(self, texts: Sequence[str]) -> Floats:
        """Each reply's strengths."""
        found = [
            self.strengths(split_sentences(units_of(texts[batch]))) for batch in batches(texts)
        ]
        return np.concatenate([np.empty((0, len(self.means))), *(each.replies for each in found)])


def _parts(counts: Indexes, groups: int) -> NDArray[np.uint8]:
    halvings = counts / max(groups, 50) / _HALVING_SHARE
    return np.asarray(np.round(_PARTS / (1 + halvings)), np.uint8)


def _cells(sentences: Sentences, groups: Indexes) -> Indexes:
    """A number for each use of an n-gram, which is the same within a group."""
    cells = groups[sentences.owners()] * _OWN_SLOTS + (sentences.slots & _OWN_MASK)
    return cells[weights("registers").take(sentences.slots, axis=0).any(axis=1)]


def _strengths(sentences: Sentences, parts: NDArray[np.uint8]) -> Strengths:
    totals = register_totals(sentences, parts.take(sentences.slots & _OWN_MASK))
    each = logits(sentences, totals) / _PARTS

    # A soft maximum: several sentences that lean one way count for more than one does.
    counts, worst = sentences.counts(), np.maximum.reduceat(each, sentences.firsts)
    shares = np.add.reduceat(np.exp(each - worst.repeat(counts, axis=0)), sentences.firsts)
    return Strengths(each, worst + np.maximum(np.log(shares / counts[:, None]), -_MOST_DILUTION))
