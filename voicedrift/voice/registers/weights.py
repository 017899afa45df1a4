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


@cache
def weights(name: str) -> NDArray[np.int8]:
    """A row for each slot. `registers` has a column for each; `crisis` has one."""
    with np.load(PATH) as stored:
        return np.asarray(stored[name])


def logits(sentences: Sentences, totals: NDArray[np.integer]) -> Floats:
    """From each sentence's summed weights."""
    scales = STEP / np.sqrt(sentences.sizes() + PADDING)
    return np.asarray(totals * scales[:, None])
