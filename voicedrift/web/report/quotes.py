"""Users' text as the report quotes it."""

import re
from collections.abc import Sequence

from markupsafe import Markup

from voicedrift.web.filters import marked

_WHOLE_CHARS = 1500
_GAP = " […] "
_MOST_PHRASES = 6
_FORBIDDEN = re.compile(r'(?<=the forbidden phrase )"(.+)"\Z')
# A reason has “a reply's words” or "a rule's", and a problem or note has 'a value'.
_QUOTED = re.compile(
    r"""((?<=“).+?(?=”(?:, “|\Z))|(?<= ").+(?="\Z)|(?<= ')[^']+(?='))""", re.DOTALL
)


def excerpt(text: str, reasons: Sequence[str]) -> Markup:
    """The reply with its quoted phrases marked. Of a long one: its ends, and what is near those."""
    reasons = [_FORBIDDEN.sub(r"“\1”", reason) for reason in reasons]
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
    """Our sentence, with what it quotes set apart so that right-to-left text keeps its order."""
    return Markup().join(
        Markup("<bdi>%s</bdi>") % piece if place % 2 else piece
        for place, piece in enumerate(_QUOTED.split(sentence))
    )
