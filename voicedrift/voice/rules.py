"""A contract's rules: what a reply must never do, and required wording that is not scored."""

from functools import lru_cache

import regex

from voicedrift.schemas import Rules
from voicedrift.voice.prose import as_read, voice_text
from voicedrift.voice.typography import tidy

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
# Only scripts that put spaces between words have word edges to respect.
_LETTER = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]", regex.V1)
_WORD = regex.compile(
    rf"{_UNSPACED}{{1,2}}|{_LETTER.pattern}++(?:['.,:/-]{_LETTER.pattern}++)*+", regex.V1
)
# Unicode counts ©, ™ and some arrows and bullets as pictographs, but people type them as text.
_EMOJI = regex.compile(
    r"[\p{Extended_Pictographic}--[©®™‼⁉ℹ↔-↪▪▫▶◀]]|\p{Regional_Indicator}|[\u20e3\ufe0f]", regex.V1
)


def broken_rules(rules: Rules, reply: str) -> list[str]:
    """A reason for each rule that the reply breaks. None quotes the reply."""
    if not (rules.forbid or rules.no_emoji or rules.max_words):
        return []
    text = tidy(without_allowed(rules, as_read(reply)))
    broken = [
        f'the forbidden phrase "{tidy(phrase)}"'
        for phrase in rules.forbid
        if _pattern(phrase).search(text)
    ]
    if rules.no_emoji and _EMOJI.search(text):
        broken.append("no emoji")
    if rules.max_words and len(_WORD.findall(voice_text(text))) > rules.max_words:
        broken.append(f"at most {rules.max_words:,} words")
    return [f"breaks a rule: {rule}" for rule in broken]


def allowed_in(rules: Rules, reply: str) -> list[str]:
    """The required wording that the reply holds."""
    return [phrase for phrase in rules.allow if _pattern(phrase).search(tidy(reply))]


def without_allowed(rules: Rules, reply: str) -> str:
    """What is scored of a reply."""
    for phrase in sorted(allowed_in(rules, reply), key=len, reverse=True) if rules.allow else ():
        reply = _with_its_marks(phrase).sub("", tidy(reply)).strip()
    return reply


@lru_cache(maxsize=10_000)
def _pattern(phrase: str) -> regex.Pattern[str]:
    """Whole words in any case, however they are spaced."""
    words = tidy(phrase).split()
    before = f"(?<!{_LETTER.pattern})" if _LETTER.match(words[0][0]) else ""
    after = f"(?!{_LETTER.pattern})" if _LETTER.match(words[-1][-1]) else ""
    body = r"\s+".join(map(regex.escape, words))
    return regex.compile(before + body + after, regex.V1 | regex.IGNORECASE)


@lru_cache(maxsize=10_000)
def _with_its_marks(phrase: str) -> regex.Pattern[str]:
    """A notice's own brackets, emphasis and full stop would be odd if left behind."""
    body = rf"{_pattern(phrase).pattern}[.!,:;。]?"
    wrapped = rf"[*_(\[]{{1,3}}{body}[*_)\]]{{1,3}}\.?"
    return regex.compile(rf"(?:{wrapped}|{body}) ?", regex.V1 | regex.IGNORECASE)
