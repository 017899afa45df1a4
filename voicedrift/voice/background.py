"""The bundled bank of replies in other voices, and its features: every persona's background."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from voicedrift.voice.features import Features, extract
from voicedrift.voice.kernel import SLOT_WEIGHTS
from voicedrift.voice.prose import voice_text
from voicedrift.voice.terms import SLOTS, Floats, sums
from voicedrift.voice.typography import tidy
from voicedrift.voice.units import Indexes

#: Up to this many bank voices are left out for being nearly as like the persona as it is itself.
_MOST_TWINS = 2
_TWIN_LIKENESS = 0.9


class BankReply(NamedTuple):
    voice: str
    language: str
    text: str


class Background(NamedTuple):
    features: Features
    #: For each reply: its voice's number, its language, and whether it is a plain assistant's.
    voices: Indexes
    languages: NDArray[np.str_]
    texts: list[str]
    plain: NDArray[np.bool_]

    @classmethod
    def of(cls, replies: Sequence[BankReply]) -> Self:
        voices, languages, texts = zip(*replies, strict=True)
        prose = [tidy(voice_text(text)) for text in texts]
        return cls(
            extract(prose),
            np.unique(voices, return_inverse=True)[1],
            np.array(languages),
            prose,
            np.strings.startswith(voices, "assistant-"),
        )

    def weights(self, own: Features) -> Floats:
        """How much each reply counts against a voice: the closer, the more it has to teach."""
        terms, count = own.terms.matrix, len(own.habits)
        centroid = sums(terms.slots, terms.values, SLOTS) * SLOT_WEIGHTS / count
        likeness = self.features.terms.matrix.dot(centroid, len(self.voices))

        with_itself = (terms.values**2 * SLOT_WEIGHTS[terms.slots]).sum() / count
        own_likeness = (terms.dot(centroid, count).sum() - with_itself) / max(count - 1, 1)
        by_voice = sums(self.voices, likeness, 0) / np.bincount(self.voices)
        twins = by_voice > max(_TWIN_LIKENESS * own_likeness, np.sort(by_voice)[-_MOST_TWINS - 1])
        return np.where(twins[self.voices], 0, likeness**2)


@cache
def bank() -> list[BankReply]:
    paths = sorted((Path(__file__).parent / "bank").glob("*.jsonl"))
    lines = (line for path in paths for line in path.read_bytes().splitlines())
    return [BankReply(**orjson.loads(line)) for line in lines if line]


@cache
def background() -> Background:
    return Background.of(bank())
