"""The voice model: a weight for each slot, the usual habits, and a calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.calibration import Calibration
from voicedrift.voice.features import Features
from voicedrift.voice.habits import LENGTH, Usual
from voicedrift.voice.packing import Arrays
from voicedrift.voice.terms import Floats, sums

# A weight takes one byte. Squaring gives the many small weights finer steps than the few large.
_LEVELS = np.arange(-127, 128) * np.abs(np.arange(-127, 128)) / 127**2


@dataclass(frozen=True)
class Model:
    levels: NDArray[np.uint8]
    largest_weight: float
    usual: Usual
    calibration: Calibration

    @classmethod
    def from_weights(cls, weights: Floats, usual: Usual, calibration: Calibration) -> Self:
        largest = float(np.abs(weights).max())
        levels = np.sign(weights) * np.sqrt(np.abs(weights) / largest) * 127 + 127
        return cls(levels.round().astype(np.uint8), largest, usual, calibration)

    def weights(self, slots: NDArray[np.integer]) -> Floats:
        return (_LEVELS * self.largest_weight).take(self.levels.take(slots))

    def fits(self, features: Features) -> Floats:
        """How well each reply fits the voice, before calibration: higher is better."""
        terms, habits = features
        wording = sums(terms.rows, terms.values * self.weights(terms.slots), len(habits))
        return wording - self.usual.penalty(habits)

    def deviations(self, features: Features) -> Floats:
        return self.calibration.deviations(self.fits(features), features.habits[:, LENGTH])

    def to_arrays(self) -> Arrays:
        numbers = np.array([self.largest_weight, *self.calibration])
        return {"levels": self.levels, "numbers": numbers, **vars(self.usual)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        largest, *calibration = arrays["numbers"].tolist()
        usual = Usual(arrays["means"], arrays["spreads"], arrays["shares"])
        return cls(arrays["levels"], largest, usual, Calibration(*calibration))
