"""The local embedder: a text's words, hashed into a vector. It needs no model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voicedrift.text import storable
from voicedrift.voice.features import units_of
from voicedrift.voice.units import IS_WORD, Kind, Units, batches, constant, mix

LOCAL_EMBEDDER = "local:hashed-words-1024"
DIMENSION = 1024

_SHIFT = constant(32 - 10)
#: By length. Longer words are rarer, and say more of the subject.
_WEIGHTS = np.array([0, 0.5, 0.5, 1, 2, 3, 4])
_GLYPH_LENGTH = 4
_GLYPH = np.array(Kind.GLYPH, np.uint8)


def embed_locally(texts: Sequence[str]) -> NDArray[np.float32]:
    """One vector of unit length for each text; zeros for one without words."""
    parts = [embed_units(units_of([*map(storable, texts[batch])])) for batch in batches(texts)]
    return np.concatenate([np.empty((0, DIMENSION), np.float32), *parts])


def embed_units(units: Units) -> NDArray[np.float32]:
    lengths = np.where(units.kinds == _GLYPH, _GLYPH_LENGTH, units.lengths)
    weights = _WEIGHTS.take(lengths, mode="clip") * IS_WORD.take(units.kinds)
    cells = units.rows * constant(DIMENSION) + (mix(units.hashes) >> _SHIFT)
    sums = np.bincount(cells, weights, units.count * DIMENSION).astype(np.float32)
    return unit(sums.reshape(units.count, DIMENSION))


def unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.vecdot(rows, rows))[..., None]
    scaled: NDArray[np.float32] = rows / np.maximum(lengths, 1e-12)
    return scaled
