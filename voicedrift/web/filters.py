"""Template filters that the dashboard and the report share."""

import re
from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

from voicedrift.text import quoted_phrases

# Only scripts that put spaces between words have word edges to respect.
_SPACED_LETTER = "[0-9A-Za-zÀ-ÖØ-öø-ɏͰ-ԯ]"
# A reason has “a reply's words”, a rule or trait has "a phrase", and a problem has 'a value'.
_PHRASE = re.compile(r"""((?<=“).+?(?=”, “|”\Z)|(?<= ")[^"]+(?=")|(?<= ')[^']+(?='))""", re.DOTALL)
_FORBIDDEN = re.compile(r'(?<=the forbidden phrase )"(.+)"\Z')
_WHOLE_CHARS = 1500
_GAP = " […] "
_MOST_PHRASES = 6


def percent(share: float | None) -> str:
    """A share as a percentage. One that is not zero never reads as zero."""
    if share is None:
        return "–"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.0%}" if share in (0, 1) else f"{min(share, 0.999):.1%}"


def marked(text: str, reasons: Iterable[str]) -> Markup:
    """Escaped HTML, with each quoted or forbidden phrase in `<mark>`."""
    reasons = [_FORBIDDEN.sub(r"“\1”", reason) for reason in reasons]
    phrases = sorted({p for p in quoted_phrases(reasons) if p.strip()}, key=len, reverse=True)
    if not phrases:
        return escape(text)
    pieces = re.split(f"({'|'.join(map(_pattern, phrases))})", text, flags=re.IGNORECASE)
    return _alternating(pieces, Markup("<mark>%s</mark>"))


def excerpt(text: str, reasons: Sequence[str]) -> Markup:
    """The reply with its quoted phrases marked. Of a long one: its ends, and what is near those."""
    if len(text) <= _WHOLE_CHARS:
        return marked(text, reasons)
    firsts: dict[str, tuple[int, int]] = {}
    at = 0
    for place, piece in enumerate(re.split("</?mark>", marked(text, reasons))):
        start, at = at, at + len(Markup(piece).unescape())
        if place % 2 and len(firsts) < _MOST_PHRASES:
            firsts.setdefault(piece.casefold(), (start, at))
    margin = _WHOLE_CHARS // (2 * len(firsts) + 2)
    pieces, at = [], 0
    for start, end in (*firsts.values(), (len(text), len(text))):
        pieces += [_ends(text[at:start], margin), text[start:end]]
        at = end
    return marked("".join(pieces), reasons)


def _ends(text: str, margin: int) -> str:
    """The text without its middle, cut between words where it has any."""
    if len(text) <= 2 * margin + len(_GAP):
        return text
    head, tail = text[:margin], text[-margin:]
    return re.sub(r"\s+\S{0,30}\Z", "", head) + _GAP + re.sub(r"\A\S{0,30}\s+", "", tail)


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
