"""The numbers in a text, in one spelling: "1,000" is "1000", "9:00" is "9", "thirty" is "30"."""

import re

_LIST_MARK = re.compile(r"^\W{0,6}?(?:Step )?\d{1,2}[.):]\**\s", re.MULTILINE)
_LIST_ITEM = re.compile(rf"(?:{_LIST_MARK.pattern}|^[-*•] )(.*)", re.MULTILINE)
_NUMBER = re.compile(r"(?:(?<![^\s(])-)?\d+(?:[.,:]\d+|[ '’]\d{3}(?!\d))*")
_SIGNS = str.maketrans("−٫٬\u00a0\u202f", "-.,  ")
_ORDINAL = re.compile(r"(?<![\w.,:])\d++(?:st|nd|rd|th|\.?[ºª]|\.ᵉʳ|ère|er|ème|e|\.(?= [a-zäöü]))")
_SPELT_IN = ("en", "de", "es", "fr", "it", "nl", "pt")


def as_written(text: str) -> list[str]:
    return _NUMBER.findall(_LIST_MARK.sub("", text).translate(_SIGNS))


def find(text: str) -> list[re.Match[str]]:
    """In a text that `standardised` has been over."""
    return list(_NUMBER.finditer(text))


def standardised(text: str, language: str) -> str:
    """The text without list marks, and with the numbers that it has in digits in one spelling."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), _LIST_MARK.sub("", text))
    text = re.sub(r"(?i)\b(?:minus|menos|moins) (?=\d)", "-", text).translate(_SIGNS)
    grouping = r"[, '’]" if language in ("en", "ja", "zh") else r"[., '’]"

    def spelling(number: re.Match[str]) -> str:
        whole = re.sub(rf"(?<!^0){grouping}(?=\d{{3}}\b)", "", number[0])
        return re.sub(r"[.:]00$", "", whole.replace(",", "."))

    return _NUMBER.sub(spelling, text)


def words_to_digits(text: str, language: str) -> str:
    from text_to_num import alpha2digit  # type: ignore[import-untyped]

    if language not in _SPELT_IN:
        return text
    # In pieces, because the library slows down on long texts.
    return re.sub(r"(?:\S+\s*){1,300}", lambda piece: alpha2digit(piece[0], language, 0), text)


def in_digits(text: str, language: str) -> set[str]:
    return set(_NUMBER.findall(standardised(text, language)))


def in_any_form(text: str, language: str, *, ordinals: bool = False) -> set[str]:
    """Ordinals in words are seldom facts: "first, dig", "wait a second"."""
    spelt = words_to_digits(text, language)
    spelt = spelt if ordinals else _ORDINAL.sub(" ", spelt)
    return in_digits(text, language) | in_digits(spelt, language)


def list_items(text: str) -> list[str]:
    return _LIST_ITEM.findall(text)
