"""A persona's voice, learnt from its replies, and the scoring of new replies against it."""

import copy
import random
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable
from voicedrift.voice.background import background
from voicedrift.voice.building import Sample, Voice, build_voice, thin_catchphrase, wording
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.embedding import LOCAL_EMBEDDER, embed_locally, embed_units, unit
from voicedrift.voice.features import extract, features_of
from voicedrift.voice.health import Health
from voicedrift.voice.identity import Identity
from voicedrift.voice.language import language_of
from voicedrift.voice.packing import FORMAT_VERSION, Arrays, pack, unpacked
from voicedrift.voice.prose import voice_text
from voicedrift.voice.reasons import LABELLED, Judged, explain
from voicedrift.voice.registers.profile import Profile
from voicedrift.voice.registers.weights import weights
from voicedrift.voice.scorer import IDENTITY, Readings, Scorer, Shift
from voicedrift.voice.sentences import split_sentences
from voicedrift.voice.terms import Floats
from voicedrift.voice.typography import tidy
from voicedrift.voice.units import batches, split

CONTRAST_REPLIES = 1_000

#: A reply too short for the rest of the score is still judged on this much evidence of a register.
_PLAIN_EVIDENCE = 3.5
#: The most that a reply labelled in voice scores, and the least that one labelled off voice does.
_LABELLED_SCORES = {True: 0.1, False: 0.75}


