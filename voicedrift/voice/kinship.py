"""Whether a log that often alerts is another voice, or the same voice on new subjects."""

from collections.abc import Sequence

import numpy as np

from voicedrift.voice.background import background, bank
from voicedrift.voice.features import extract, join
from voicedrift.voice.kernel import gram
from voicedrift.voice.prose import voice_text
from voicedrift.voice.tokens import embed_locally, unit

_SAMPLE = 50
_NEIGHBOURS = 400
#: New subjects are the one innocent cause of so many alerts, so they need less kinship.
_LEAST_KINSHIP, _LEAST_KINSHIP_ON_NEW_SUBJECTS = 0.7, 0.3
_SAME_SUBJECTS = 0.27


def is_another_voice(replies: Sequence[str], log: Sequence[str]) -> bool:
    own, logged = _sample(replies, _SAMPLE), _sample(log, 4 * _SAMPLE)
    weights = background().weights(extract(own))
    neighbours = np.random.default_rng(0).choice(
        len(weights), _NEIGHBOURS, replace=False, p=weights / weights.sum()
    )
    neighbours.sort()
    same_subjects = _subject_overlap(own, logged, neighbours.tolist()) > _SAME_SUBJECTS
    least = _LEAST_KINSHIP if same_subjects else _LEAST_KINSHIP_ON_NEW_SUBJECTS
    return _kinship(own, logged, neighbours.tolist()) < least


def _sample(replies: Sequence[str], count: int) -> list[str]:
    texts = list(dict.fromkeys(map(voice_text, replies)))
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:count]]


def _kinship(own: list[str], logged: list[str], neighbours: list[int]) -> float:
    """The cosine between the two sets' departures from the bank: about 1 for the same voice."""
    features = join([extract(own + logged), background().features.pick(np.array(neighbours))])
    sides = np.eye(3).repeat([len(own), len(logged), len(neighbours)], axis=0)
    # Leaving out each reply's likeness to itself makes the cosine independent of the sample sizes.
    pairs = 1 - np.eye(len(sides))
    totals = sides.T @ (gram(features.terms.matrix, len(sides)) * pairs) @ sides
    means = totals / np.maximum(sides.T @ pairs @ sides, 1)
    departures = means[:2, :2] - means[:2, 2] - means[:2, 2:] + means[2, 2]
    return float(departures[0, 1] / np.sqrt(np.maximum(departures.diagonal(), 1e-3).prod()))


def _subject_overlap(own: list[str], logged: list[str], neighbours: list[int]) -> float:
    """How near a logged reply's embedding usually is to its nearest reply of the persona's."""
    centre = embed_locally([bank()[row].text for row in neighbours]).mean(axis=0)
    cosines = unit(embed_locally(logged) - centre) @ unit(embed_locally(own) - centre).T
    return float(cosines.max(axis=1).mean())
