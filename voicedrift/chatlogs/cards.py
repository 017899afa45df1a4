"""Character cards, V1 to V3, as JSON or inside a PNG."""

from pathlib import Path
from typing import NamedTuple

from voicedrift.errors import InvalidInput


class Card(NamedTuple):
    name: str
    #: A system prompt assembled from the card.
    prompt: str
    #: The character's own lines.
    speech: list[str]


def read_card(path: str | Path) -> Card:
    raise InvalidInput(f"Cannot read {path}: character cards are not supported.")
