"""The score's scale.

A reply's *deviation* is how far it lies from the voice, on the scale of a standard normal variable
for in-voice replies. The score is a fixed, rising function of it.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

_quantile = NormalDist().inv_cdf
_DEVIATIONS = np.array([-6, -2, 0, _quantile(0.85), _quantile(0.95), _quantile(0.99), 4, 7, 20])
_SCORES = np.array([0, 0.02, 0.09, 0.20, 0.30, 0.45, 0.75, 0.93, 1])


def to_score(deviations: ArrayLike) -> NDArray[np.float64]:
    return np.interp(np.asarray(deviations, np.float64), _DEVIATIONS, _SCORES)


def to_deviation(scores: ArrayLike) -> NDArray[np.float64]:
    return np.interp(np.asarray(scores, np.float64), _SCORES, _DEVIATIONS)
