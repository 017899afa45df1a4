"""The shipped weights that tell which registers a sentence is in. `make registers` trains them."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.sentences import Sentences
from voicedrift.voice.terms import Floats

#: Each register, and what a reason calls it.
REGISTERS = {
    "assistant": "assistant-speak",
    "disclosure": "talk of being an AI or of its instructions",
    "rude": "rudeness",
    "slang": "slang",
    "gushing": "gushing",
    "salesy": "sales talk",
    "formal": "boilerplate",
    "therapy": "therapy-speak",
}
PATH = Path(__file__).with_name("weights.npz")
#: What one unit of a stored weight is worth.
STEP = 0.125
#: Added to a sentence's count of n-grams, so that a very short one's few do not weigh too much.
PADDING = 60

_SIGNS, _ZERO = np.array(0x8080808080808080, np.uint64), np.array(0x80, np.uint32)
_PAIR_SHIFTS = [np.array(bits, np.uint64) for bits in (0, 8, 16, 24)]
_IN_ORDER = np.array([0, 2, 4, 6, 1, 3, 5, 7])
_PAIR_MASK = np.array(0xFF_0000_00FF, np.uint64)


@cache
def weights(name: str) -> NDArray[np.int8]:
    """A row for each slot. `registers` has a column for each; `crisis` has one."""
    with np.load(PATH) as stored:
        return np.asarray(stored[name])


def register_totals(sentences: Sentences, factors: NDArray[np.uint8]) -> NDArray[np.int32]:
    """For each sentence and register, the sum of its n-grams' weights, each times its factor.

    numpy is slow along rows as short as eight. So a slot's eight bytes are read as one number,
    made unsigned, and summed two at a time, one in each half of 64 bits.
    """
    rows = weights("registers").view(np.uint64).ravel().take(sentences.slots)
    rows ^= _SIGNS
    wide, pair = factors.astype(np.uint64), np.empty_like(rows)
    unsigned = np.empty((len(sentences.units), 4), np.uint64)
    for number, shift in enumerate(_PAIR_SHIFTS):
        np.right_shift(rows, shift, out=pair)
        pair &= _PAIR_MASK
        pair *= wide
        unsigned[:, number] = sentences.totals(pair)
    zeros = sentences.totals(wide).astype(np.uint32)[:, None] * _ZERO
    return (unsigned.view(np.uint32) - zeros).view(np.int32).take(_IN_ORDER, axis=1)


def logits(sentences: Sentences, totals: NDArray[np.integer]) -> Floats:
    """From each sentence's summed weights."""
    scales = STEP / np.sqrt(sentences.sizes() + PADDING)
    return np.asarray(totals * scales[:, None])