@dataclass(frozen=True, slots=True)
class Score:
    #: From 0 to 1: 0.20, 0.30 and 0.45 are passed by at most 15%, 5% and 1% of in-voice replies.
    score: float
    #: 1 - cosine between the reply's embedding and the mean vector.
    distance: float
    #: False, with a score of 0, when there is too little text to tell.
    judged: bool
    reasons: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprint:
    """Immutable, and safe to share between threads. Make one with `from_replies`."""

    #: What it was built from, and what `calibrate` has added since.
    sources: tuple[Sample, ...]
    lessons: tuple[Sample, ...]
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
        own, others = _texts(replies, "replies"), _texts(contrast, "contrast")
        if len(own) > limits.FINGERPRINT_REPLIES:
            raise TooLarge(
                f"A fingerprint takes at most {limits.FINGERPRINT_REPLIES:,} replies, but got "
                f"{len(own):,}; pass a sample of them."
            )
        if len(others) > CONTRAST_REPLIES:
            others = random.Random(0).sample(others, CONTRAST_REPLIES)
        names = _group_names([None] * len(own) if groups is None else groups, len(own))
        sources = [Sample(text, True, name) for text, name in zip(own, names, strict=True)]
        sources += [Sample(text, False) for text in others]
        if vectors is None:
            _require_local(embedder)
            vectors = embed_locally([voice_text(reply) for reply in own])
        return cls.fit(sources, embedder, _matrix(vectors, len(own)).sum(axis=0) / max(len(own), 1))

    @classmethod
    def fit(
        cls,
        sources: Iterable[Sample],
        embedder: str,
        mean_vector: NDArray[np.float32],
        lessons: Iterable[Sample] = (),
    ) -> Self:
        sources, lessons = (
            tuple(one._replace(text=storable(one.text)) for one in samples)
            for samples in (sources, lessons)
        )
        voice = build_voice(_by_precedence(sources, lessons))
        return cls(sources, lessons, embedder, mean_vector, voice)

    def refit(self, sources: Iterable[Sample], lessons: Iterable[Sample]) -> Self:
        """On other samples. The mean vector stays, since a remote one cannot be made here."""
        return self.fit(sources, self.embedder, self.mean_vector, lessons)

    def shifted(self, shift: Shift) -> Self:
        return replace(self, voice=self.voice._replace(scorer=self.voice.scorer.shifted(shift)))

    @cached_property
    def samples(self) -> list[Sample]:
        return _by_precedence(self.sources, self.lessons)

    @property
    def replies(self) -> tuple[str, ...]:
        """Those that a person gave or labelled in voice, or that a build asked for."""
        return tuple(sample.text for sample in self.samples if sample.label)

    @property
    def contrast(self) -> tuple[str, ...]:
        return tuple(sample.text for sample in self.samples if sample.label is False)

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

        scores: list[Score] = []
        unexplained: dict[int, Judged] = {}
        for batch in batches(replies):
            known = None if distances is None else distances[batch]
            found, more = self._score(
                replies[batch], known, floors[batch] if floors.ndim else floors
            )
            scores += found
            unexplained |= {batch.start + row: one for row, one in more.items()}
        # At the end, since each batch has too few of them to be worth a pass.
        explained = explain(self.voice.scorer, list(unexplained.values()))
        for row, reasons in zip(unexplained, explained, strict=True):
            scores[row].reasons.extend(reasons)
        return scores

    def _score(
        self, replies: list[str], distances: Sequence[float] | None, floors: NDArray[np.float64]
    ) -> tuple[list[Score], dict[int, Judged]]:
        """Also, by row, those that still need their reasons."""
        scorer, texts = self.voice.scorer, [tidy(voice_text(reply)) for reply in replies]
        units = split(texts)
        if distances is None:
            distances = self._distances(embed_units(units))
        features, sentences = features_of(units), split_sentences(units)
        strengths = scorer.profile.strengths(sentences)
        readings = scorer.read(texts, features, strengths.replies)
        judged = scorer.identity.usual.can_judge(features.habits)
        evidence = scorer.evidence(readings._replace(identity=readings.identity * judged))
        judged |= evidence[:, :IDENTITY].max(axis=1) > _PLAIN_EVIDENCE
        scores = to_score(scorer.z_scores(evidence)) * judged

        by_label = set()
        for row, label in self._labels_of(texts).items():
            if (scores[row] > _LABELLED_SCORES[label]) == label:
                if not label and scores[row] <= DEFAULT_THRESHOLD:
                    by_label.add(row)
                scores[row], judged[row] = _LABELLED_SCORES[label], True
        found = [
            Score(score, float(distance) if text.strip() else 1.0, told, [])
            for text, score, distance, told in zip(
                texts, scores.tolist(), distances, judged.tolist(), strict=True
            )
        ]
        unexplained = {}
        for row in ((scores > floors) & judged).nonzero()[0].tolist():
            if row in by_label:
                found[row].reasons.append(LABELLED)
            else:
                habits, own = features.habits[row], strengths.sentences[sentences.of_reply(row)]
                unexplained[row] = Judged(replies[row], texts[row], habits, evidence[row], own)
        return found, unexplained

    @cached_property
    def _labels(self) -> dict[str, bool]:
        return {wording(one.text): one.label for one in self.lessons if one.label is not None}

    def _labels_of(self, texts: Sequence[str]) -> dict[int, bool]:
        """Bots repeat themselves, and a reply that a person has judged needs no estimate."""
        keys = enumerate(map(wording, texts) if self._labels else ())
        return {row: self._labels[key] for row, key in keys if key in self._labels}

    def read(self, replies: Sequence[str]) -> Readings:
        scorer, texts = self.voice.scorer, [tidy(voice_text(reply)) for reply in replies]
        return scorer.read(texts, extract(texts), scorer.profile.of_texts(texts))

    def novelty(self, replies: Sequence[str]) -> Floats:
        """From about 0 for replies on the voice's own subjects, to 1 if they share no word."""
        direction, usual = self._subjects
        return np.asarray(1 - embed_locally([*map(voice_text, replies)]) @ direction / usual, float)

    @cached_property
    def _subjects(self) -> tuple[NDArray[np.float32], float]:
        """The direction of its replies' words, and how far one that is held out goes that way."""
        own = [voice_text(one.text) for one in self.samples if one.label is not False]
        vectors = embed_locally(own[:: len(own) // 200 + 1])
        total = vectors.sum(axis=0)
        return unit(total), max(float(np.vecdot(vectors, unit(total - vectors)).mean()), 0.01)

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
        held_out = zip(self.samples, self.voice.held_out_z_scores(), strict=True)
        z_scores = {one.text: z for one, z in held_out if one.label and not np.isnan(z)}
        ranked = sorted(z_scores, key=z_scores.__getitem__)
        typical = ranked[: max(count, len(ranked) * 2 // 3)]
        vectors = embed_locally([voice_text(one) for one in (text, *typical)])
        return [typical[row] for row in np.argsort(-(vectors[1:] @ vectors[0]))[:count]]

    def to_bytes(self) -> bytes:
        scorer, health, held_out = self.voice
        document = {
            "sources": [*map(tuple, self.sources)],
            "lessons": [*map(tuple, self.lessons)],
            "embedder": self.embedder,
            "health": asdict(health),
            "markers": scorer.markers,
            "brevity": scorer.brevity,
            "shift": tuple(scorer.shift),
        }
        arrays: Arrays = {"mean_vector": self.mean_vector, "held_out": held_out}
        return pack(document, arrays | scorer.identity.to_arrays() | scorer.profile.to_arrays())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """One of an older format is fitted again, which takes as long as a build's last step."""
        with unpacked(data) as (document, arrays):
            embedder, mean_vector = document["embedder"], arrays["mean_vector"]
            if document["format"] < FORMAT_VERSION:
                replies, contrast, groups = (
                    document[key] for key in ("replies", "contrast", "groups")
                )
                if embedder.startswith("local:"):
                    return cls.from_replies(replies, contrast, groups)
                vectors = [mean_vector] * len(replies)
                return cls.from_replies(
                    replies, contrast, groups, vectors=vectors, embedder=embedder
                )
            identity, stretch, registers, strict = document["shift"]
            scorer = Scorer(
                Identity.from_arrays(arrays),
                Profile.from_arrays(arrays),
                tuple(document["markers"]),
                document["brevity"],
                Shift(identity, stretch, tuple(registers), strict),
            )
            return cls(
                tuple(map(Sample._make, document["sources"])),
                tuple(map(Sample._make, document["lessons"])),
                embedder,
                mean_vector,
                Voice(scorer, Health(**document["health"]), arrays["held_out"]),
            )

    def __repr__(self) -> str:
        return f"<Fingerprint of {len(self.replies)} replies, {self.embedder}>"


def likeness(a: Fingerprint, b: Fingerprint) -> float:
    """From 0 to 1: the share of each persona's replies that pass as the other's."""
    scores = (a.voice_scores(b.replies), b.voice_scores(a.replies))
    passed = [(one <= DEFAULT_THRESHOLD).sum() / max((~np.isnan(one)).sum(), 1) for one in scores]
    return float(np.mean(passed))


def warm_up_scoring() -> None:
    """Load what scoring needs, so that the first reply is as quick as the rest."""
    weights("registers")
    split([""])


def warm_up() -> None:
    """The same for builds."""
    warm_up_scoring()
    background()
    thin_catchphrase([], [])
    language_of("")


def _by_precedence(sources: Sequence[Sample], lessons: Sequence[Sample]) -> list[Sample]:
    """A label overrules a source with the same wording. Then the first of any copies counts."""
    labelled = [one for one in lessons if one.label is not None]
    overruled = {wording(one.text) for one in labelled}
    kept = [one for one in sources if not overruled or wording(one.text) not in overruled]
    return [*kept, *labelled, *(one for one in lessons if one.label is None)]


def _group_names(groups: Iterable[Hashable], count: int) -> tuple[str | None, ...]:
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
