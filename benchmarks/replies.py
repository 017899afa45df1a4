"""Distinct replies of a given length, so that no cache flatters. About one in ten is off voice."""

import random
import re
from collections.abc import Iterator
from itertools import count, islice

from tests.support import voices
from voicedrift.voice.background import bank

LENGTHS = {"short": 15, "usual": 60, "long": 400}

#: As in the evaluation sets, whose words are longer than the demo persona's. Scoring costs by the
#: character, so a reply "of 60 words" has as many characters as sixty of theirs.
_CHARS_A_WORD = 6.5

_serial = count()


def _sentences(texts):
    return [part for text in texts for part in re.split(r"(?<=[.!?])\s+", text)]


def stream(words: int) -> Iterator[str]:
    own = _sentences(voices.EXAMPLES + voices.IN_VOICE)
    plain = _sentences(reply.text for reply in bank() if reply.voice.startswith("assistant-"))
    chance = random.Random(next(_serial))
    while True:
        source, reply = plain if chance.random() < 0.1 else own, f"{next(_serial)}."
        while len(reply) < words * _CHARS_A_WORD:
            reply = f"{chance.choice(source)} {reply}"
        yield reply[-round(words * _CHARS_A_WORD) :].partition(" ")[2]


def distinct(number: int, words: int = LENGTHS["usual"]) -> list[str]:
    return list(islice(stream(words), number))
