"""How far a fingerprint can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.background import Background
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.features import Features
from voicedrift.voice.habits import LENGTH
from voicedrift.voice.kernel import centroid
from voicedrift.voice.model import Model
from voicedrift.voice.terms import Floats
from voicedrift.voice.training import Trained

_STEADY_REPLIES = 30
_PLAIN_REPLIES = 30
_LANGUAGE_VOTERS = 15
_PLAIN_COSINE = 0.42
_FEWEST_CONTRAST = 10
_OUTLIER_SCORE = 0.45


@dataclass(frozen=True)
class Health:
    #: From 0 to 1: how well two halves of the replies agree on what marks the voice.
    stability: float
    #: From 0 to 1: the share of plain-assistant replies that alert at the default threshold; or of
    #: the contrast replies, held out, if that is lower.
    distinctiveness: float
    traits: list[str]
    #: Up to five replies that would alert at every preset threshold if held out, worst first.
    outliers: list[str]
    warnings: list[str]


def assess(
    trained: Trained,
    replies: Sequence[str],
    features: Features,
    traits: list[str],
    bank: Background,
) -> Health:
    scores = to_score(trained.held_out)
    own, contrast = scores[: len(replies)], scores[len(replies) :]
    closest = np.argsort(-trained.bank_weights)[:_LANGUAGE_VOTERS]
    in_language = bank.languages == np.bincount(bank.languages[closest]).argmax()
    distinctiveness = _alerting(_plain_scores(trained.model, bank, in_language))
    if len(contrast) >= _FEWEST_CONTRAST:
        distinctiveness = min(distinctiveness, _alerting(contrast))

    warnings = []
    if distinctiveness < 0.5:
        warnings.append(
            "This voice cannot be told from the plain assistant or its contrast replies: only "
            f"{distinctiveness:.0%} of those would alert. Give the persona a more marked voice."
        )
    elif _plainness(features, bank, in_language) > _PLAIN_COSINE:
        warnings.append(
            "This voice cannot be told reliably from the plain assistant: it writes like one, so "
            "a slide back to one may go unnoticed. Give the persona a more marked voice."
        )
    if len(replies) < _STEADY_REPLIES:
        warnings.append(
            f"This fingerprint is noisy: it has {len(replies)} distinct replies, and needs "
            f"{_STEADY_REPLIES} or more to be steady."
        )
    outliers = [replies[row] for row in np.argsort(-own)[:5] if own[row] > _OUTLIER_SCORE]
    return Health(_stability(trained, features, bank), distinctiveness, traits, outliers, warnings)


def _alerting(scores: Floats) -> float:
    return float((scores > DEFAULT_THRESHOLD).mean())


def _plain_scores(model: Model, bank: Background, in_language: NDArray[np.bool_]) -> Floats:
    """Of plain replies in the persona's language that are at least its length, or the longest."""
    plain = (bank.plain & in_language).nonzero()[0]
    if not len(plain):
        plain = bank.plain.nonzero()[0]
    lengths = bank.features.habits[plain, LENGTH]
    shortest = min(model.usual.means[LENGTH], np.sort(lengths)[-_PLAIN_REPLIES:][0])
    return to_score(model.deviations(bank.features.pick(plain[lengths >= shortest])))


def _plainness(own: Features, bank: Background, in_language: NDArray[np.bool_]) -> float:
    """The cosine between how this voice, and how plain assistants, differ from marked voices."""
    if (bank.plain & in_language).sum() < _PLAIN_REPLIES:
        return 0.0
    marked = centroid(bank.features.terms, ~bank.plain & in_language)
    plain = centroid(bank.features.terms, bank.plain & in_language) - marked
    voice = centroid(own.terms, np.ones(len(own.habits), bool)) - marked
    return _cosine(voice, plain)


def _stability(trained: Trained, own: Features, bank: Background) -> float:
    """The cosine between the two halves' departures from the closest bank replies."""
    closest = centroid(bank.features.terms, np.isin(range(len(bank.voices)), trained.neighbours))
    odd = trained.groups % 2 == 1
    cosine = _cosine(centroid(own.terms, odd) - closest, centroid(own.terms, ~odd) - closest)
    return min(max(cosine, 0.0), 1.0)


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
