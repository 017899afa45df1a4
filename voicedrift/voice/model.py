"""Ridge regression of the persona's replies against other voices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.background import bank
from voicedrift.voice.tokens import tokenize

SLOTS = 2**13


def _features(texts: Sequence[str]) -> NDArray[Any]:
    rows = np.zeros((len(texts), SLOTS), np.float32)
    for row, text in zip(rows, texts, strict=True):
        ids = np.array([1, *tokenize(text), 2])
        np.add.at(row, np.r_[ids, ids[1:] * 40503 + ids[:-1] * 9973] % SLOTS, 1)
    return np.sqrt(rows / rows.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Model:
    weights: NDArray[Any]
    spread: NDArray[Any]

    def deviations(self, texts: Sequence[str]) -> NDArray[Any]:
        raw = (_features(texts) * self.weights).sum(axis=1)
        return np.asarray((self.spread[0] - raw) / self.spread[1])


def fit(
    replies: Sequence[str], groups: Sequence[str], contrast: Sequence[str]
) -> tuple[Model, NDArray[Any]]:
    """The model, and each reply's deviation with its group held out."""
    others = [reply.text for reply in bank()]
    features = _features([*replies, *contrast, *others[:: len(others) // 600 + 1]])
    targets = (np.arange(len(features)) < len(replies)).astype(float)
    inverse = np.linalg.inv(features @ features.T + np.diag(2 - 1.3 * targets))
    dual = inverse @ targets
    held = np.empty(len(replies))
    for group in set(groups):
        rows = np.flatnonzero(np.array(groups) == group)
        held[rows] = 1 - np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    spread = np.array([held.mean(), held.std() + 1e-6])
    return Model((dual @ features).astype(np.float32), spread), (spread[0] - held) / spread[1]
