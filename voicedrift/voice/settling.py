"""Whether traffic is the voice on other subjects, and if so, the calibration that suits it.

Both come from a few numbers for each reply. No text is needed, and no weight changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.fingerprint import Fingerprint
from voicedrift.voice.scorer import ALERTING, IDENTITY, Readings, Scorer, Shift
from voicedrift.voice.terms import Floats

#: How many judged replies a fingerprint settles on, and how many different ones say anything.
REPLIES, FEWEST_DIFFERENT = 60, 20

#: Traffic whose median z-score is under this is too like the voice to be taken for another.
_FAMILIAR = 1.7
#: Limits on the same subjects, and on wholly new ones. New subjects change a voice's words, but
#: leave much of its frame: how it opens, ends and punctuates. The first limit is how far that may
#: have gone towards a stranger's. The others are on the medians of identity and of any register.
_SUBJECTS = (0.2, 0.5)
_MOST_FRAME_LOST, _MOST_IDENTITY, _MOST_REGISTER = (0.6, 0.88), (2.9, 5.3), (1.4, 3.2)
#: The share that may still alert once the calibration has moved. More is drift of several kinds.
_MOST_ALERTS = 0.4
_MANY_ALERTS = 0.15
#: Identity is shifted only if its median is over this. The point this many standard deviations
#: above the median is then brought down to the target.
_SHIFTED, _REACH, _TARGET = 0.2, 2.5, 2.05
_LEAST_DEVIATION = 0.35


class Traffic(NamedTuple):
    readings: Readings
    #: How new each reply's subject is to the voice.
    novelty: Floats

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[float]] | Floats) -> "Traffic":
        table = np.array(rows)
        return cls(Readings.from_rows(table[:, 1:]), table[:, 0])

    def to_rows(self) -> Floats:
        return np.column_stack((self.novelty, self.readings.to_rows()))


def traffic_of(fingerprint: Fingerprint, texts: Sequence[str]) -> Traffic:
    return Traffic(fingerprint.read(texts), fingerprint.novelty(texts))


def shift_for(scorer: Scorer, traffic: Traffic) -> Shift:
    """It only loosens, unless the traffic is another voice: then it is `strict`."""
    scorer = scorer.shifted(Shift())
    rises = np.median(scorer.rises(traffic.readings), axis=0).clip(0)
    # From the lower part alone, since the upper holds whatever drift the traffic has.
    low, middle, high = np.quantile(scorer.evidence(traffic.readings)[:, IDENTITY], [0.1, 0.5, 0.6])
    excess = middle + _REACH * max((high - low) / 1.535, _LEAST_DEVIATION) - _TARGET
    shift = Shift(registers=tuple(rises.tolist()))
    if middle > _SHIFTED:
        taken = max(float(excess), 0)
        # The median goes to 0, or slow drift would take the traffic for a lasting slight shift.
        stretch = max(ALERTING / (ALERTING - float(middle) + taken), 1)
        shift = shift._replace(identity=taken, stretch=stretch)

    most_lost, most_identity, most_register = (
        np.interp(np.median(traffic.novelty), _SUBJECTS, limits)
        for limits in (_MOST_FRAME_LOST, _MOST_IDENTITY, _MOST_REGISTER)
    )
    identity, z_score = scorer.identity, np.median(traffic.readings.identity)
    lost = identity.own_frame - np.median(traffic.readings.frame)
    keeps_frame = lost < most_lost * (identity.own_frame - identity.stranger_frame)
    same_voice = (
        (z_score < _FAMILIAR or (keeps_frame and z_score < most_identity))
        and rises.max() < most_register
        and (scores(scorer.shifted(shift), traffic) > DEFAULT_THRESHOLD).mean() < _MOST_ALERTS
    )
    return shift if same_voice else Shift(strict=True)


def is_on_new_subjects(fingerprint: Fingerprint, texts: Sequence[str]) -> bool:
    """Whether they are the same voice, and most of their alerts are owed to their subjects."""
    if len(texts) < FEWEST_DIFFERENT:
        return False
    scorer, traffic = fingerprint.voice.scorer, traffic_of(fingerprint, texts)
    shift = shift_for(scorer, traffic)
    now, settled = (
        (scores(each, traffic) > DEFAULT_THRESHOLD).mean()
        for each in (scorer, scorer.shifted(shift))
    )
    return bool(not shift.strict and now > max(_MANY_ALERTS, 2 * settled))


def scores(scorer: Scorer, traffic: Traffic) -> Floats:
    return to_score(scorer.z_scores(scorer.evidence(traffic.readings)))
