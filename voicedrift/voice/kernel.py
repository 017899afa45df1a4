"""The ridge kernel: how alike each two replies are."""

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.terms import SLOTS, VIEW_OF_SLOT, VIEWS, Floats, Matrix, Terms, sums

SLOT_WEIGHTS = np.array([view.ridge for view in VIEWS])[VIEW_OF_SLOT]

#: A term in more replies than this goes through a dense product; rarer ones are paired off.
_COMMON = 24


def centroid(terms: Terms, members: NDArray[np.bool_]) -> Floats:
    """The mean of some replies, scaled so that a plain dot product is the kernel."""
    _, slots, values = terms.pick(members.nonzero()[0]).matrix
    return np.asarray(sums(slots, values, SLOTS) * np.sqrt(SLOT_WEIGHTS) / members.sum())


def weighted(terms: Matrix) -> Matrix:
    """Without the terms that the kernel gives no weight, which are about half."""
    return terms.take(SLOT_WEIGHTS[terms.slots].nonzero()[0])


def gram(terms: Matrix, count: int) -> Floats:
    rows, slots, values = terms
    values = values * np.sqrt(SLOT_WEIGHTS[slots])
    common_slots = np.bincount(slots, minlength=SLOTS) > _COMMON
    common = common_slots[slots]

    dense = np.zeros((count, common_slots.sum()), np.float32)
    dense[rows[common], (common_slots.cumsum() - 1)[slots[common]]] = values[common]
    rare = Matrix(rows[~common], slots[~common], values[~common])
    return np.asarray(dense @ dense.T + _sparse_gram(rare, count), np.float64)


def _sparse_gram(terms: Matrix, count: int) -> Floats:
    rows, slots, values = terms.take(terms.slots.argsort())
    slots = np.append(slots, -1)
    half = np.zeros(count * count)
    np.add.at(half, rows * (count + 1), values**2 / 2)
    left = np.arange(len(rows))
    for step in range(1, _COMMON):
        left = left[slots[left] == slots[left + step]]
        np.add.at(half, rows[left] * count + rows[left + step], values[left] * values[left + step])
    square = half.reshape(count, count)
    return square + square.T
