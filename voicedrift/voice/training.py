"""Learning a voice's identity from a persona's replies, its contrast replies and the bank."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voicedrift.voice.background import Background
from voicedrift.voice.calibration import Calibration
from voicedrift.voice.features import Features, join
from voicedrift.voice.habits import LENGTH, Usual
from voicedrift.voice.identity import Identity
from voicedrift.voice.kernel import SLOT_WEIGHTS, gram, weighted
from voicedrift.voice.terms import (
    FIRST_FRAME_VIEW,
    FIRST_SLOTS,
    SLOTS,
    VIEW_OF_SLOT,
    VIEWS,
    Floats,
    sums,
)
from voicedrift.voice.units import Indexes

#: How many of the bank's closest replies join the ridge regression.
_NEIGHBOURS = 400
#: Ridge penalties. The bank's is large: it shows what is ordinary, and is not to be fitted exactly.
_OWN_RIDGE, _CONTRAST_RIDGE, _BANK_RIDGE = 0.15, 0.25, 60.0
#: The number of contrast replies that count for as much as the whole bank.
_BANK_WORTH = 40
#: Added to expected counts, and taken off seen ones: a term seen once is mostly topic.
_SMOOTHING = 0.5
#: No term counts as more than this many times likelier, so a voice does not hang on a catchphrase.
_LARGEST_RATIO = 10.0
#: How much likeness to the bank counts against a reply: what every voice says marks none.
_ORDINARY = 1.4
#: Few groups miss whole kinds of reply. Divided by their number, this is the variation missed.
_UNSEEN_STD = 2.6

_RATIO_WEIGHTS = np.array([view.ratio for view in VIEWS])[VIEW_OF_SLOT]
_IS_FRAME = VIEW_OF_SLOT >= FIRST_FRAME_VIEW
_VIEW_SIZES = np.bincount(VIEW_OF_SLOT)
FOLDS = 10

_NEAR_COPY = 0.7


class Trained(NamedTuple):
    identity: Identity
    #: The z-score of each own reply, then each contrast reply, when its fold is held out.
    held_out: Floats
    #: Each own reply's group, and how much each bank reply counted.
    groups: Indexes
    bank_weights: Floats
    #: The closest bank replies, which joined the regression.
    neighbours: Indexes


def train(features: Features, groups: Sequence[Hashable], bank: Background) -> Trained:
    """`features` holds the persona's replies, one for each of `groups`, then the contrast."""
    own, count = len(groups), len(features.habits)
    bank_weights = bank.weights(features.pick(np.arange(own)))
    neighbours = np.sort(np.argsort(-bank_weights, kind="stable")[:_NEIGHBOURS])
    trainer = _Trainer(features, groups, bank, bank_weights, neighbours)

    kernel, numbers = trainer.kernel, trainer.groups
    folds = assign_folds(numbers, kernel[own:count, :own])
    fits, frames = np.empty(count), np.empty(count)
    for fold in np.unique(folds):
        held = folds == fold
        weights, usual = trainer.fit(without=held)
        wording = features.terms.matrix.dot(weights, count)
        fits[held] = (wording - usual.penalty(features.habits))[held]
        frames[held] = features.terms.matrix.dot(weights * _IS_FRAME, count)[held]

    weights, usual = trainer.fit(without=np.zeros(count, bool))
    lengths = features.habits[:, LENGTH]
    judged = np.flatnonzero(usual.can_judge(features.habits[:own]))
    sample = judged if len(judged) >= own / 2 else np.arange(own)
    unseen = _UNSEEN_STD * (1 + _trust(count - own)) / max(numbers.max() + 1, FOLDS)
    calibration = Calibration.of(fits[sample], lengths[sample], unseen)

    identity = Identity.from_weights(weights, usual, calibration)
    stranger, stranger_frame = np.average(identity.measure(bank.features), 1, bank_weights).tolist()
    identity = replace(
        identity,
        stranger=stranger,
        own_frame=float(frames[:own].mean()),
        stranger_frame=stranger_frame,
    )
    return Trained(identity, calibration.z_scores(fits, lengths), numbers, bank_weights, neighbours)


