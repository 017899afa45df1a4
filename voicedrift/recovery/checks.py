"""The checks on a rewrite that need no LLM. They lean towards shipping the draft instead."""

import json
import re
from collections.abc import Sequence

import numpy as np

from voicedrift.recovery import facts, numbers, polarity
from voicedrift.recovery.words import habits, words
from voicedrift.schemas import Rules
from voicedrift.voice import voice_text
from voicedrift.voice.language import language_fits, language_of
from voicedrift.voice.prose import blocks
from voicedrift.voice.rules import allowed_in
from voicedrift.voice.typography import tidy

_LINK = re.compile(
    r"(?:https?://|\bwww\.)[^\s<>\"`“”’«»—\u3000-\u9fff\uff00-\uffef]+"
    r"|(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)+"
    r"|(?<![\w.-])(?:[a-z\d-]{1,63}+\.){1,4}(?:com|org|net|io|gov|edu)\b(?:/[\w/.?=&#%-]*)?"
)
_INLINE_CODE = re.compile(r"`([^`\n]+)`")
_TASK = re.compile(
    r"\b(?:rewrit\w+|rewrote|(?:the|this|your) draft|in (?:my|your) (?:own )?voice|keep exactly)\b"
    r"|\b(?:in your own words|typical wording|this voice avoids)\b|</?conversation>",
    re.IGNORECASE,
)
# What is left of reasoning when its tags are unknown, broken or missing.
_REASONING = re.compile(
    r"<\||\|>|(?:[<\[◁]/?|:::)(?:\w+:)?(?:think|thought|reasoning|analysis|scratchpad)"
    r"|assistantfinal|\b(?:thought|thinking) process\b|^\W*(?:reasoning|analysis|final answer)\W*:"
    r"|\bthe user(?:'s (?:question|message|request)| (?:is ask|ask|want|said|says))"
    r"|\b(?:stay\w*|respond\w*|answer|reply) in character\b"
    r"|\b(?:I (?:should|need to|must)|we need to|let me) (?:respond|rephrase|draft|sound like)\b",
    re.IGNORECASE | re.MULTILINE,
)

_SAMPLED = 200
_SAMPLED_CHARS = 2_000


def reason_to_discard(
    draft: str, rewrite: str, examples: Sequence[str], said: str, instructions: str, rules: Rules
) -> str | None:
    """The first that is found, in words that quote neither text. `said` is what the user wrote."""
    if set(allowed_in(rules, draft)) - set(allowed_in(rules, rewrite)):
        return "lost required wording"
    if _REASONING.search(rewrite) and not _REASONING.search(draft):
        return "held reasoning"
    sample = [text[-_SAMPLED_CHARS:] for text in examples[:: len(examples) // _SAMPLED + 1]]
    before, after = _prose(draft), _prose(rewrite)
    language = language_of(before)
    habitual = habits(numbers.in_any_form(text, language) for text in sample)
    return (
        _repeats(draft, rewrite, examples, instructions)
        or _changes_literals(draft, rewrite, sample)
        or _changes_language(before, after)
        or _adds_too_much(before, after, sample)
        or facts.changed_number(before, after, language, said, habitual)
        or facts.changed_quantity(before, after, language)
        or facts.changed_name(before, after, language, said, " ".join([instructions, *sample]))
        or polarity.changed(before, after)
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
    if blocks(draft) != blocks(rewrite) or _json_keys(draft) != _json_keys(rewrite):
        return "changed code"
    code = " ".join(_INLINE_CODE.findall(voice_text(draft)))
    if _pieces(code) - _pieces(rewrite):
        return "changed code"
    if _links(draft) - _links(rewrite):
        return "lost a link"
    if _links(rewrite) - _links(draft) - habits(map(_links, examples)):
        return "added a link"
    return None


def _changes_language(draft: str, rewrite: str) -> str | None:
    before, after = language_fits(draft), language_fits(rewrite)
    old, new = max(before, key=before.__getitem__), max(after, key=after.__getitem__)
    # The margin spares dialects, and languages that the bank does not know.
    margin = min(before[old] - before[new], after[new] - after[old])
    return "changed the language" if margin > 0.3 else None


def _adds_too_much(draft: str, rewrite: str, examples: Sequence[str]) -> str | None:
    usual = np.median([len(voice_text(example)) for example in examples])
    return "added too much" if len(rewrite) > 2 * (len(draft) + usual) else None


def _json_keys(text: str) -> set[str] | None:
    """A program that is sent an object needs the same one back."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return set(value) if isinstance(value, dict) else None


def _links(text: str) -> set[str]:
    found = _LINK.findall(text.replace("](", " "))
    return {link.rstrip(".,;:!?*_)]'…").removeprefix("mailto:") for link in found}


def _prose(text: str) -> str:
    return tidy(voice_text(_LINK.sub(" ", text)))


def _pieces(text: str) -> set[str]:
    return {piece.strip(".,;:!?()") for piece in text.replace("`", " ").split()}


def _runs(text: str, length: int) -> set[tuple[str, ...]]:
    found = words(text)
    return set(zip(*(found[start:] for start in range(length)), strict=False))
