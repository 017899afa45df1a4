"""From a reply's fit to its score, so that a threshold means the same for every voice.

A reply's z-score is how far it lies from the voice, on a scale where in-voice replies follow the
standard normal distribution. The score is a fixed, rising function of it.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from voicedrift.voice.terms import Floats

DEFAULT_THRESHOLD = 0.30

# 1.036, 1.645 and 2.326 cut off the normal distribution's top 15%, 5% and 1%.
_Z_SCORES = np.array([-12, -2, 0, 1.036, 1.645, 2.326, 4, 7, 40])
_SCORES = np.array([0, 0.02, 0.09, 0.20, 0.30, 0.45, 0.75, 0.93, 1])
# Fits have a longer tail than a normal variable: this many standard deviations make those z-scores.
_STDS = np.array([-12, -2, 0, 0.95, 1.6, 2.7, 4.7, 8, 50])

#: The share of the fit's trend with length that is taken out. The rest tells voices apart.
_TREND_SHARE = 0.35


def to_score(z_scores: ArrayLike) -> Floats:
    return _through(z_scores, _Z_SCORES, _SCORES)


def to_z_score(scores: ArrayLike) -> Floats:
    return _through(scores, _SCORES, _Z_SCORES)


def bin_scores(scores: Iterable[float], bins: int) -> list[int]:
    """How many scores fall in each equal part of 0 to 1.

    An edge belongs to the part below it, as a score on the threshold is no alert.
    """
    counts = [0] * bins
    for score in scores:
        counts[min(max(int(score * bins - 1e-9), 0), bins - 1)] += 1
    return counts


def _through(values: ArrayLike, knots: Floats, images: Floats) -> Floats:
    return np.asarray(np.interp(np.asarray(values, np.float64), knots, images))


class Calibration(NamedTuple):
    centre: float
    std: float
    #: The fit that is due to length alone, between the shortest and longest replies seen.
    slope: float
    shortest: float
    longest: float

    @classmethod
    def of(cls, fits: Floats, lengths: Floats, unseen: float) -> Self:
        """From held-out fits of in-voice replies, and the standard deviation that they miss."""
        shortest, longest = np.quantile(lengths, [0.02, 0.98]).tolist()
        lengths = lengths.clip(shortest, longest)
        trend = np.mean((lengths - lengths.mean()) * fits) / (lengths.var() + 0.01)
        slope = _TREND_SHARE * float(trend)
        fits = fits - slope * lengths
        std = float(np.hypot(fits.std(ddof=1), unseen))
        return cls(float(fits.mean()), std, slope, shortest, longest)

    def z_scores(self, fits: Floats, lengths: Floats) -> Floats:
        due = self.slope * np.minimum(np.maximum(lengths, self.shortest), self.longest)
        return _through((self.centre + due - fits) / self.std, _STDS, _Z_SCORES)
