"""A voice described in sentences, for people and for an LLM's prompt."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from voicedrift.voice.features import units_of
from voicedrift.voice.habits import FIRST_RATE, NAMED, RATES, SENTENCE_LENGTH, word_counts
from voicedrift.voice.identity import Identity
from voicedrift.voice.phrases import phrases_for
from voicedrift.voice.terms import Floats
from voicedrift.voice.units import batches

_FIRST_WORD = re.compile(r"\W*(\w[\w']{0,19})(?!\w)")
_SAMPLE = 200
#: `RATES` starts with the habits that most give away a plain assistant.
_NEVER = 4


def describe(identity: Identity, texts: Sequence[str], habits: Floats) -> list[str]:
    short, long = np.quantile(word_counts(habits), [0.2, 0.8]).round().astype(int)
    sentence = round(float(np.exp(np.median(habits[:, SENTENCE_LENGTH]))))
    length = f"about {short}" if short == long else f"{short} to {long}"
    shares = list(zip(RATES.values(), identity.usual.shares[FIRST_RATE:NAMED], strict=True))
    lists = {
        "Most replies use {}.": [name for name, share in shares if share >= 0.6],
        "It never uses {}.": [name for name, share in shares if share == 0][:_NEVER],
        "It often opens with {}.": _openings(texts),
        "Typical wording: {}.": _signature(identity, texts[:_SAMPLE]),
    }
    return [
        f"Replies usually run to {length} words, in sentences of about {sentence}.",
        *(sentence.format(", ".join(items)) for sentence, items in lists.items() if items),
    ]


def _openings(texts: Sequence[str]) -> list[str]:
    firsts = Counter(match[1] for text in texts if (match := _FIRST_WORD.match(text[:40])))
    return [f'"{word}"' for word, count in firsts.most_common(3) if count >= 0.15 * len(texts)]


def _signature(identity: Identity, texts: Sequence[str]) -> list[str]:
    """The phrases that speak most for the voice in several of its replies."""
    counts: Counter[str] = Counter()
    for batch in batches(texts):
        for phrases in phrases_for(identity, units_of(texts[batch]), 5):
            counts.update(phrases)
    chosen: list[str] = []
    for phrase, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        repeats = any(
            phrase.lower() in old.lower() or old.lower() in phrase.lower() for old in chosen
        )
        if count >= 3 and not repeats and len(chosen) < 8:
            chosen.append(phrase)
    return [f'"{phrase}"' for phrase in chosen]
