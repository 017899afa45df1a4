"""Slow drift: cumulative-sum tests over the voice scores of judged replies, in order."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from voicedrift.voice.calibration import to_z_score

#: A reply that scores this or less never raises an alarm.
SUSPECT = 0.25
#: How many of a persona's latest scores `persona_episodes` should be given.
PERSONA_WINDOW = 2_000


class Episode(NamedTuple):
    """Indexes of a drift's first reply, of its alarm, and of the first reply back in voice."""

    start: int
    alarm: int
    end: int | None


class _Test(NamedTuple):
    """Each reply's z-score is held between two bounds, so that no one reply decides."""

    floor: float
    ceiling: float
    #: An episode starts when the z-scores' excess over `high` adds up to `to_start`,
    high: float
    to_start: float
    #: and ends when their shortfall under `low` adds up to `to_end`.
    low: float
    to_end: float


# It takes three odd replies: one, however odd, is an alert and not a drift.
_CONVERSATION = _Test(floor=0.0, ceiling=1.7, high=1.5, to_start=0.48, low=0.9, to_end=3.0)
# It takes over thirty, so that one conversation gone wrong is not blamed on the persona. The
# floor keeps replies that are well in voice from hiding a share that is not.
_PERSONA = _Test(floor=0.3, ceiling=2.0, high=0.88, to_start=34.0, low=0.8, to_end=18.0)


def conversation_episodes(scores: Iterable[float]) -> list[Episode]:
    """The stretches in which one conversation left its voice."""
    return _episodes(scores, _CONVERSATION)


def persona_episodes(scores: Iterable[float]) -> list[Episode]:
    """The stretches in which a persona's traffic as a whole left its voice."""
    return _episodes(scores, _PERSONA)


def _episodes(scores: Iterable[float], test: _Test) -> list[Episode]:
    """Sum the evidence for a change of state, and change state when there is enough."""
    episodes: list[Episode] = []
    drifting, total, since = False, 0.0, 0
    for index, (score, z_score) in enumerate(_with_z_scores(iter(scores), test)):
        total += test.low - z_score if drifting else z_score - test.high
        if total <= 0:
            total, since = 0.0, index + 1
        elif drifting and total > test.to_end:
            episodes[-1] = episodes[-1]._replace(end=since)
            drifting, total, since = False, 0.0, index + 1
        elif not drifting and total > test.to_start and score > SUSPECT:
            episodes.append(Episode(since, index, None))
            drifting, total, since = True, 0.0, index + 1
    return episodes


def _with_z_scores(scores: Iterator[float], test: _Test) -> Iterator[tuple[float, float]]:
    """Each score with its bounded z-score. In blocks, since a log's conversation has no limit."""
    while block := list(islice(scores, PERSONA_WINDOW)):
        yield from zip(
            block, to_z_score(block).clip(test.floor, test.ceiling).tolist(), strict=True
        )
