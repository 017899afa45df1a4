"""The pairs among many voices that may sound alike, found without scoring any reply."""

import heapq
from collections.abc import Iterable

import numpy as np

from voicedrift.voice.embedding import unit
from voicedrift.voice.fingerprint import Fingerprint
from voicedrift.voice.terms import SLOTS

#: A voice's weights are folded into this many numbers, with signs that keep their cosines.
_WIDTH = 4096
_ROWS_AT_ONCE = 256


def likely_pairs(fingerprints: Iterable[Fingerprint], count: int) -> list[tuple[int, int]]:
    """The places of the `count` pairs whose weights agree most. No fingerprint is kept."""
    slots, signs = np.arange(SLOTS), np.random.default_rng(0).choice([-1.0, 1.0], SLOTS)
    weights = (one.voice.scorer.identity.weights(slots) * signs for one in fingerprints)
    folded = unit(np.array([each.reshape(-1, _WIDTH).sum(axis=0) for each in weights], np.float32))
    best: list[tuple[float, int, int]] = []
    for start in range(0, len(folded), _ROWS_AT_ONCE):
        cosines = folded[start : start + _ROWS_AT_ONCE] @ folded[start:].T
        rows, columns = np.triu_indices(len(cosines), 1, cosines.shape[1])
        chosen = np.argsort(-cosines[rows, columns], kind="stable")[:count]
        found = zip(rows[chosen].tolist(), columns[chosen].tolist(), strict=True)
        best = heapq.nlargest(
            count, best + [(cosines[a, b], start + a, start + b) for a, b in found]
        )
    return sorted((a, b) for _, a, b in best)
