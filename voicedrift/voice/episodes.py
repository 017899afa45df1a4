"""Slow drift: cumulative-sum tests over the voice scores of judged replies, in order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from voicedrift.voice.calibration import to_deviation

#: A reply that scores this or less never raises an alarm.
SUSPECT = 0.20
#: How many of a persona's latest scores `persona_episodes` should be given.
PERSONA_WINDOW = 2_000

_ALLOWANCE = float(to_deviation(SUSPECT))


class Episode(NamedTuple):
    """Indexes of a drift's first reply, of its alarm, and of the first reply back in voice."""

    start: int
    alarm: int
    end: int | None


def conversation_episodes(scores: Sequence[float]) -> list[Episode]:
    """The stretches in which one conversation left its voice."""
    return _episodes(np.minimum(to_deviation(scores) - _ALLOWANCE, 2.0).tolist(), limit=2.8)


def persona_episodes(scores: Sequence[float]) -> list[Episode]:
    """The stretches in which a persona's traffic as a whole left its voice."""
    return _episodes(np.where(np.asarray(scores) > SUSPECT, 0.65, -0.35).tolist(), limit=12.0)


def _episodes(evidence: Iterable[float], limit: float) -> list[Episode]:
    """Sum the evidence for a change of state, and change state when it passes the limit."""
    episodes: list[Episode] = []
    drifting, total, since = False, 0.0, 0
    for index, step in enumerate(evidence):
        total += -step if drifting else step
        if total <= 0:
            total, since = 0.0, index + 1
        elif total > limit:
            if drifting:
                episodes[-1] = episodes[-1]._replace(end=since)
            else:
                episodes.append(Episode(since, index, None))
            drifting, total, since = not drifting, 0.0, index + 1
    return episodes
