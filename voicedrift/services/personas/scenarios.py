"""What a build asks the LLM."""

import random
from collections import Counter, defaultdict
from functools import cache
from importlib.resources import files
from math import log

from voicedrift.voice.background import bank

_IN_CHARACTER = (
    "Answer the next message as this character, with the reply only. Write in the language that "
    "this character speaks, even if the message is in another."
)


def choose(sample_prompts: list[str]) -> list[str]:
    """The fifty scenarios, up to half of them replaced by the user's real prompts."""
    ours = files("voicedrift").joinpath("data/scenarios.txt").read_text("utf-8").splitlines()
    theirs = list(dict.fromkeys(filter(None, map(str.strip, sample_prompts))))
    # Seeded, so that a rebuild asks the same and finds the plain answers cached.
    pick = random.Random(0).sample
    theirs = pick(theirs, min(len(theirs), len(ours) // 2))
    return pick(ours, len(ours) - len(theirs)) + theirs


def in_persona(prompt: str, scenario: str) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": f"{prompt}\n\n{_IN_CHARACTER}"},
        {"role": "user", "content": scenario},
    ]


def without_persona(language: str, scenario: str) -> list[dict[str, str]]:
    """In the persona's language, or the contrast would teach language rather than voice."""
    question = [{"role": "user", "content": scenario}]
    if language == "en":
        return question
    return [
        {"role": "system", "content": f"Reply in this language (ISO 639): {language}"},
        *question,
    ]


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
