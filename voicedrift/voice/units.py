"""A batch of replies cut into units: words, marks, and the characters of unspaced scripts.

Everything is computed for the whole batch at once, yet no reply can affect another's units.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]
Indexes = NDArray[np.intp]


class Kind(IntEnum):
    # The kinds up to NUMBER are runs of characters; the rest are one character each.
    WORD = 0
    CAPITALISED = auto()
    SHOUTED = auto()
    NUMBER = auto()
    GLYPH = auto()
    SPACE = auto()
    EDGE = auto()
    LINE = auto()
    STOP = auto()
    EXCLAMATION = auto()
    QUESTION = auto()
    ELLIPSIS = auto()
    COMMA = auto()
    COLON = auto()
    SEMICOLON = auto()
    DASH = auto()
    HYPHEN = auto()
    BRACKET = auto()
    QUOTE = auto()
    APOSTROPHE = auto()
    STAR = auto()
    HASH = auto()
    EMOJI = auto()
    OTHER = auto()
    # Known only from the neighbouring units.
    BULLET = auto()
    NUMBERED = auto()
    HEADING = auto()
    BOLD = auto()


IS_WORD = np.isin(list(Kind), [Kind.WORD, Kind.CAPITALISED, Kind.SHOUTED, Kind.GLYPH])
_MARKS = {
    Kind.EDGE: "\0",
    Kind.LINE: "\n",
    Kind.STOP: ".。।۔",
    Kind.EXCLAMATION: "!！",
    Kind.QUESTION: "?？؟",
    Kind.ELLIPSIS: "…",
    Kind.COMMA: ",，、،",
    Kind.COLON: ":：",
    Kind.SEMICOLON: ";；؛",
    Kind.DASH: "—–",
    Kind.HYPHEN: "-•",
    Kind.BRACKET: "(（",
    Kind.QUOTE: '"«「',
    Kind.APOSTROPHE: "'",
    Kind.STAR: "*",
    Kind.HASH: "#",
}
_RANGES = {
    # Combining accents, and the vowel signs of Hebrew, Arabic and the Indic scripts.
    Kind.WORD: [(0x300, 0x370), (0x591, 0x5C8), (0x64B, 0x660), (0x900, 0xE00)],
    # Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
    Kind.GLYPH: [(0xE00, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)],
    Kind.EMOJI: [(0x2600, 0x27C0), (0x1F000, 0x1FB00)],
}


def constant(value: int) -> Hashes:
    """numpy converts a plain number anew on each use, which doubles a small operation's time."""
    return np.array(value, np.uint32)


GOLDEN = constant(0x9E3779B1)
_HALF, _CODE_BITS = constant(15), constant(21)
_NUMBER, _SPACE = np.array(Kind.NUMBER, np.uint8), np.array(Kind.SPACE, np.uint8)
KIND_COUNT = np.array(len(Kind), np.intp)
_CHARACTERS = 0x20000
BATCH_REPLIES, _BATCH_CHARS = 512, 85_000


@cache
def _kinds() -> NDArray[np.uint8]:
    """The kind of each code point."""
    characters = np.arange(_CHARACTERS, dtype=np.uint32).view("U1")
    kinds = np.full(_CHARACTERS, Kind.OTHER, np.uint8)
    kinds[np.strings.isalpha(characters)] = Kind.WORD
    kinds[np.strings.isupper(characters)] = Kind.CAPITALISED
    kinds[np.strings.isdecimal(characters)] = Kind.NUMBER
    kinds[np.strings.isspace(characters)] = Kind.SPACE
    for kind, ranges in _RANGES.items():
        for first, last in ranges:
            kinds[first:last] = kind
    for kind, marks in _MARKS.items():
        kinds[[ord(mark) for mark in marks]] = kind
    return kinds


@dataclass(slots=True)
class Units:
    #: The replies end to end, each between two NULs, which become EDGE units.
    text: str
    count: int
    #: For each character: its code point, that of its lower case, and its reply.
    codes: Hashes
    lower: Hashes
    code_rows: Hashes
    #: For each unit: its reply, its place in `text`, and a hash of it in lower case.
    rows: Hashes
    starts: Indexes
    lengths: Indexes
    kinds: NDArray[np.uint8]
    hashes: Hashes


