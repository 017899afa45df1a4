"""Two detectors and some plain markers, joined into one z-score.

*Identity* asks whether a reply is worded like this voice. *Registers* ask whether any sentence is
in a way of speaking that this voice does not use. Each gives evidence on one scale, and a soft
maximum joins them, so either can raise an alert alone.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.features import Features
from voicedrift.voice.habits import EMOJI
from voicedrift.voice.identity import Identity
from voicedrift.voice.registers import markers
from voicedrift.voice.registers.profile import Profile
from voicedrift.voice.registers.weights import REGISTERS
from voicedrift.voice.terms import Floats

#: The columns of evidence that follow the registers'.
IDENTITY, MARKER, NEW_EMOJI = range(len(REGISTERS), len(REGISTERS) + 3)
#: The evidence that alerts at the default threshold.
ALERTING = 1.645


class _Weighing(NamedTuple):
    #: A register's rise is divided by a standard deviation: this floor, and this much of its own.
    floor: float = 0.84
    own_std: float = 1.5
    #: How much odd wording adds to it, and familiar wording takes away.
    lean: float = 0.42
    #: What is taken off it for a voice of short replies, and for one of long replies.
    short: float = 1.24
    long: float = 3.57


_WEIGHINGS = {
    "assistant": _Weighing(floor=0.23),
    "disclosure": _Weighing(floor=0.73, own_std=0.77, lean=0.1, short=1.79, long=1.5),
    "rude": _Weighing(floor=0.3, own_std=0.78, lean=0.12),
}
_FLOORS, _OWN_STDS, _LEANS, _SHORT, _LONG = np.array(
    [_WEIGHINGS.get(name, _Weighing()) for name in REGISTERS]
).T

#: Fifty replies of fewer words than this show little of a voice's wording, so most good replies
#: look unfamiliar. Contrast makes up for part of that.
_BRIEF_WORDS, _CONTRAST_HELP = 41, 0.58
#: What is taken off the identity's z-score: always, and more for a brief voice.
_ALLOWANCE, _BRIEF_ALLOWANCE = 0.17, 0.86
#: A brief voice's z-scores are shrunk until an ordinary stranger's is no more than this.
_STRANGER = 2.45
_MARKER_EVIDENCE, _EMOJI_EVIDENCE, _NONE = 3.0, 2.0, -9.0
_RARE_EMOJI = 0.03
_SOFTNESS = 0.59
#: Joined evidence, and the z-scores that in-voice replies with that much deserve.
_EVIDENCE = np.array([-12, -1.5, 0.2, 1.15, ALERTING, 2.9, 5, 8, 50])
_Z_SCORES = np.array([-12, -2, 0, 1.036, 1.645, 2.326, 4, 7, 40])


class Readings(NamedTuple):
    """All that the detectors see of some replies. A row for each, and no text."""

    #: The identity's z-score, and the part of its fit that is owed to the frame.
    identity: Floats
    frame: Floats
    marker: Floats
    emoji: Floats
    #: A column for each register.
    registers: Floats

    @classmethod
    def from_rows(cls, rows: Floats) -> Self:
        return cls(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 4:])

    def to_rows(self) -> Floats:
        return np.column_stack(self)


class Shift(NamedTuple):
    """What settling on live traffic changed."""

    #: Taken off the identity's evidence, which is then stretched about the point where it alerts.
    identity: float = 0
    stretch: float = 1
    #: Taken off each register's rise.
    registers: tuple[float, ...] = (0,) * len(REGISTERS)
    #: The traffic was another voice, so unfamiliar wording gets no allowance.
    strict: bool = False


@dataclass(frozen=True)
class Scorer:
    identity: Identity
    profile: Profile
    #: Those that count against this voice.
    markers: tuple[str, ...]
    #: From 0 to 1: how far the registers lead, because identity has little to go on.
    brevity: float
    shift: Shift = Shift()  # noqa: RUF009 - it is immutable

    def shifted(self, shift: Shift) -> Self:
        return replace(self, shift=shift)

    def read(self, texts: list[str], features: Features, strengths: Floats) -> Readings:
        """From tidied voice texts, their features and their strengths in the registers."""
        marked = [markers.first(self.markers, text) is not None for text in texts]
        z_scores, frames = self.identity.measure(features)
        emoji = (features.habits[:, EMOJI] > 0) & (self.identity.usual.shares[EMOJI] < _RARE_EMOJI)
        return Readings(z_scores, frames, np.array(marked, float), emoji.astype(float), strengths)

    def evidence(self, readings: Readings) -> Floats:
        """A row for each reply: each register, `IDENTITY`, `MARKER` and `NEW_EMOJI`."""
        evidence = np.empty((len(readings.identity), NEW_EMOJI + 1))
        identity = evidence[:, IDENTITY] = self._identity(readings.identity)
        bars = _LONG + (_SHORT - _LONG) * self.brevity
        leaning = np.minimum(np.maximum(identity, -2), 3)[:, None] * _LEANS
        evidence[:, :IDENTITY] = self.rises(readings) + leaning - bars
        evidence[:, MARKER] = np.where(readings.marker, _MARKER_EVIDENCE, _NONE)
        evidence[:, NEW_EMOJI] = np.where(readings.emoji, _EMOJI_EVIDENCE, _NONE)
        return evidence

    def rises(self, readings: Readings) -> Floats:
        """How far each reply goes past the voice in each register."""
        stds = np.hypot(_FLOORS, _OWN_STDS * self.profile.stds)
        return np.asarray((readings.registers - self.profile.means) / stds - self.shift.registers)

    def _identity(self, z_scores: Floats) -> Floats:
        brevity = 0 if self.shift.strict else self.brevity
        shrinking = 1 + brevity * max(self.identity.stranger / _STRANGER - 1, 0)
        allowance = _ALLOWANCE + _BRIEF_ALLOWANCE * brevity + self.shift.identity
        return (z_scores / shrinking - allowance - ALERTING) * self.shift.stretch + ALERTING

    def z_scores(self, evidence: Floats) -> Floats:
        most = evidence.max(axis=1)
        rest = np.exp((evidence - most[:, None]) / _SOFTNESS).sum(axis=1)
        return np.asarray(np.interp(most + _SOFTNESS * np.log(rest), _EVIDENCE, _Z_SCORES))


def brevity(words: NDArray[np.floating], contrast_replies: int) -> float:
    """From the lengths of a voice's own replies."""
    helped = _CONTRAST_HELP * contrast_replies / (contrast_replies + 200)
    return float((1 - helped) / (1 + (np.median(words) / _BRIEF_WORDS) ** 6))
