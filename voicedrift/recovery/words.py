"""A text cut into words, stems and clauses, for comparing a rewrite with its draft."""

import re
from collections import Counter
from collections.abc import Iterable

# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_CLAUSE_END = re.compile(
    r"[.,:](?!\d)|[;!?\n—。、]| [-–] |\b(?:and|but|so|while|because|und|aber|pero|mais)\b"
)
_STEM_LETTERS = 4


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in words(text)}


def clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text)


def habits(found: Iterable[set[str]]) -> set[str]:
    """What recurs in the examples is part of the voice: a signature, or "10/10"."""
    sets = list(found)
    counts = Counter(item for items in sets for item in items)
    return {item for item, count in counts.items() if count >= max(3, len(sets) / 10)}