def batches(texts: Sequence[str]) -> Iterator[slice]:
    """Runs of texts that take little memory, yet enough time for threads to overlap."""
    first = size = 0
    for index, text in enumerate(texts):
        if index > first and (size + len(text) > _BATCH_CHARS or index - first == BATCH_REPLIES):
            yield slice(first, index)
            first, size = index, 0
        size += len(text)
    if texts:
        yield slice(first, len(texts))


def mix(values: Hashes) -> Hashes:
    """Spread each value's bits over its hash."""
    values = values * GOLDEN
    values ^= values >> _HALF
    values *= GOLDEN
    return values


def _joined(texts: Sequence[str]) -> str:
    return "\0" + "\0\0".join(texts) + "\0"


def _codes(text: str) -> Hashes:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def split(texts: Sequence[str]) -> Units:
    text = _joined(texts)
    # Dotted İ would grow when lower-cased. One by one, since an ASCII text is far quicker.
    codes = _codes(text.replace("İ", "I"))
    lower = _codes(_joined([one.replace("İ", "I").lower() for one in texts]))
    code_rows = np.arange(len(texts), dtype=np.uint32).repeat([len(one) + 2 for one in texts])
    kinds = _kinds().take(codes, mode="clip")

    # A unit starts and ends wherever the characters on either side are not both of a word.
    in_word, seen = kinds <= _NUMBER, kinds != _SPACE
    joined = np.zeros(len(codes) + 1, bool)
    joined[1:-1] = in_word[1:] & in_word[:-1]
    apart = ~joined
    starts, ends = (apart[:-1] & seen).nonzero()[0], (apart[1:] & seen).nonzero()[0]

    # Its hash is the sum of its characters' hashes, each with its place in the unit.
    steps = np.ones(len(codes), np.uint32)
    steps[0], steps[starts[1:]] = 0, starts[:-1] - starts[1:] + 1
    letters = mix(lower + (steps.cumsum(dtype=np.uint32) << _CODE_BITS))
    running = letters.cumsum(dtype=np.uint32)
    hashes = running.take(ends) - (running - letters).take(starts)

    unit_kinds = _refine(kinds.take(starts), kinds[1:].take(starts, mode="clip"))
    return Units(
        text,
        len(texts),
        codes,
        lower,
        code_rows,
        code_rows.take(starts),
        starts,
        ends - starts + 1,
        unit_kinds,
        hashes,
    )


@cache
def _contexts() -> NDArray[np.uint8]:
    """A unit's kind, by the unit before it, its first character and the character after that."""
    size = len(Kind)
    table = np.empty((size, size, size), np.uint8)
    table[:] = np.arange(size)[:, None]
    table[:, Kind.APOSTROPHE, :] = Kind.QUOTE
    table[: Kind.NUMBER, Kind.APOSTROPHE, : Kind.NUMBER] = Kind.APOSTROPHE
    table[:, Kind.CAPITALISED, Kind.CAPITALISED] = Kind.SHOUTED
    table[:, Kind.STOP, Kind.STOP] = table[Kind.STOP, Kind.STOP, :] = Kind.ELLIPSIS
    table[:, Kind.STAR, Kind.STAR] = table[Kind.STAR, Kind.STAR, :] = Kind.BOLD
    for line_start in (Kind.EDGE, Kind.LINE):
        table[line_start, [Kind.HYPHEN, Kind.STAR], Kind.SPACE] = Kind.BULLET
        table[line_start, Kind.NUMBER, Kind.STOP] = Kind.NUMBERED
        table[line_start, Kind.HASH, [Kind.HASH, Kind.SPACE]] = Kind.HEADING
    return table


def _refine(firsts: NDArray[np.uint8], seconds: NDArray[np.uint8]) -> NDArray[np.uint8]:
    before = np.concatenate((firsts[:1], firsts[:-1]))
    return _contexts().take((before * KIND_COUNT + firsts) * KIND_COUNT + seconds)
