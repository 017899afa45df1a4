"""How far a fingerprint can be trusted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Health:
    #: From 0 to 1: how well two halves of the replies agree on what marks the voice.
    stability: float
    #: From 0 to 1: the share of plain-assistant replies that alert at the default threshold.
    distinctiveness: float
    traits: list[str]
    #: The replies that least resemble the others, worst first.
    outliers: list[str]
    warnings: list[str]
