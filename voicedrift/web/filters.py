"""Template filters that the dashboard and the report share."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from voicedrift.text import quoted_phrases

# Only scripts that put spaces between words have word edges to respect.
_SPACED_LETTER = "[0-9A-Za-zÀ-ÖØ-öø-ɏͰ-ԯ]"
# A reply's own words, which may hold quotes of their own, or a phrase of a rule or a trait.
_PHRASE = re.compile(r'((?<=“).+?(?=”, “|”\Z)|"[^"]+")', re.DOTALL)


def percent(share: float | None) -> str:
    """A share as a percentage. One that is not zero never reads as zero."""
    if share is None:
        return "–"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.0%}" if share in (0, 1) else f"{min(share, 0.999):.1%}"


def marked(text: str, reasons: Iterable[str]) -> Markup:
    """Escaped HTML, with each quoted phrase in `<mark>`."""
    phrases = sorted({p for p in quoted_phrases(reasons) if p.strip()}, key=len, reverse=True)
    if not phrases:
        return escape(text)
    pieces = re.split(f"({'|'.join(map(_pattern, phrases))})", text, flags=re.IGNORECASE)
    return _alternating(pieces, Markup("<mark>%s</mark>"))


def isolated(sentence: str) -> Markup:
    """Escaped HTML, with each quoted phrase in `<bdi>`: right-to-left ones would otherwise swap
    places, and leave their punctuation at the wrong end."""
    return _alternating(_PHRASE.split(sentence), Markup("<bdi>%s</bdi>"))


def _alternating(pieces: list[str], element: Markup) -> Markup:
    return Markup().join(
        element % piece if place % 2 else piece for place, piece in enumerate(pieces)
    )


def _pattern(phrase: str) -> str:
    """A pattern for whole words, however they are spaced and whichever apostrophe they use."""
    words = phrase.split()
    pattern = re.sub("['’]", "['’]", r"\s+".join(map(re.escape, words)))
    before = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[0][0]) else ""
    after = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[-1][-1]) else ""
    return before + pattern + after
