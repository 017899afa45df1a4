"""How far a fingerprint can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.background import Background, background
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.features import Features, extract
from voicedrift.voice.kernel import centroid
from voicedrift.voice.prose import voice_text
from voicedrift.voice.registers.weights import REGISTERS
from voicedrift.voice.scorer import Scorer
from voicedrift.voice.terms import Floats
from voicedrift.voice.training import Trained
from voicedrift.voice.traits import describe
from voicedrift.voice.typography import tidy

_STEADY_REPLIES = 30
_PLAIN_REPLIES = 30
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
    #: The registers that are this voice's own.
    registers: list[str]
    #: Up to five replies that would alert at every preset threshold if held out, worst first.
    outliers: list[str]
    warnings: list[str]


def assess(
    scorer: Scorer, trained: Trained, own: Mapping[str, float], contrast: Floats, language: str
) -> Health:
    """From the held-out z-scores of the approved replies, by their text, and of the contrast."""
    bank, replies = background(), list(own)
    texts = [tidy(voice_text(reply)) for reply in replies]
    features, in_language = extract(texts), bank.languages == language
    distinctiveness = _alerting(_plain_z_scores(scorer, bank, in_language))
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
    worst = sorted(own, key=own.__getitem__, reverse=True)[:5]
    return Health(
        _stability(trained, features, bank),
        distinctiveness,
        describe(scorer.identity, texts, features.habits),
        [name for name, used in zip(REGISTERS, scorer.profile.in_use, strict=True) if used],
        [reply for reply in worst if to_score(own[reply]) > _OUTLIER_SCORE],
        warnings,
    )


def _alerting(z_scores: Floats) -> float:
    return float((to_score(z_scores) > DEFAULT_THRESHOLD).mean())


def _plain_z_scores(scorer: Scorer, bank: Background, in_language: NDArray[np.bool_]) -> Floats:
    """Of plain replies in the persona's language, of every length."""
    rows = (bank.plain & in_language if (bank.plain & in_language).any() else bank.plain).nonzero()[
        0
    ]
    texts = [bank.texts[row] for row in rows]
    readings = scorer.read(texts, bank.features.pick(rows), scorer.profile.of_texts(texts))
    return scorer.z_scores(scorer.evidence(readings))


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
    odd = trained.groups[: len(own.habits)] % 2 == 1
    cosine = _cosine(centroid(own.terms, odd) - closest, centroid(own.terms, ~odd) - closest)
    return min(max(cosine, 0.0), 1.0)


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
