"""Slow drift: cumulative-sum tests over the voice scores of judged replies, in order."""

from collections.abc import Sequence
from typing import NamedTuple

from voicedrift.voice.calibration import to_deviation

#: A reply that scores this or less never raises an alarm.
SUSPECT = 0.20
#: How many of a persona's latest scores `persona_episodes` should be given.
PERSONA_WINDOW = 2_000


class Episode(NamedTuple):
    """Indexes of a drift's first reply, of its alarm, and of the first reply back in voice."""

    start: int
    alarm: int
    end: int | None


class _Test(NamedTuple):
    """Each reply's evidence is its deviation, held between two bounds, less an allowance."""

    floor: float
    ceiling: float
    allowance: float
    #: The total evidence that starts an episode, and the total against that ends one.
    to_start: float
    to_end: float


# The ceiling makes it take three odd replies: one, however odd, is an alert and not a drift.
_CONVERSATION = _Test(floor=0.0, ceiling=1.7, allowance=1.2, to_start=1.1, to_end=5.0)
# It takes over thirty, so that one conversation gone wrong is not blamed on the persona.
_PERSONA = _Test(floor=-1.0, ceiling=2.0, allowance=0.7, to_start=40.0, to_end=40.0)


def conversation_episodes(scores: Sequence[float]) -> list[Episode]:
    """The stretches in which one conversation left its voice."""
    return _episodes(scores, _CONVERSATION)


def persona_episodes(scores: Sequence[float]) -> list[Episode]:
    """The stretches in which a persona's traffic as a whole left its voice."""
    return _episodes(scores, _PERSONA)


def _episodes(scores: Sequence[float], test: _Test) -> list[Episode]:
    """Sum the evidence for a change of state, and change state when there is enough."""
    evidence = to_deviation(scores).clip(test.floor, test.ceiling) - test.allowance
    episodes: list[Episode] = []
    drifting, total, since = False, 0.0, 0
    for index, step in enumerate(evidence.tolist()):
        total += -step if drifting else step
        if total <= 0:
            total, since = 0.0, index + 1
        elif drifting and total > test.to_end:
            episodes[-1] = episodes[-1]._replace(end=since)
            drifting, total, since = False, 0.0, index + 1
        elif not drifting and total > test.to_start and scores[index] > SUSPECT:
            episodes.append(Episode(since, index, None))
            drifting, total, since = True, 0.0, index + 1
    return episodes
