"""Whether traffic is the voice on other subjects, and if so, the calibration that suits it.

Both come from a few numbers for each reply, and no weight changes. Where the replies' text is at
hand, it also tells a look-alike from the voice itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.features import extract
from voicedrift.voice.fingerprint import Fingerprint
from voicedrift.voice.prose import voice_text
from voicedrift.voice.scorer import ALERTING, IDENTITY, Readings, Scorer, Shift
from voicedrift.voice.terms import LETTERS, SLOTS, VIEW_OF_SLOT, WORDS, Floats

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
#: A point above the traffic's 60th percentile of identity is brought down to the target. It lies
#: this many spreads above, a spread being the way from the 25th percentile to the 60th.
_REACH, _LEAST_SPREAD, _TARGET = 2.25, 0.3, 1.95
#: No more is taken off than this many times the median's rise.
_MOST_TAKEN = 2
#: Of the terms that traffic has gained most, and of those it has lost most, this many are looked
#: at. It has other pet terms if the square roots of their shares of replies moved this far.
_PET_TERMS, _PET_GAP = 20, 0.59
#: Single words and their letters are mostly the subject. Pairs and the frame are how it is put.
_PHRASING = ~np.isin(VIEW_OF_SLOT, (WORDS.number, LETTERS.number))
_SAMPLE = 200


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


def settled(fingerprint: Fingerprint, traffic: Traffic, texts: Sequence[str]) -> Fingerprint:
    """The very same object if the traffic may be a look-alike, which only its `texts` can show."""
    shift = shift_for(fingerprint.voice.scorer, traffic)
    if texts and shift.identity > 0 and _has_other_pet_terms(fingerprint, texts):
        return fingerprint
    return fingerprint.shifted(shift)


def _has_other_pet_terms(fingerprint: Fingerprint, texts: Sequence[str]) -> bool:
    """New subjects bring many terms, each now and then. Another speaker swaps a few for others."""
    own = [sample.text for sample in fingerprint.samples if sample.label is not False]
    gains = np.sqrt(_term_shares(texts)) - np.sqrt(_term_shares(own))
    gains = np.sort(gains[_PHRASING])
    return bool((gains[-_PET_TERMS:].mean() - gains[:_PET_TERMS].mean()) / 2 > _PET_GAP)


def _term_shares(texts: Sequence[str]) -> Floats:
    sample = [voice_text(text) for text in texts[:: len(texts) // _SAMPLE + 1]]
    return np.bincount(extract(sample).terms.slots, minlength=SLOTS) / len(sample)


def shift_for(scorer: Scorer, traffic: Traffic) -> Shift:
    """It only loosens, unless the traffic is another voice: then it is `strict`."""
    scorer = scorer.shifted(Shift())
    rises = np.median(scorer.rises(traffic.readings), axis=0).clip(0)
    # From the lower part alone, since the upper holds whatever drift the traffic has.
    evidence = scorer.evidence(traffic.readings)[:, IDENTITY]
    low, middle, high = np.quantile(evidence, [0.25, 0.5, 0.6]).tolist()
    excess = high + _REACH * max(high - low, _LEAST_SPREAD) - _TARGET
    taken = max(min(excess, _MOST_TAKEN * middle), 0)
    # The median goes to 0, or slow drift would take the traffic for a lasting slight shift.
    stretch = max(ALERTING / (ALERTING - middle + taken), 1)
    shift = Shift(taken, stretch, tuple(rises.tolist()))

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
    traffic = traffic_of(fingerprint, texts)
    scorer = settled(fingerprint, traffic, texts).voice.scorer
    now, then = (
        (scores(each, traffic) > DEFAULT_THRESHOLD).mean()
        for each in (fingerprint.voice.scorer, scorer)
    )
    return bool(not scorer.shift.strict and now > max(_MANY_ALERTS, 2 * then))


def scores(scorer: Scorer, traffic: Traffic) -> Floats:
    return to_score(scorer.z_scores(scorer.evidence(traffic.readings)))
