"""Learning a new version of a fingerprint from its traffic."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from voicedrift.errors import InvalidInput
from voicedrift.voice import settling
from voicedrift.voice.building import Sample, wording
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.fingerprint import Fingerprint
from voicedrift.voice.scorer import Readings, Shift
from voicedrift.voice.terms import Floats

Mask = NDArray[np.bool_]

#: For each label, and for no label: the most replies that one log adds, and that are kept in all.
_NEW_LESSONS, _LESSONS = 400, 800
_FEWEST_UNLABELLED = 10
#: Unlabelled replies are first trusted by rank, then by their held-out score.
_TRUSTED_SHARE = 0.8
_TRUSTED_SCORE = 0.45
_ROUNDS = 2
#: Never one that goes this far past both the voice and the rest of the log in some register.
_TRUSTED_RISE = 2.5
#: A log is checked for being another voice from this share of alerts.
_SUSPICIOUS_SHARE = 0.15


@dataclass(frozen=True)
class Learned:
    #: The very same object if there was nothing to learn.
    fingerprint: Fingerprint
    #: The log's replies newly learnt as in voice and as off voice, and labels that were given up.
    used: int
    contrasted: int
    unlearnt: int
    #: Each reply's score by a model that was not fitted on it; NaN if it is not judged.
    before: Floats
    after: Floats
    notes: list[str]


def learn(fingerprint: Fingerprint, log: Sequence[Sample]) -> Learned:
    """A label always wins over unlabelled copies, which are otherwise taken to be mostly in voice.

    A reply that was learnt from the same origin before is learnt anew, with or without its label.
    """
    keys = [wording(sample.text) for sample in log]
    old = {wording(lesson.text): lesson for lesson in fingerprint.lessons}
    again = {(key, sample.origin) for key, sample in zip(keys, log, strict=True)}
    lessons = {key: one for key, one in old.items() if (key, one.origin) not in again}
    retracted = any(one.label is not None and key not in lessons for key, one in old.items())

    order = _by_conversation(log)
    for label in (True, False):  # Where two labels clash, off voice wins.
        rows = [row for row in order if log[row].label is label and keys[row]]
        lessons = _adding(lessons, {keys[row]: log[row] for row in rows})
    known = {key for key, one in lessons.items() if one.label is not None}
    known |= {key for key, sample in zip(keys, log, strict=True) if sample.label is not None}
    known |= {wording(source.text) for source in fingerprint.sources}

    before = _scores(fingerprint, log, keys)
    unlabelled = ~np.isnan(before) & np.array([key not in known for key in keys], bool)
    has_labels = retracted or any(sample.label is not None for sample in log)
    if not has_labels and (judged := (~np.isnan(before)).sum()) < _FEWEST_UNLABELLED:
        raise InvalidInput(
            f"The log has {judged} replies long enough to judge; learning without labels "
            f"needs at least {_FEWEST_UNLABELLED}."
        )

    def refit(trusted: Mask) -> Fingerprint:
        fresh = {keys[row]: log[row] for row in order if trusted[row]}
        chosen = list(_adding(lessons, fresh).values())
        same = set(chosen) == set(fingerprint.lessons)
        return fingerprint if same else fingerprint.refit(fingerprint.sources, chosen)

    learnt, notes = refit(np.zeros(len(log), bool)), []
    if unlabelled.sum() >= _FEWEST_UNLABELLED:
        scores = _scores(learnt, log, keys)
        traffic = settling.traffic_of(learnt, [one.text for one in compress(log, unlabelled)])
        alerting = float((scores[unlabelled] > DEFAULT_THRESHOLD).mean())
        if alerting > _SUSPICIOUS_SHARE and settling.shift_for(learnt.voice.scorer, traffic).strict:
            why = (
                f"{alerting:.0%} of its unlabelled replies alert, and they lack what marks this one"
            )
            if not has_labels:
                raise InvalidInput(
                    f"The log is plainly in another voice: {why}. "
                    "Check the persona, or label the replies that are in voice."
                )
            notes.append(f"Only labels were learnt, since the log is in another voice: {why}.")
        else:
            trusted = scores <= np.quantile(scores[unlabelled], _TRUSTED_SHARE)
            unlabelled[unlabelled] = _is_unmarked(learnt, traffic.readings)
            for _ in range(_ROUNDS):
                trusted = _scores(refit(unlabelled & trusted), log, keys) <= _TRUSTED_SCORE
            learnt = refit(unlabelled & trusted)

    new = {wording(lesson.text): lesson.label for lesson in learnt.lessons}
    added = [label for key, label in new.items() if key not in old or old[key].label is not label]
    unlearnt = sum(one.label not in (None, new.get(key)) for key, one in old.items())
    learnt = (
        _still_settled(fingerprint, learnt) if added or new.keys() != old.keys() else fingerprint
    )
    after = _scores(learnt, log, keys)
    contrasted = added.count(False)
    return Learned(learnt, len(added) - contrasted, contrasted, unlearnt, before, after, notes)


def _by_conversation(log: Sequence[Sample]) -> list[int]:
    """A long log is sampled a whole conversation at a time, so the rest stay truly held out."""
    members: dict[Hashable, list[int]] = {}
    for row, sample in enumerate(log):
        members.setdefault(row if sample.group is None else sample.group, []).append(row)
    return [
        row for rows in random.Random(0).sample([*members.values()], len(members)) for row in rows
    ]


def _adding(lessons: dict[str, Sample], fresh: dict[str, Sample]) -> dict[str, Sample]:
    """`fresh` share one label. When room runs out, the oldest of that label go."""
    labels = {one.label for one in fresh.values()}
    # Those past the limit go too, if they were learnt under another label.
    kept = {key: one for key, one in lessons.items() if key not in fresh}
    merged = kept | dict(list(fresh.items())[:_NEW_LESSONS])
    oldest = [key for key, one in merged.items() if one.label in labels][:-_LESSONS]
    return {key: merged[key] for key in merged if key not in oldest}


def _scores(fingerprint: Fingerprint, log: Sequence[Sample], keys: Sequence[str]) -> Floats:
    """A reply that the fingerprint has learnt from gets its held-out score."""
    learnt = map(wording, (sample.text for sample in fingerprint.samples))
    held_out = dict(zip(learnt, to_score(fingerprint.voice.held_out_z_scores()), strict=True))
    direct = fingerprint.voice_scores([sample.text for sample in log])
    scores = [held_out.get(key, score) for key, score in zip(keys, direct, strict=True)]
    return np.where(np.isnan(direct), np.nan, scores)


def _is_unmarked(fingerprint: Fingerprint, readings: Readings) -> Mask:
    rises = fingerprint.voice.scorer.shifted(Shift()).rises(readings)
    worst = (rises - np.median(rises, axis=0).clip(0)).max(axis=1)
    return np.asarray((worst < _TRUSTED_RISE) & (readings.marker == 0))


def _still_settled(old: Fingerprint, new: Fingerprint) -> Fingerprint:
    """What settling allowed stays, less what the new version has learnt in its place."""
    shift = old.voice.scorer.shift._replace(strict=False)
    known = set(old.samples)
    rows = [
        row
        for row, sample in enumerate(new.samples)
        if sample.label is not False and sample not in known
    ]
    if len(rows) >= _FEWEST_UNLABELLED:
        was = old.read([new.samples[row].text for row in rows]).identity
        gain = np.nanmedian(was - Readings.from_rows(new.voice.held_out[rows]).identity)
        left = float(np.clip(1 - gain / max(shift.identity, 0.1), 0, 1))
        shift = shift._replace(identity=left * shift.identity, stretch=shift.stretch**left)
    return new.shifted(shift)
