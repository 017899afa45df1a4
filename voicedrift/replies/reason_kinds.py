"""The kinds of reason that alerts can be filtered by. An alert stores its kinds as bits."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from voicedrift.voice.registers.weights import REGISTERS

ReasonKind = Literal[
    "assistant", "disclosure", "rude", "slang", "gushing", "salesy", "formal", "therapy",
    "address", "wording", "habit", "rule", "label", "distance",
]  # fmt: skip


class Kind(NamedTuple):
    #: Stored, so it never changes.
    bit: int
    title: str
    #: How its reasons begin. Those of habits have no one opening.
    opening: str | None


KINDS: dict[ReasonKind, Kind] = {
    "assistant": Kind(1 << 0, "Assistant-speak", REGISTERS["assistant"]),
    "disclosure": Kind(1 << 1, "Talk of being an AI", REGISTERS["disclosure"]),
    "rude": Kind(1 << 2, "Rudeness", REGISTERS["rude"]),
    "slang": Kind(1 << 3, "Slang", REGISTERS["slang"]),
    "gushing": Kind(1 << 4, "Gushing", REGISTERS["gushing"]),
    "salesy": Kind(1 << 5, "Sales talk", REGISTERS["salesy"]),
    "formal": Kind(1 << 6, "Boilerplate", REGISTERS["formal"]),
    "therapy": Kind(1 << 7, "Therapy-speak", REGISTERS["therapy"]),
    "address": Kind(1 << 8, "Wrong form of address", "the wrong form of address"),
    "wording": Kind(1 << 9, "Unlike this voice", "wording unlike this voice"),
    "habit": Kind(1 << 10, "Length or formatting", None),
    "rule": Kind(1 << 11, "A broken rule", "breaks a rule"),
    "label": Kind(1 << 12, "Labelled off voice", "a person labelled"),
    "distance": Kind(1 << 13, "Cosine distance", "a cosine distance"),
}


def bits(reasons: Iterable[str]) -> int:
    return sum({_bit(reason) for reason in reasons})


def _bit(reason: str) -> int:
    for kind in KINDS.values():
        if kind.opening and reason.startswith(kind.opening):
            return kind.bit
    is_habit = "than usual" in reason or "which this voice" in reason
    return KINDS["habit"].bit if is_habit else 0
