"""Everything that the voice model sees of a set of replies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voicedrift.voice.habits import measure_habits
from voicedrift.voice.terms import Floats, Terms, find_terms
from voicedrift.voice.typography import tidy
from voicedrift.voice.units import Indexes, Units, batches, split


class Features(NamedTuple):
    terms: Terms
    habits: Floats

    def pick(self, rows: Indexes) -> "Features":
        return Features(self.terms.pick(rows), self.habits[rows])


def units_of(texts: Sequence[str]) -> Units:
    return split([tidy(text) for text in texts])


def features_of(units: Units) -> Features:
    return Features(find_terms(units), measure_habits(units))


def extract(texts: Sequence[str]) -> Features:
    """The features of one or more texts."""
    return join([features_of(units_of(texts[batch])) for batch in batches(texts)])


def join(parts: Sequence[Features]) -> Features:
    terms = Terms(
        np.concatenate([part.terms.slots for part in parts]),
        np.concatenate([part.terms.counts for part in parts]),
    )
    return Features(terms, np.concatenate([part.habits for part in parts]))
