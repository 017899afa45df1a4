"""Whether a rewrite turns a no into a yes, a yes into a no, or an if into either.

Negation is recognised in English, German, Spanish and French, and conditions in English.
"""

import re

from voicedrift.recovery.words import clauses, stems, words

_NOT = (
    r"n't\b|\b(?:no|not|never|cannot|cannae|[cw][ao]nt|dont|isnt|unable|neither|nor"
    r"|nicht|nie|niemals|kein\w*|nunca|jamás|ni|ne|pas|jamais)\b"
)
_NEGATION = re.compile(_NOT)
#: Whatever else may say that something is not so.
_NEGATIVE = re.compile(
    rf"{_NOT}|\b(?:nope|nah|nay|nae|none|no(?:body|thing|where|wt)|naught|without|zero|free"
    r"|out of|off limits|still|yet|only|(?:stay|keep|steer)(?: \w+)? (?:away|clear|off)"
    r"|avoid\w*|skip|stop\w*|declin\w+|refus\w+|denied|forbid\w+|prohibit\w+|banned|exclu\w+"
    r"|fail\w*|lack\w*|clos\w+|beyond|misconception|myth|wrong|negative|non\w*"
    r"|un(?!der|til|it|i[vfoq])\w{4,}|i[mn](?:possible|eligible|valid|active|correct)"
    r"|nein|nee|nö|nichts|nix|ohne|nada|sin|evit\w+|sans|rien)\b"
)
#: These deny no fact.
_IDIOM = re.compile(
    r"\b(?:(?:no|not an?) (?:problem|prob|worries|hurry|rush|trouble|bother|doubt|fear)"
    r"|(?:don't|do not|never|not to) (?:you )?(?:worry|fret|hesitate|forget|fear|mind)|why not"
    r"|(?:can't|cannot) (?:wait|go wrong|believe)|(?:no|not) (?:more|less|later|fewer) than"
    r"|not only|oh no|feel free|unfortunately|as an ai\b[^.!?]{0,100}"
    r"|kein problem|keine sorge|zögern sie nicht|no hay problema|no te preocupes|no dudes?"
    r"|pas de (?:problème|souci)|n'hésitez pas)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?\n])")
_PLAIN_YES = re.compile(r"(?:^|[.!?])\s?(?:yes|ja|sí|oui)[,.!]")
_PLAIN_NO = re.compile(r"(?:^|[.!?])\s?(?:no|nope|nein|non)[,.!]")
_CONSENT = re.compile(r"\W*(?:sure|yes|of course|certainly|absolutely|klar|claro|bien sûr)[,.!]")
_REFUSAL = re.compile(r"\b(?:i|we)(?:'m|'re| am| are)? (?:can't|cannot|won't|unable|not able)\b")
#: Words that a negation passes over on its way to the one that it denies.
_FILLERS = words(
    "a an the any be been being to able have has get got going gonna yet ever really currently "
    "i you we it he she they your our my this that at in on for of do so as too very"
)

_CONDITION = re.compile(
    r"\b(?:unless|provided that|as long as|on condition|subject to|only (?:if|when|after)"
    r"|once (?:you|we|it|the|your)"
    # But not an offer of more help.
    r"|if (?!you(?:'d| would)? (?:like|wish|want|prefer|need|require)"
    r"|you have (?:any|more|other|further)|there(?:'s| is| are) any|i can\b))"
)
_ANY_CONDITION = re.compile(
    r"\b(?:if|unless|provid(?:ed|ing)|long as|condition|subject to|only|once|when\w*|after"
    r"|soon as|should|un?till?|depend\w*|first|in case|then|otherwise|or|within|inside|before"
    r"|and (?:i|we|you)(?:'ll| will| can))\b|\?\s+\w"
)


def changed(draft: str, rewrite: str) -> str | None:
    before, after = (_IDIOM.sub("", text.casefold()) for text in (draft, rewrite))
    # A "not" or an "if" in a sentence that was kept does not make up for one that is lost.
    old, new = _apart_from(before, after), _apart_from(after, before)
    if _NEGATION.search(old) and not _NEGATIVE.search(new):
        return "lost a negation"
    consents = _CONSENT.match(after) and not _CONSENT.match(before)
    if (consents and _REFUSAL.search(before)) or _contradicts(before, new):
        return "lost a negation"
    if _contradicts(new, before):
        return "added a negation"
    if _CONDITION.search(old) and not _ANY_CONDITION.search(new):
        return "lost a condition"
    return None


def _apart_from(text: str, other: str) -> str:
    shared = {sentence.strip() for sentence in _SENTENCE_END.split(other)}
    return "".join(each for each in _SENTENCE_END.split(text) if each.strip() not in shared)


def _contradicts(denying: str, other: str) -> bool:
    """Whether the other text says yes to its no, or only ever affirms a word that it denies."""
    if _PLAIN_NO.search(denying) and _PLAIN_YES.search(other) and not _PLAIN_NO.search(other):
        return True
    denied: set[str] = set()
    for clause in clauses(denying):
        for rest in _NEGATION.split(clause)[1:]:
            denied |= stems(next((word for word in words(rest) if word not in _FILLERS), ""))
    return bool((denied - _affirmed(denying)) & (_affirmed(other) - _doubted(other)))


def _affirmed(text: str) -> set[str]:
    return stems(" ".join(clause for clause in clauses(text) if not _NEGATIVE.search(clause)))


def _doubted(text: str) -> set[str]:
    """A question affirms nothing: "A refund? I can't."."""
    negative = [clause for clause in clauses(text) if _NEGATIVE.search(clause)]
    questions = [part for part in _SENTENCE_END.split(text) if part.endswith("?")]
    return stems(" ".join(negative + questions))
