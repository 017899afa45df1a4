"""Whether a rewrite keeps the draft's numbers, units and names, each in its place."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from voicedrift.recovery import numbers, units
from voicedrift.recovery.words import clauses, stems, words

# In words, these are mostly figures of speech: "a tick or two", "a thousand pardons".
_FIGURATIVE = {"0", "1", "2", "100", "1000", "1000000"}
_LABEL = re.compile(r"^#.*|\*\*[^*\n]+\*\*", re.MULTILINE)
_CAPITALISED = r"[A-ZÀ-Ý][a-zà-ÿ]{2,}+"
# Capitalised words after a lower-case one, a number or a title.
_NAME = re.compile(
    rf"(?:(?<=[a-zà-ÿ\d] )|(?<=\b[DM][rs]\. )){_CAPITALISED}(?: {_CAPITALISED}){{0,4}}"
)
_REFERENCE = re.compile(r"\b(?=[A-Z\d]{0,20}\d)(?=\d{0,20}[A-Z])[A-Z\d]{2,20}\b")
_SHORTEST_ABBREVIATION = 3
_ARTICLES = {"the", "a", "an", "is", "s", "are", "be", "will", "ll", "it", "you", "your"}
_NEAR_CHARS = 40


class _Mention(NamedTuple):
    value: str
    #: The text of its clause on each side, as far as the next mention.
    before: str
    after: str


def changed_number(
    draft: str, rewrite: str, language: str, said: str, habitual: set[str]
) -> str | None:
    """A number from the user's words, or one that is `habitual` in the voice, may be added."""
    # "One" is seldom a count, and the count in "three tips" may go with the list.
    length = str(len(numbers.list_items(draft)))
    digits = numbers.in_digits(draft, language)
    stated = digits | (numbers.in_any_form(draft, language) - {"1", length})
    lost = stated - numbers.in_any_form(rewrite, language, ordinals=True)
    # "1 bag" may become "a bag", but then "two bags" is no figure of speech.
    if lost - {"1"} or (lost and re.search(r"[$£€¥]1\b|\b1 ?%", draft)):
        return "lost a number"
    added = numbers.in_any_form(rewrite, language) - (set() if lost else _FIGURATIVE)
    added |= numbers.in_digits(rewrite, language)
    known = numbers.in_any_form(f"{draft}\n{said}", language) | {length} | habitual
    return "added a number" if added - known else None


def changed_quantity(draft: str, rewrite: str, language: str) -> str | None:
    before, after = _quantities(draft, language), _quantities(rewrite, language)
    if _differ(before, after, _unit) or _differ(before, after, lambda m: units.period(m.after)):
        return "changed a unit"
    if _differ(before, after, lambda mention: units.limit(mention.before)):
        return "reversed a limit"
    alike = defaultdict(list)
    for _, mention in sorted(_first_places(before).values()):
        alike[_unit(mention)].append(mention)
    places = _first_places(after)
    for mentions in alike.values():
        # Where the words around them do not tell, amounts must keep their order.
        if any(fit < 0 or (fit == 0 and moved) for fit, moved in _pairs(mentions, places)):
            return "swapped two numbers"
    return None


def changed_name(draft: str, rewrite: str, language: str, said: str, familiar: str) -> str | None:
    """A name that the user gave needs no repeating, and one in the `familiar` text may be added."""
    squeezed = "".join(words(f"{rewrite} {said}"))
    if any(code.casefold() not in squeezed for code in set(_REFERENCE.findall(draft))):
        return "lost a name"
    if language == "de":  # It capitalises every noun.
        return None
    names = _names(draft)
    if _missing(names, f"{rewrite} {said}"):
        return "lost a name"
    if _missing(_names(rewrite), f"{draft} {said} {familiar}"):
        return "added a name"
    keys = {words(name)[-1] for name in names}
    before, after = (
        _mentions(
            text.lower(), lambda clause: (w for w in re.finditer(r"\w+", clause) if w[0] in keys)
        )
        for text in (draft, rewrite)
    )
    swapped = any(fit < 0 for fit, _ in _pairs(before, _first_places(after)))
    return "swapped two names" if swapped else None


def _names(text: str) -> list[str]:
    return _NAME.findall(_LABEL.sub("", text))


def _missing(names: list[str], text: str) -> bool:
    """One word of a name is enough, cut short or made longer: "Thurs", "Thursdays"."""
    whole = set(words(text))
    openings = {start for word in whole for start in _openings(word)}
    return not all(
        any(word in openings or whole & _openings(word) for word in words(name)) for name in names
    )


def _openings(word: str) -> set[str]:
    return {word[:end] for end in range(_SHORTEST_ABBREVIATION, min(len(word), _NEAR_CHARS) + 1)}


def _quantities(text: str, language: str) -> list[_Mention]:
    text = numbers.standardised(numbers.words_to_digits(text, language), language).lower()
    return _mentions(re.sub(r"\b([ap])\.m\.", r"\1m", text), numbers.find)


def _mentions(text: str, find: Callable[[str], Iterable[re.Match[str]]]) -> list[_Mention]:
    mentions = []
    for clause in clauses(text):
        found = list(find(clause))
        ends = [0, *(each.end() for each in found)]
        starts = [*(each.start() for each in found), len(clause)]
        gaps = [clause[end:start] for end, start in zip(ends, starts, strict=True)]
        mentions += [
            _Mention(each[0], before[-_NEAR_CHARS:], after[:_NEAR_CHARS])
            for each, (before, after) in zip(found, pairwise(gaps), strict=True)
        ]
    return mentions


def _unit(mention: _Mention) -> frozenset[str]:
    return units.unit(mention.before, mention.after)


def _differ(
    before: list[_Mention], after: list[_Mention], kinds: Callable[[_Mention], frozenset[str]]
) -> bool:
    """Whether a number that both texts give a kind has a new one in the rewrite."""
    stated: dict[str, set[str]] = defaultdict(set)
    for mention in before:
        stated[mention.value] |= kinds(mention)
    return any(
        (old := stated[mention.value]) and (new := kinds(mention)) and not old & new
        for mention in after
    )


def _first_places(mentions: list[_Mention]) -> dict[str, tuple[int, _Mention]]:
    return {each.value: (place, each) for place, each in reversed(list(enumerate(mentions)))}


def _pairs(
    before: list[_Mention], after: dict[str, tuple[int, _Mention]]
) -> Iterator[tuple[float, bool]]:
    """For neighbours in the draft: how much better they fit unswapped, and whether they moved."""
    firsts = [each for _, each in sorted(_first_places(before).values()) if each.value in after]
    for one, other in pairwise(firsts):
        (place, new_one), (other_place, new_other) = after[one.value], after[other.value]
        straight = _likeness(one, new_one) + _likeness(other, new_other)
        crossed = _likeness(one, new_other) + _likeness(other, new_one)
        yield straight - crossed, place > other_place


def _likeness(old: _Mention, new: _Mention) -> float:
    """Shared words around them. The word just before counts most: "from", "to"."""
    around = [stems(f"{each.before} {each.after}") - _ARTICLES for each in (old, new)]
    leads = [set(words(each.before)[-1:]) - _ARTICLES for each in (old, new)]
    return len(around[0] & around[1]) + 2 * len(leads[0] & leads[1])
