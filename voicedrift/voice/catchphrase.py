"""A word in nearly every reply would become the whole voice, so half are learnt without it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from voicedrift.voice.background import bank

_WORD = re.compile(r"\b[^\W\d_]{3,}\b")
#: A catchphrase is in over this share of a voice's replies, and under this share of the others.
_OWN_SHARE, _OTHER_SHARE = 2 / 3, 0.01


def thin_catchphrase(own: Sequence[str], contrast: Sequence[str]) -> list[str]:
    """The voice's texts, with its catchphrase, if it has one, taken out of half of them."""
    elsewhere = _bank_counts() + _counts(contrast)
    rare = _OTHER_SHARE * (len(bank()) + len(contrast))
    for word, count in _counts(own).most_common():
        if count > _OWN_SHARE * len(own) and elsewhere[word] < rare:
            spoken = re.compile(rf", {word}\b|\b{word}\b[,.!]? ?", re.IGNORECASE)
            return [spoken.sub("", text) if row % 2 else text for row, text in enumerate(own)]
    return list(own)


def _counts(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts have each word."""
    return Counter(word for text in texts for word in dict.fromkeys(_WORD.findall(text.lower())))


@cache
def _bank_counts() -> Counter[str]:
    return _counts(reply.text for reply in bank())
