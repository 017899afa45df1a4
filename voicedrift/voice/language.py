"""Which of the background bank's languages a text is in."""

from collections import Counter, defaultdict
from functools import cache
from math import log

from voicedrift.voice.background import bank


def language_of(text: str) -> str:
    """The bank's language whose letter triples fit the text best."""
    fits = language_fits(text)
    return max(fits, key=fits.__getitem__)


def language_fits(text: str) -> dict[str, float]:
    """For each of the bank's languages, the mean log likelihood of the text's letter triples."""
    triples = _triples(text[:2000])

    def fit(counts: Counter[str]) -> float:
        total = counts.total()
        return sum(log(counts[triple] / total + 1e-5) for triple in triples) / max(len(triples), 1)

    return {language: fit(counts) for language, counts in _letter_counts().items()}


def _triples(text: str) -> list[str]:
    text = text.lower()
    return [text[start : start + 3] for start in range(len(text) - 2)]


@cache
def _letter_counts() -> dict[str, Counter[str]]:
    texts = defaultdict(list)
    for reply in bank():
        texts[reply.language].append(reply.text[:120])
    return {
        name: Counter(_triples(" ".join(own[:: len(own) // 150 + 1])))
        for name, own in texts.items()
    }