class _Trainer:
    """Fits weights with any of the replies left out, from one matrix inverse."""

    def __init__(
        self,
        features: Features,
        groups: Sequence[Hashable],
        bank: Background,
        bank_weights: Floats,
        neighbours: Indexes,
    ) -> None:
        self.features, own = features, len(groups)
        self.is_own = np.arange(len(features.habits)) < own
        self.terms = weighted(join([features, bank.features.pick(neighbours)]).terms.matrix)
        self.kernel = gram(self.terms, len(self.is_own) + len(neighbours))
        ridges = np.full(len(self.kernel), _BANK_RIDGE)
        ridges[: len(self.is_own)] = np.where(self.is_own, _OWN_RIDGE, _CONTRAST_RIDGE)
        self.inverse = np.linalg.inv(self.kernel + np.diag(ridges))
        self.groups = independent_groups(groups, self.kernel[:own, :own])

        rows, slots, values = bank.features.terms.matrix
        shares = (bank_weights / bank_weights.sum())[rows]
        self.bank_shares = _shares(sums(slots, shares, SLOTS))
        self.ordinary = _ORDINARY * sums(slots, shares * values, SLOTS) * SLOT_WEIGHTS
        # A term counts once for each group: repeated within a conversation, it is the subject.
        rows, slots, _ = features.terms.matrix
        self.counted = rows >= own
        cells = self.groups[rows[rows < own]] * SLOTS + slots[rows < own]
        self.counted[np.unique(cells, return_index=True)[1]] = True

    def fit(self, without: NDArray[np.bool_]) -> tuple[Floats, Usual]:
        own, contrast = self.is_own & ~without, ~self.is_own & ~without
        trust = _trust(int(contrast.sum()))
        # Contrast makes the regression both sharper and smaller, so it is given more say.
        weights = (1 + trust) * self._ridge(without) + self._ratios(own, contrast, trust)
        weights -= (1 - trust) * self.ordinary
        return weights, Usual.of(self.features.habits[own])

    def _ridge(self, without: NDArray[np.bool_]) -> Floats:
        """Regress own replies towards 1 and all others towards 0."""
        duals = self.inverse[:, self.is_own.nonzero()[0]].sum(axis=1)
        out = without.nonzero()[0]
        duals -= self.inverse[:, out] @ np.linalg.solve(self.inverse[np.ix_(out, out)], duals[out])
        rows, slots, values = self.terms
        return sums(slots, values * duals[rows] * SLOT_WEIGHTS[slots], SLOTS)

    def _ratios(self, own: NDArray[np.bool_], contrast: NDArray[np.bool_], trust: float) -> Floats:
        """The log of how much more often this voice uses each term than others do."""
        rows, slots, _ = self.features.terms.matrix
        seen = np.bincount(slots[own[rows] & self.counted], minlength=SLOTS).astype(np.float64)
        others = _shares(np.bincount(slots[contrast[rows]], minlength=SLOTS).astype(np.float64))
        expected = (trust * others + (1 - trust) * self.bank_shares) * _view_totals(seen)
        ratios = np.maximum(seen, _SMOOTHING) / (expected + _SMOOTHING)
        weights: Floats = np.log(np.minimum(ratios, _LARGEST_RATIO)) * _RATIO_WEIGHTS
        return weights


def _trust(contrast_replies: int) -> float:
    """From 0 to 1: how far the contrast takes the place of the bank."""
    return contrast_replies / (contrast_replies + _BANK_WORTH)


def _view_totals(counts: Floats) -> Floats:
    return np.add.reduceat(counts, FIRST_SLOTS).repeat(_VIEW_SIZES)


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(_view_totals(counts), 1e-9)


def independent_groups(groups: Sequence[Hashable], kernel: Floats) -> Indexes:
    """Number the groups from 0. A near copy joins its original, and a huge group is cut up."""
    norms = np.sqrt(kernel.diagonal())
    originals = (kernel > _NEAR_COPY * np.outer(norms, norms)).argmax(axis=1)
    merged = list(groups)
    largest = max(len(groups) * 2 // FOLDS, 1)
    sizes: Counter[Hashable] = Counter()
    numbers: dict[Hashable, int] = {}
    result = []
    for row, original in enumerate(originals):
        group = merged[row] = merged[original]
        result.append(numbers.setdefault((group, sizes[group] // largest), len(numbers)))
        sizes[group] += 1
    return np.array(result)


def assign_folds(groups: Indexes, contrast_kernel: Floats) -> Indexes:
    """Folds of the persona's replies, then of the contrast replies (the kernel's rows).

    A contrast reply goes with the reply most like it, which is often an answer to the same prompt.
    """
    folds = groups % FOLDS
    if not len(contrast_kernel):
        return folds
    nearest = (contrast_kernel - contrast_kernel.mean(axis=0)).argmax(axis=1)
    return np.concatenate((folds, folds[nearest]))
