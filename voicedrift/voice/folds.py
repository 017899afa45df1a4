"""Which replies are held out together, so that none is scored by a model that saw its kin."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from voicedrift.voice.terms import Floats
from voicedrift.voice.units import Indexes

FOLDS = 10

_NEAR_COPY = 0.7


def independent_groups(groups: Sequence[Hashable], kernel: Floats) -> Indexes:
    """Number the groups from 0. A near copy joins its original, and a huge group is cut up."""
    norms = np.sqrt(kernel.diagonal())
    originals = (kernel > _NEAR_COPY * np.outer(norms, norms)).argmax(axis=1)
    merged = list(groups)
    largest = max(len(groups) * 2 // FOLDS, 1)
    sizes: Counter[Hashable] = Counter()
    numbers: dict[Hashable, int] = {}
    result = []
    for row, original in enumerate(originals):
        group = merged[row] = merged[original]
        result.append(numbers.setdefault((group, sizes[group] // largest), len(numbers)))
        sizes[group] += 1
    return np.array(result)


def assign_folds(groups: Indexes, contrast_kernel: Floats) -> Indexes:
    """Folds of the persona's replies, then of the contrast replies (the kernel's rows).

    A contrast reply goes with the reply most like it, which is often an answer to the same prompt.
    """
    folds = groups % FOLDS
    if not len(contrast_kernel):
        return folds
    nearest = (contrast_kernel - contrast_kernel.mean(axis=0)).argmax(axis=1)
    return np.concatenate((folds, folds[nearest]))
