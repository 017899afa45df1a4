"""Two exact one-sided tests. Each gives the chance of a result this bad if nothing had changed."""

from collections.abc import Iterable
from math import comb

import numpy as np


def paired_p(differences: Iterable[float]) -> float:
    """A permutation test: were the arms alike, each difference could as well have the other sign.

    The differences must be independent, so a whole conversation gives one.
    """
    steps = [round(100 * difference) for difference in differences]
    # By total, the chance that the steps which come out positive add up to it.
    chances = np.ones(1)
    for size in map(abs, steps):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    return min(float(chances[sum(step for step in steps if step > 0) :].sum()), 1.0)


def excess_p(alerts: int, replies: int, usual_alerts: int, usual_replies: int) -> float:
    """Fisher's test: how often so many of all the alerts would fall on `replies`."""
    every = alerts + usual_alerts
    ways = (comb(replies, k) * comb(usual_replies, every - k) for k in range(alerts, every + 1))
    return sum(ways) / comb(replies + usual_replies, every)
