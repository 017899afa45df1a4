"""A persona's voice, learnt from its replies, and the scoring of new replies against it."""

import random
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable
from voicedrift.voice.background import bank
from voicedrift.voice.calibration import to_score
from voicedrift.voice.health import Health
from voicedrift.voice.model import Model, fit
from voicedrift.voice.packing import pack, unpack
from voicedrift.voice.prose import voice_text
from voicedrift.voice.tokens import LOCAL_EMBEDDER, embed_locally, unit

MINIMUM_REPLIES = 20
CONTRAST_REPLIES = 1_000


@dataclass(frozen=True, slots=True)
class Score:
    score: float
    distance: float
    judged: bool
    reasons: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprint:
    replies: tuple[str, ...]
    contrast: tuple[str, ...]
    groups: tuple[str, ...] | None
    embedder: str
    mean_vector: NDArray[np.float32]
    model: Model
    _health: Health = field()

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
        if isinstance(replies, str) or isinstance(contrast, str):
            raise InvalidInput("Pass replies as a list of strings, not as one string.")
        own, others = tuple(map(storable, replies)), tuple(map(storable, contrast))
        names = None if groups is None else tuple(map(str, groups))
        if len(own) > limits.FINGERPRINT_REPLIES:
            raise TooLarge(f"A fingerprint takes at most {limits.FINGERPRINT_REPLIES} replies.")
        if names is not None and len(names) != len(own):
            raise InvalidInput(f"There are {len(own)} replies but {len(names)} groups.")
        texts = [voice_text(reply) for reply in own]
        if sum(map(bool, texts)) < MINIMUM_REPLIES:
            raise InvalidInput(f"A fingerprint needs at least {MINIMUM_REPLIES} usable replies.")
        if len(others) > CONTRAST_REPLIES:
            others = tuple(random.Random(0).sample(others, CONTRAST_REPLIES))
        model, held = fit(texts, names or texts, [voice_text(reply) for reply in others])
        rows = embed_locally(texts) if vectors is None else np.asarray(vectors, np.float32)
        plain = [reply.text for reply in bank() if reply.voice.startswith("assistant-")]
        halves = unit(rows[::2].mean(axis=0)) @ unit(rows[1::2].mean(axis=0))
        words = int(np.median([len(text.split()) for text in texts]))
        health = Health(
            float(halves),
            float((to_score(model.deviations(plain)) > 0.3).sum() / max(len(plain), 1)),
            [f"Replies are usually about {words} words long."],
            [own[row] for row in np.flatnonzero(held > 2.5)],
            ["With under 30 replies, this fingerprint is noisy."] * (len(own) < 30),
        )
        return cls(own, others, names, embedder, rows.mean(axis=0), model, health)

    @property
    def dimension(self) -> int:
        return len(self.mean_vector)

    @property
    def traits(self) -> list[str]:
        return list(self._health.traits)

    def health(self) -> Health:
        return self._health

    def distances(self, vectors: ArrayLike) -> list[float]:
        rows = np.asarray(vectors, np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.dimension:
            raise InvalidInput(f"This fingerprint needs vectors of {self.dimension} dimensions.")
        return [1 - float(cosine) for cosine in (unit(rows) * unit(self.mean_vector)).sum(axis=1)]

    def score(
        self,
        texts: Iterable[str],
        *,
        vectors: ArrayLike | None = None,
        distances: Sequence[float] | None = None,
        explain_above: float | Sequence[float] = 0.20,
    ) -> list[Score]:
        prose = [voice_text(text) for text in texts]
        if distances is None:
            if vectors is None and self.embedder != LOCAL_EMBEDDER:
                raise InvalidInput(f"This fingerprint needs vectors from {self.embedder}.")
            distances = self.distances(embed_locally(prose) if vectors is None else vectors)
        results = []
        limits_ = np.broadcast_to(explain_above, len(prose))
        for text, distance, limit in zip(prose, distances, limits_, strict=True):
            judged = len(text.split()) >= 3
            score = float(to_score(self.model.deviations([text]))[0]) if judged else 0.0
            reasons = ["wording unlike this voice"] if score > limit else []
            results.append(Score(score, float(distance) if text else 1.0, judged, reasons))
        return results

    def examples_for(self, text: str, count: int) -> list[str]:
        closeness = embed_locally(self.replies) @ embed_locally([voice_text(text)])[0]
        return [self.replies[row] for row in np.argsort(-closeness)[:count]]

    def to_bytes(self) -> bytes:
        document = {
            "replies": self.replies,
            "contrast": self.contrast,
            "groups": self.groups,
            "embedder": self.embedder,
            "health": asdict(self._health),
        }
        return pack(document, {"mean_vector": self.mean_vector, **vars(self.model)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        document, arrays = unpack(data)
        return cls(
            tuple(document["replies"]),
            tuple(document["contrast"]),
            document["groups"] and tuple(document["groups"]),
            document["embedder"],
            arrays.pop("mean_vector"),
            Model(**arrays),
            Health(**document["health"]),
        )


def likeness(a: Fingerprint, b: Fingerprint) -> float:
    """From 0 to 1: the share of each persona's replies that pass as the other's."""
    pairs = ((a, b), (b, a))
    return float(
        np.mean([(to_score(x.model.deviations(y.replies)) <= 0.3).mean() for x, y in pairs])
    )


def warm_up() -> None:
    """Load what builds need, so that the first one is as quick as the rest."""
    bank()
    embed_locally(["warm"])
