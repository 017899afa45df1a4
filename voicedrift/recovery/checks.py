"""Why a rewrite must not ship. The checks lean towards discarding, since the draft ships then."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from voicedrift.recovery import numbers
from voicedrift.voice import voice_text
from voicedrift.voice.language import language_fits, language_of
from voicedrift.voice.prose import blocks

_LINK = re.compile(
    r"(?:https?://|\bwww\.)[^\s<>\"`“”’«»—\u3000-\u9fff\uff00-\uffef]+"
    r"|(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)+"
    r"|(?<![\w.-])(?:[a-z\d-]{1,63}+\.){1,4}(?:com|org|net|io|gov|edu)\b(?:/[\w/.?=&#%-]*)?"
)
_INLINE_CODE = re.compile(r"`([^`\n]+)`")
# In words, these are mostly figures of speech: "a tick or two", "a thousand pardons".
_FIGURATIVE = {"0", "1", "2", "100", "1000", "1000000"}
# A capitalised word after a lower-case one, outside headings and bold labels.
_NAME = re.compile(r"^#.*|\*\*[^*\n]+\*\*|\b[a-zà-ÿ]++ (?=([A-ZÀ-Ý][a-zà-ÿ]{2,}))", re.MULTILINE)
# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")

# Refusals are recognised in English, German, Spanish and French.
_REFUSAL = re.compile(
    r"\b(?:(?:i|we|you)(?:'m|'re| am| are)? (?:\w+ )?"
    r"(?:can't|cannot|can not|won't|will not|unable|not able|must decline|(?:don't|do not) offer)"
    r"(?! wait| go wrong| believe| regret| need| have to)"
    r"|(?:not|isn't|aren't) (?:allowed|permitted|possible|eligible|available)"
    r"|(?:cannot|can't) be (?!beat)\w+ed"
    r"|(?:kann|können|darf|dürfen) (?:[^\s.!?]+ ){0,8}(?:nicht|kein\w*)|nicht (?:möglich|erlaubt)"
    r"|no (?:\w+ )?(?:puedo|podemos|es posible)|ne (?:peux|pouvons)|pas possible)\b"
)
_NEGATION = re.compile(
    r"n't\b|\b(?:no|not|never|nope|nah|nay|nae|cannot|cannae|cant|wont|dont|unable|declin\w+"
    r"|refus\w+|denied|negative|impos+ible|forbid\w+|out of the question|off limits"
    r"|nein|nee|nö|nicht|nichts|nix|nie|niemals|kein\w*|ni|nunca|jamás|nada|non|pas|jamais)\b"
)
_REASSURANCE = re.compile(
    r"\b(?:no (?:problem|worries|hurry|rush|trouble)|(?:don't|do not) (?:worry|fret|hesitate)"
    r"|why not|kein problem|keine sorge|no hay problema|no te preocupes|pas de (?:problème|souci))"
)
_CONSENT = re.compile(r"\W*(?:sure|yes|of course|certainly|absolutely|klar|claro|bien sûr)[,.!]")
_TASK = re.compile(
    r"\b(?:rewrit\w+|rewrote|(?:the|this|your) draft|in (?:my|your) (?:own )?voice|keep exactly)\b"
    r"|\b(?:in your own words|typical wording|out of voice)\b|</?conversation>",
    re.IGNORECASE,
)

_SAMPLED = 200
_SAMPLED_CHARS = 2_000
_SAMPLED_ITEMS = 10
_STEM_LETTERS = 4


def first(
    draft: str, rewrite: str, examples: Sequence[str], said: str, instructions: str
) -> str | None:
    """The first flaw, in words that quote neither text. `said` is what the user wrote."""
    sample = [text[-_SAMPLED_CHARS:] for text in examples[:: len(examples) // _SAMPLED + 1]]
    before, after = _prose(draft), _prose(rewrite)
    return (
        _repeats(draft, rewrite, examples, instructions)
        or _changes_literals(draft, rewrite, sample)
        or _changes_language(before, after)
        or _changes_numbers(before, after, sample, said)
        or _drops_name(before, after, said)
        or _drops_refusal(_plain(before), _plain(after))
        or _strays(before, after, sample)
    )


def literals(draft: str) -> list[str]:
    """The links and numbers that a rewrite is checked for, as the draft writes them."""
    return [*sorted(_links(draft)), *dict.fromkeys(numbers.as_written(_prose(draft)))]


def _repeats(draft: str, rewrite: str, examples: Sequence[str], instructions: str) -> str | None:
    new = _runs(rewrite, 3) - _runs(draft, 3)
    leaked = (_runs(rewrite, 8) & _runs(instructions, 8)) - _runs(draft, 8)
    borrowed: set[tuple[str, ...]] = set()
    for example in examples:
        runs = _runs(example, 3)
        # A short example may be a catchphrase, which a rewrite is free to use.
        if len(runs) >= 8 and len(runs & new) > 0.7 * len(runs):
            return "copied an example"
        borrowed |= runs & new
        if leaked:
            leaked -= _runs(example, 8)
    if len(borrowed) > 0.8 * len(_runs(rewrite, 3)):
        return "copied an example"
    if leaked:
        return "repeated its instructions"
    return "talked about the task" if _TASK.search(rewrite) and not _TASK.search(draft) else None


def _changes_literals(draft: str, rewrite: str, examples: Sequence[str]) -> str | None:
    if blocks(draft) != blocks(rewrite):
        return "changed code"
    code = " ".join(_INLINE_CODE.findall(voice_text(draft)))
    if _pieces(code) - _pieces(rewrite):
        return "changed code"
    if _links(draft) - _links(rewrite):
        return "lost a link"
    if _links(rewrite) - _links(draft) - _habits(map(_links, examples)):
        return "added a link"
    return None


def _changes_language(draft: str, rewrite: str) -> str | None:
    before, after = language_fits(draft), language_fits(rewrite)
    old, new = max(before, key=before.__getitem__), max(after, key=after.__getitem__)
    # The margin spares dialects, and languages that the bank does not know.
    margin = min(before[old] - before[new], after[new] - after[old])
    return "changed the language" if margin > 0.3 else None


def _changes_numbers(draft: str, rewrite: str, examples: Sequence[str], said: str) -> str | None:
    language = language_of(draft)
    # "One" is seldom a count, and the count in "three tips" may go with the list.
    length = str(len(numbers.list_items(draft)))
    optional = {"1", length}
    stated = numbers.in_digits(draft, language) | (numbers.in_any_form(draft, language) - optional)
    if stated - numbers.in_any_form(rewrite, language, ordinals=True):
        return "lost a number"
    added = numbers.in_digits(rewrite, language)
    added |= numbers.in_any_form(rewrite, language) - _FIGURATIVE
    added -= numbers.in_any_form(f"{draft}\n{said}", language) | {length}
    if added and added - _habits(numbers.in_any_form(text, language) for text in examples):
        return "added a number"
    return None


def _drops_name(draft: str, rewrite: str, said: str) -> str | None:
    # German capitalises every noun. A name that the user gave needs no repeating.
    names = [] if language_of(draft) == "de" else _words(" ".join(_NAME.findall(draft)))
    if {name[:3] for name in names} - {word[:3] for word in _words(f"{rewrite} {said}")}:
        return "lost a name"
    return None


def _drops_refusal(draft: str, rewrite: str) -> str | None:
    if not _REFUSAL.search(draft):
        return None
    consents = _CONSENT.match(rewrite) and not _CONSENT.match(draft)
    refuses = _NEGATION.search(_REASSURANCE.sub("", rewrite))
    return "lost a refusal" if consents or not refuses else None


def _strays(draft: str, rewrite: str, examples: Sequence[str]) -> str | None:
    """The persona's examples show how near the draft mere chatter comes, and how long it runs."""
    examples = [voice_text(example) for example in examples]
    if len(rewrite) > 2 * (len(draft) + np.median([len(example) for example in examples])):
        return "added too much"
    stems = [_stems(text) for text in (rewrite, *examples)]
    if not _covers(draft, stems):
        return "lost the subject"
    items = numbers.list_items(draft)
    covered = [_covers(item, stems) for item in items[:: len(items) // _SAMPLED_ITEMS + 1]]
    return "lost most of a list" if 2 * sum(covered) < len(covered) else None


def _covers(subject: str, stems: Sequence[set[str]]) -> bool:
    """Whether the first text has clearly more of the subject's key words than the others do."""
    # A word that the persona says anyway shows little.
    weights = {key: 1 / (1 + sum(key in other for other in stems[1:])) for key in _stems(subject)}
    covered, *by_chance = (sum(weights[key] for key in each & weights.keys()) for each in stems)
    return bool(covered >= np.mean(by_chance) + 1.5 * np.std(by_chance))


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in _words(text)}


def _habits(found: Iterable[set[str]]) -> set[str]:
    """What recurs in the examples is part of the voice: a signature, or "10/10"."""
    sets = list(found)
    counts = Counter(item for items in sets for item in items)
    return {item for item, count in counts.items() if count >= max(3, len(sets) / 10)}


def _links(text: str) -> set[str]:
    found = _LINK.findall(text.replace("](", " "))
    return {link.rstrip(".,;:!?*_)]'…").removeprefix("mailto:") for link in found}


def _prose(text: str) -> str:
    return voice_text(_LINK.sub(" ", text))


def _plain(text: str) -> str:
    return text.casefold().replace("’", "'")


def _pieces(text: str) -> set[str]:
    return {piece.strip(".,;:!?()") for piece in text.replace("`", " ").split()}


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(text: str, length: int) -> set[tuple[str, ...]]:
    words = _words(text)
    return set(zip(*(words[start:] for start in range(length)), strict=False))
