"""Habits: a reply's length, rhythm and use of marks, and how unusual these are for a voice."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.terms import Floats
from voicedrift.voice.units import KIND_COUNT, Kind, Units

#: The habits that are rates: the square root of a count for each word, which evens out its noise.
RATES = {
    Kind.BULLET: "bullet lists",
    Kind.BOLD: "bold text",
    Kind.EMOJI: "emoji",
    Kind.EXCLAMATION: "exclamation marks",
    Kind.NUMBERED: "numbered lists",
    Kind.HEADING: "headings",
    Kind.STAR: "asterisks",
    Kind.SHOUTED: "words in capitals",
    Kind.QUESTION: "questions",
    Kind.ELLIPSIS: "ellipses",
    Kind.DASH: "dashes",
    Kind.BRACKET: "brackets",
    Kind.SEMICOLON: "semicolons",
    Kind.LINE: "line breaks",
}
#: These count too, but follow from the content so often that naming them would not help.
_UNNAMED = (Kind.APOSTROPHE, Kind.COLON, Kind.QUOTE, Kind.COMMA, Kind.STOP, Kind.CAPITALISED)
#: The first columns are logarithms: of words, of words a sentence, and of letters a word.
LENGTH, SENTENCE_LENGTH, WORD_LENGTH, FIRST_RATE = range(4)
NAMED = FIRST_RATE + len(RATES)
EMOJI = FIRST_RATE + list(RATES).index(Kind.EMOJI)

_RATE_KINDS = np.array([*RATES, *_UNNAMED])
_ONLY = np.eye(len(Kind))
_SPELLED = _ONLY[: Kind.NUMBER].sum(axis=0)
#: What each kind adds to a reply's spelled words, its glyphs and its sentences.
_TALLIES = np.array(
    [
        _SPELLED - _ONLY[Kind.APOSTROPHE],
        _ONLY[Kind.GLYPH],
        _ONLY[[Kind.STOP, Kind.EXCLAMATION, Kind.QUESTION, Kind.BULLET]].sum(axis=0),
    ]
)
#: No voice is taken to be more regular than this, whatever its sample suggests.
_LEAST_STDS = np.array([0.25, 0.12, 0.05] + [0.025] * len(_RATE_KINDS))
_WEIGHTS = np.array([0.11] + [0.014] * (len(_LEAST_STDS) - 1))
_TERSE = np.log(12)
#: The word length of two words with ten letters between them.
_LONG_PAIR = np.log((9.5 + 9) / (2 + 2))


def measure_habits(units: Units) -> Floats:
    """A row of habits for each reply."""
    cells, size = units.rows * KIND_COUNT + units.kinds, units.count * int(KIND_COUNT)
    counts = np.bincount(cells, minlength=size).reshape(units.count, -1)
    spelled, glyphs, sentences = _TALLIES @ counts.T
    letters = np.bincount(cells, units.lengths, size).reshape(units.count, -1) @ _SPELLED
    # Two characters of an unspaced script say about as much as a word.
    words = np.maximum(spelled + glyphs // 2, 0.5)

    habits = np.empty((units.count, len(_WEIGHTS)))
    habits[:, LENGTH] = np.log(words)
    habits[:, SENTENCE_LENGTH] = np.log(words / np.maximum(sentences, 1))
    # Two ordinary words are added, so that a short reply's average is not wild.
    habits[:, WORD_LENGTH] = np.log((letters + 9) / (spelled + 2))
    habits[:, FIRST_RATE:] = np.sqrt(counts.take(_RATE_KINDS, axis=1) / (words[:, None] + 1))
    return habits


def word_counts(habits: Floats) -> Floats:
    return np.exp(habits[:, LENGTH]).round()


@dataclass(frozen=True)
class Usual:
    """What is usual for one voice, habit by habit."""

    means: Floats
    stds: Floats
    #: The share of its replies that show the habit at all.
    shares: Floats

    @classmethod
    def of(cls, habits: Floats) -> Self:
        stds = np.hypot(habits.std(axis=0), _LEAST_STDS)
        return cls(habits.mean(axis=0), stds, (habits > 0).mean(axis=0))

    def can_judge(self, habits: Floats) -> NDArray[np.bool_]:
        """Three words are enough. So are two, if they are long or the voice is terse."""
        telling = (habits[:, WORD_LENGTH] > _LONG_PAIR) | (self.means[LENGTH] < _TERSE)
        return np.asarray(word_counts(habits) >= 3 - telling)

    def departures(self, habits: Floats) -> Floats:
        return (habits - self.means) / self.stds

    def penalty(self, habits: Floats) -> Floats:
        """Heavy-tailed, so that one odd habit cannot outweigh the wording."""
        penalties: Floats = (np.log1p(self.departures(habits) ** 2 / 4) * _WEIGHTS).sum(axis=1)
        return penalties
