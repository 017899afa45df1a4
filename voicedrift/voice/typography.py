"""How a program happens to save a text is no part of its voice."""

import unicodedata

import regex

_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
# Normalising sorts each run of marks, in quadratic time. No script piles up this many.
_PILE = regex.compile(r"(\p{M}{30})\p{M}++")
_VARIANTS = {"'": "’‘", '"': "“”„", " ": "\u00a0\u2009\u202f"}
_PLAIN = [(variant, plain) for plain, variants in _VARIANTS.items() for variant in variants]


def tidy(text: str) -> str:
    """One form for accents, quotes, spaces and line ends, and no blank space at the edges."""
    if not text.isascii():
        for mark in _INVISIBLE:
            text = text.replace(mark, "")
        if not unicodedata.is_normalized("NFC", text):
            text = unicodedata.normalize("NFC", _PILE.sub(r"\1", text))
        text = _plain_marks(text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.strip()


def as_written(phrase: str, text: str) -> str | None:
    """A phrase of the tidied text, as `text` itself has it."""
    if phrase in text:
        return phrase
    plain = _plain_marks(text)
    for form in (phrase, unicodedata.normalize("NFD", phrase)):
        if (start := plain.find(form)) >= 0:
            return text[start : start + len(form)]
    return None


def _plain_marks(text: str) -> str:
    """Every character keeps its place."""
    for variant, plain in _PLAIN:
        text = text.replace(variant, plain)
    return text
