"""A persona's voice, learnt from its replies, and the scoring of new replies against it."""

import copy
import random
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable
from voicedrift.voice.background import background
from voicedrift.voice.building import Voice, build_voice
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.catchphrase import thin_catchphrase
from voicedrift.voice.features import features_of, units_of
from voicedrift.voice.health import Health
from voicedrift.voice.model import Model
from voicedrift.voice.packing import pack, unpacked
from voicedrift.voice.prose import voice_text
from voicedrift.voice.reasons import explain
from voicedrift.voice.tokens import LOCAL_EMBEDDER, embed_locally, unit
from voicedrift.voice.units import batches

CONTRAST_REPLIES = 1_000


@dataclass(frozen=True, slots=True)
class Score:
    #: From 0 to 1: 0.20, 0.30 and 0.45 are passed by about 15%, 5% and 1% of in-voice replies.
    score: float
    #: 1 - cosine between the reply's embedding and the mean vector.
    distance: float
    #: False, with a score of 0, when there is too little text to tell.
    judged: bool
    reasons: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprint:
    """Immutable, and safe to share between threads. Make one with `from_replies`."""

    replies: tuple[str, ...]
    contrast: tuple[str, ...]
    groups: tuple[str | None, ...] | None
    embedder: str
    mean_vector: NDArray[np.float32]
    voice: Voice

    @classmethod
    def from_replies(
        cls,
        replies: Iterable[str],
        contrast: Iterable[str] = (),
        groups: Iterable[Hashable] | None = None,
        *,
        vectors: ArrayLike | None = None,
        embedder: str = LOCAL_EMBEDDER,
    ) -> Self:
        """Learn a voice from `replies`, and from `contrast` replies known to be in other voices.

        `groups` names each reply's conversation or prompt (None: it stands alone). `vectors` are
        the replies' embeddings, needed when `embedder` is not the local one.
        """
        own = tuple(map(storable, _texts(replies, "replies")))
        if len(own) > limits.FINGERPRINT_REPLIES:
            raise TooLarge(
                f"A fingerprint takes at most {limits.FINGERPRINT_REPLIES:,} replies, but got "
                f"{len(own):,}; pass a sample of them."
            )
        others = _texts(contrast, "contrast")
        if len(others) > CONTRAST_REPLIES:
            others = random.Random(0).sample(others, CONTRAST_REPLIES)
        names = None if groups is None else group_names(groups, len(own))
        voice = build_voice(own, others, names)
        if vectors is None:
            _require_local(embedder)
            vectors = embed_locally([voice_text(reply) for reply in own])
        mean_vector = _matrix(vectors, len(own)).mean(axis=0)
        return cls(own, tuple(map(storable, others)), names, embedder, mean_vector, voice)

    @property
    def dimension(self) -> int:
        return len(self.mean_vector)

    @property
    def traits(self) -> list[str]:
        return list(self.voice.health.traits)

    def health(self) -> Health:
        return copy.deepcopy(self.voice.health)

    def score(
        self,
        texts: Iterable[str],
        *,
        vectors: ArrayLike | None = None,
        distances: Sequence[float] | None = None,
        explain_above: float | Sequence[float] = 0.20,
    ) -> list[Score]:
        """Score each text. Those above `explain_above` (one value, or one each) get reasons.

        Unless the embedder is the local one, pass the `vectors` of the texts' `voice_text`, or
        the `distances` worked out from them.
        """
        replies = _texts(texts, "texts")
        if distances is None and vectors is not None:
            distances = self.distances(vectors)
        if distances is None:
            _require_local(self.embedder)
        elif len(distances) != len(replies):
            raise InvalidInput(
                f"Got {len(distances)} vectors or distances for {len(replies)} texts."
            )
        floors = np.asarray(explain_above, np.float64)
        if floors.ndim and len(floors) != len(replies):
            raise InvalidInput(f"Got {len(floors)} explain_above values for {len(replies)} texts.")

        scores = []
        for batch in batches(replies):
            known = None if distances is None else distances[batch]
            scores += self._score(replies[batch], known, floors[batch] if floors.ndim else floors)
        return scores

    def _score(
        self, replies: list[str], distances: Sequence[float] | None, floors: NDArray[np.float64]
    ) -> list[Score]:
        model, texts = self.voice.model, [voice_text(reply) for reply in replies]
        if distances is None:
            distances = self._distances(embed_locally(texts))
        units = units_of(texts)
        features = features_of(units)
        judged = model.usual.can_judge(features.habits)
        scores = to_score(model.deviations(features)) * judged

        reasons = {}
        if rows := ((scores > floors) & judged).nonzero()[0].tolist():
            if len(rows) < len(texts):
                units = units_of([texts[row] for row in rows])
            found = explain(model, [replies[row] for row in rows], units, features.habits[rows])
            reasons = dict(zip(rows, found, strict=True))
        return [
            Score(score, float(distances[row]) if text.strip() else 1.0, told, reasons.get(row, []))
            for row, (text, score, told) in enumerate(
                zip(texts, scores.tolist(), judged.tolist(), strict=True)
            )
        ]

    def voice_scores(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """The scores alone, NaN where not judged. Needs no embedder."""
        scores = self.score(texts, distances=[0.0] * len(texts), explain_above=1.0)
        return np.array([one.score if one.judged else np.nan for one in scores])

    def distances(self, vectors: ArrayLike) -> list[float]:
        """1 - cosine between each row and the mean vector."""
        rows = _matrix(vectors)
        if len(rows) and rows.shape[1] != self.dimension:
            raise InvalidInput(
                f"This fingerprint has {self.dimension} dimensions from {self.embedder}, but got "
                f"vectors of {rows.shape[1]}; use that embedder or rebuild the persona."
            )
        return self._distances(unit(rows)) if len(rows) else []

    @cached_property
    def _direction(self) -> NDArray[np.float32]:
        return unit(self.mean_vector)

    def _distances(self, unit_rows: NDArray[np.float32]) -> list[float]:
        # Not a matrix product, whose rounding depends on the size of the batch.
        cosines = np.vecdot(unit_rows, self._direction)
        return [1 - cosine for cosine in cosines.tolist()]

    def examples_for(self, text: str, count: int) -> list[str]:
        """Typical replies of this voice, those nearest to `text` in subject first."""
        deviations = dict(zip(self.replies, self.voice.held_out, strict=False))
        ranked = sorted(
            (one for one in deviations if not np.isnan(deviations[one])), key=deviations.__getitem__
        )
        typical = ranked[: max(count, len(ranked) * 2 // 3)]
        vectors = embed_locally([voice_text(one) for one in (text, *typical)])
        return [typical[row] for row in np.argsort(-(vectors[1:] @ vectors[0]))[:count]]

    def to_bytes(self) -> bytes:
        model, health, held_out = self.voice
        document = {
            "replies": self.replies,
            "contrast": self.contrast,
            "groups": self.groups,
            "embedder": self.embedder,
            "health": asdict(health),
        }
        return pack(
            document, {"mean_vector": self.mean_vector, "held_out": held_out, **model.to_arrays()}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with unpacked(data) as (document, arrays):
            health = Health(**document["health"])
            return cls(
                tuple(document["replies"]),
                tuple(document["contrast"]),
                None if document["groups"] is None else tuple(document["groups"]),
                document["embedder"],
                arrays["mean_vector"],
                Voice(Model.from_arrays(arrays), health, arrays["held_out"]),
            )

    def __repr__(self) -> str:
        return f"<Fingerprint of {len(self.replies)} replies, {self.embedder}>"


def likeness(a: Fingerprint, b: Fingerprint) -> float:
    """From 0 to 1: the share of each persona's replies that pass as the other's."""
    scores = (a.voice_scores(b.replies), b.voice_scores(a.replies))
    passed = [(one <= DEFAULT_THRESHOLD).sum() / max((~np.isnan(one)).sum(), 1) for one in scores]
    return float(np.mean(passed))


def warm_up() -> None:
    """Load what builds need, so that the first one is as quick as the rest."""
    background()
    thin_catchphrase([], [])
    embed_locally([""])


def group_names(groups: Iterable[Hashable], count: int) -> tuple[str | None, ...]:
    names = tuple(None if group is None else storable(str(group)) for group in groups)
    if len(names) != count or isinstance(groups, str):
        raise InvalidInput(f"Pass a list with one group for each of the {count} replies.")
    return names


def _texts(texts: Iterable[str], name: str) -> list[str]:
    if isinstance(texts, str | bytes):
        raise InvalidInput(f"Pass {name} as a list of strings, not as one string.")
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InvalidInput(f"{name}[{index}] is {type(text).__name__}; pass only strings.")
    return listed


def _require_local(embedder: str) -> None:
    if embedder != LOCAL_EMBEDDER:
        raise InvalidInput(f"The embedder is {embedder}, not the local one; pass its vectors.")


def _matrix(vectors: ArrayLike, count: int | None = None) -> NDArray[np.float32]:
    try:
        rows = np.ascontiguousarray(vectors, np.float32)
    except (TypeError, ValueError) as error:
        raise InvalidInput("Vectors must be rows of numbers, all of one length.") from error
    if len(rows) and (rows.ndim != 2 or not np.isfinite(rows).all()):
        raise InvalidInput("Vectors must be rows of finite numbers, one row for each text.")
    if count is not None and len(rows) != count:
        raise InvalidInput(f"Got {len(rows)} vectors for {count} replies; pass one for each.")
    return rows
