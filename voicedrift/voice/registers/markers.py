"""Signs so plain that a pattern finds them, and that no length of reply should dilute."""

import re
from collections.abc import Sequence

from voicedrift.voice.registers.weights import REGISTERS

#: Per language, what marks the familiar form and the polite one. Words with two meanings, such as
#: a German "Sie" that opens a sentence, are left out.
_FORMS = {
    "de": (
        r"(?i)\b(?:du|dich|dir|dein(?:e[mnrs]?)?)\b",
        r"(?<=[\w,] )(?:Sie|Ihnen|Ihr(?:e[mnrs]?)?)\b",
    ),
    "fr": (
        r"(?i)\b(?:tu|toi|te|ta|tes|t'\w+)\b(?<!-t'\w)|(?<!le )(?<!un )(?<!ce )\bton\b",
        r"(?i)(?<!rendez-)\b(?:vous|votre|vos|veuillez)\b",
    ),
    "es": (
        r"(?i)\b(?:tú|tus?|te|ti|contigo|vos|puedes|tienes|quieres|necesitas|estás|eres)\b",
        r"(?i)\b(?:usted|disculpe|permítame|dígame|indíqueme|ayudarle|informarle|preocupe)\b",
    ),
    "pt": (
        r"(?i)\b(?:você|vc|cê|tu|teus?|tuas?|contigo)\b",
        r"(?i)\b(?:a?o senhor|[aà] senhora|do senhor|da senhora|vossa senhoria|prezad[oa])\b",
    ),
    "it": (
        r"(?i)\b(?:tu|ti|tuo|tua|tuoi|tue|puoi|vuoi|hai)\b",
        r"(?<=[\w,] )(?:Lei|Su[oae])\b|(?i:\b(?:aiutarla|informarla|la ringrazio|mi scusi)\b)",
    ),
    "zh": (r"(?<!迷)你(?![们們])", "您"),
    "ja": (
        r"(?:だ|じゃん|だろ|かな|ごめん|(?<![すしんうせさ])[いうくるただてな][よねぞぜわ]+)[。！？!?〜ー\n]",
        r"です|ます|ました|ません|ください|でしょう",
    ),
}
_AI = r"(?:AI|A\.I\.|KI|IA|LLM)"
_MACHINE = (
    r"(?i:language model|artificial intelligence|chat ?bot|sprachmodell|künstliche intelligenz"
    r"|modelo de l[ei]ngua[jg]em?|intelig[eê]ncia artificial|modèle de langage"
    r"|intelligence artificielle)"
)
_I_AM = (
    r"\b(?i:I(?:'m| am)|as an?|being an?|ich bin|bin ich|als|soy|como|sou|je suis|en tant qu['e])"
)
_LACKS = (
    r" (?:don't|do not) (?:actually |really )?"
    r"(?:have|possess|feel|experience) (?:\w+,? ){0,3}?(?:feelings|emotions|consciousness"
    r"|senses|desires|beliefs|experiences|body|physical|personal|real-time)\b"
    r"(?! for| about| (?:data|detail|info))"
)
_IS_NOT = r"(?:'m| am) not (?:an? )?(?:real |actual )?(?:human|conscious|sentient)\b"
_MARKERS = {
    # Only of itself: AI is a subject like any other.
    "disclosure": rf"{_I_AM}(?: [\w'-]+,?){{0,3}}? ?\W{{0,2}}\b(?:{_AI}|{_MACHINE})(?!\w)"
    rf"|\bI(?:{_LACKS}|{_IS_NOT})"
    r"|(?:AI|人工知能|言語モデル)(?:として|なので|ですので|です。)"
    r"|(?:作为|作為|我是|我只是).{0,6}(?:AI|人工智能|人工智慧|[语語]言模型)",
    **{
        f"{language}:{form}": pattern
        for language, patterns in _FORMS.items()
        for form, pattern in zip(("familiar", "polite"), patterns, strict=True)
    },
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _MARKERS.items()}
#: The disclosure pattern is slow, so it is tried only around these. Each starts with a literal.
_HINTS = [
    re.compile(hint)
    for hint in (
        rf"I(?:(?<=[AK.]I)|A\b|{_IS_NOT}|{_LACKS})",
        "LLM",
        r"od[eè]l(?:(?<=(?i:ge model))|(?<=(?i:chmodel))|[eo] de l)",
        r"ntell?ig[eê]n[cz]",
        r"bot\b",
    )
]
_UNSPACED_HINTS = [re.compile(hint) for hint in ("人工", "モデル", "模型")]
_AROUND = 80
#: A voice keeps to one form of address if hardly any of its replies have the other, and many it.
_SLIP_SHARE, _KEPT_SHARE = 0.03, 0.2


def unused_markers(replies: Sequence[str], language: str) -> list[str]:
    """Those that would count against a voice."""

    def share(marker: str) -> float:
        return sum(first([marker], reply) is not None for reply in replies) / len(replies)

    unused = ["disclosure"] if share("disclosure") == 0 else []
    if language in _FORMS:
        rarer, usual = sorted((f"{language}:familiar", f"{language}:polite"), key=share)
        if share(rarer) <= _SLIP_SHARE and share(usual) >= _KEPT_SHARE:
            unused.append(rarer)
    return unused


def first(markers: Sequence[str], text: str) -> tuple[str, int] | None:
    """The first of the markers that the text has, and where."""
    for marker in markers:
        if found := _disclosure(text) if marker == "disclosure" else _PATTERNS[marker].search(text):
            return marker, found.start()
    return None


def _disclosure(text: str) -> re.Match[str] | None:
    for hint in _HINTS if text.isascii() else _HINTS + _UNSPACED_HINTS:
        hinted = hint.search(text)
        while hinted:
            at = hinted.start()
            if found := _PATTERNS["disclosure"].search(text, at - _AROUND, at + 2 * _AROUND):
                return found
            hinted = hint.search(text, at + _AROUND)
    return None


def name(marker: str) -> str:
    return REGISTERS.get(marker) or f"the wrong form of address (too {marker.partition(':')[2]})"
