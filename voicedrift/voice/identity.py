"""Whether a reply is worded like a voice: a weight for each slot, usual habits, a calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.calibration import Calibration
from voicedrift.voice.features import Features
from voicedrift.voice.habits import LENGTH, Usual
from voicedrift.voice.packing import Arrays
from voicedrift.voice.terms import (
    DECAYS,
    FIRST_FRAME_VIEW,
    PADDING,
    VIEW_OF_SLOT,
    VIEWS,
    Floats,
    sums,
    wording_occurrences,
)
from voicedrift.voice.units import Units

# A weight takes one byte. Squaring gives the many small weights finer steps than the few large.
_ZERO = np.array(127, np.int16)


@dataclass(frozen=True)
class Identity:
    levels: NDArray[np.uint8]
    largest_weight: float
    usual: Usual
    calibration: Calibration
    #: The mean z-score of the bank's nearest voices.
    stranger: float = 0
    #: The mean fit of the frame alone: of its own replies, held out, and of those voices.
    own_frame: float = 0
    stranger_frame: float = 0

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

    def measure(self, features: Features) -> tuple[Floats, Floats]:
        """Each reply's z-score, where higher is odder, and its frame's fit, where it is better."""
        terms, habits = features
        by_view = terms.totals(self._steps(terms.slots)) * self._step
        fits = by_view.sum(axis=1) - self.usual.penalty(habits)
        frames = by_view[:, FIRST_FRAME_VIEW:].sum(axis=1)
        return self.calibration.z_scores(fits, habits[:, LENGTH]), frames

    def to_arrays(self) -> Arrays:
        numbers = [self.largest_weight, self.stranger, self.own_frame, self.stranger_frame]
        return {
            "levels": self.levels,
            "numbers": np.array([*numbers, *self.calibration]),
            **vars(self.usual),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        largest, stranger, own_frame, stranger_frame, *rest = arrays["numbers"].tolist()
        usual = Usual(arrays["means"], arrays["stds"], arrays["shares"])
        calibration = Calibration(*rest)
        return cls(
            arrays["levels"], largest, usual, calibration, stranger, own_frame, stranger_frame
        )


def unit_effects(identity: Identity, units: Units) -> Floats:
    """About how much lower its reply's fit would be without each unit."""
    slots, places = wording_occurrences(units)
    weights = identity.weights(slots)
    cells = units.code_rows[places].astype(np.intp) * len(VIEWS) + VIEW_OF_SLOT.take(slots)

    size = units.count * len(VIEWS)
    counts, decays = (
        np.bincount(cells, minlength=size) + PADDING,
        np.concatenate([DECAYS] * units.count),
    )
    # A term also dilutes the others of its view, so its weight counts against their average.
    averages = decays * sums(cells, weights, size) / counts
    effects = (weights - averages[cells]) * (counts**-decays)[cells]
    return np.add.reduceat(sums(places, effects, len(units.codes)), units.starts)
