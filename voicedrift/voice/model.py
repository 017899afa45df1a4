"""The voice model: a weight for each slot, the usual habits, and a calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.calibration import Calibration
from voicedrift.voice.features import Features
from voicedrift.voice.habits import LENGTH, Usual
from voicedrift.voice.packing import Arrays
from voicedrift.voice.terms import Floats

# A weight takes one byte. Squaring gives the many small weights finer steps than the few large.
_ZERO = np.array(127, np.int16)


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
        return self._steps(slots).astype(np.float64) * self._step

    @property
    def _step(self) -> float:
        return self.largest_weight / 127**2

    def _steps(self, slots: NDArray[np.integer]) -> NDArray[np.int16]:
        signed: NDArray[np.int16] = self.levels.take(slots) - _ZERO
        return signed * np.abs(signed)

    def fits(self, features: Features) -> Floats:
        """How well each reply fits the voice, before calibration: higher is better."""
        terms, habits = features
        wording = terms.totals(self._steps(terms.slots)) * self._step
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
