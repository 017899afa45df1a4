"""How far a fingerprint can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voicedrift.voice.background import Background
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.habits import LENGTH
from voicedrift.voice.terms import Floats
from voicedrift.voice.training import Trained

_STEADY_REPLIES = 30
_PLAIN_REPLIES = 30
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


def assess(trained: Trained, replies: Sequence[str], traits: list[str], bank: Background) -> Health:
    scores = to_score(trained.held_out)
    own, contrast = scores[: len(replies)], scores[len(replies) :]
    distinctiveness = _alerting(_plain_scores(trained, bank))
    if len(contrast) >= _FEWEST_CONTRAST:
        distinctiveness = min(distinctiveness, _alerting(contrast))

    warnings = []
    if distinctiveness < 0.5:
        warnings.append(
            "This voice cannot be told from the plain assistant or its contrast replies: only "
            f"{distinctiveness:.0%} of those would alert. Give the persona a more marked voice."
        )
    if len(replies) < _STEADY_REPLIES:
        warnings.append(
            f"This fingerprint is noisy: it has {len(replies)} distinct replies, and needs "
            f"{_STEADY_REPLIES} or more to be steady."
        )
    outliers = [replies[row] for row in np.argsort(-own)[:5] if own[row] > _OUTLIER_SCORE]
    return Health(_stability(trained), distinctiveness, traits, outliers, warnings)


def _alerting(scores: Floats) -> float:
    return float((scores > DEFAULT_THRESHOLD).mean())


def _plain_scores(trained: Trained, bank: Background) -> Floats:
    """Of plain replies in the persona's language that are at least its length, or the longest."""
    language = bank.languages[trained.bank_weights.argmax()]
    plain = (bank.plain & (bank.languages == language)).nonzero()[0]
    if not len(plain):
        plain = bank.plain.nonzero()[0]
    lengths = bank.features.habits[plain, LENGTH]
    shortest = min(trained.model.usual.means[LENGTH], np.sort(lengths)[-_PLAIN_REPLIES:][0])
    return to_score(trained.model.deviations(bank.features.pick(plain[lengths >= shortest])))


def _stability(trained: Trained) -> float:
    """The cosine between the two halves' departures from the bank."""
    kernel, odd = trained.centred_kernel, (trained.groups % 2).astype(np.float64)
    even = 1 - odd
    cosine = odd @ kernel @ even / np.sqrt((odd @ kernel @ odd) * (even @ kernel @ even))
    return float(np.clip(cosine, 0, 1))
