"""Replies measured against their persona's terms: the one path of live scoring and rescoring."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from voicedrift import providers
from voicedrift.errors import BadSetting, VoicedriftError
from voicedrift.services.pacing import paced
from voicedrift.services.personas import fingerprints
from voicedrift.services.personas.contracts import Terms
from voicedrift.voice import LOCAL_EMBEDDER, Fingerprint, Score, voice_text
from voicedrift.voice.rules import broken_rules, without_allowed

Distance = float | VoicedriftError


class Measure(NamedTuple):
    score: float
    distance: float
    judged: bool
    alert: bool
    reasons: list[str]
    #: What slow drift is followed on, whatever the contract. None if there is too little text.
    voice_score: float | None


def other_embedder(terms: Terms) -> BadSetting | None:
    """Why these terms cannot be measured here, if their vectors are another embedder's."""
    if terms.embedder == providers.embedder_name():
        return None
    return BadSetting(
        f"Persona {terms.persona!r} was fingerprinted with {terms.embedder}, but the settings "
        f"choose {providers.embedder_name()}; change VOICEDRIFT_EMBEDDER back or run "
        "`voicedrift persona rebuild`."
    )


def measure(
    texts: Sequence[str],
    terms: Sequence[Terms],
    distances: Sequence[Distance] | None = None,
) -> list[Measure | VoicedriftError]:
    """One result per text, under the terms beside it. Raises only what fails them all."""
    if distances is None and providers.embedder_name() != LOCAL_EMBEDDER:
        distances = remote_distances(texts, terms, live=True)
    results: dict[int, Measure | VoicedriftError] = {}
    places: dict[Terms, list[int]] = defaultdict(list)
    paid: dict[int, float] = {}
    for place, distance in enumerate(distances or ()):
        if isinstance(distance, VoicedriftError):
            results[place] = distance
        else:
            paid[place] = distance
    for place, term in enumerate(terms):
        if place not in results:
            places[term].append(place)
    for term, group in places.items():
        scores = fingerprints.load(term.fingerprint_id).score(
            [without_allowed(term.rules, texts[place]) for place in group],
            distances=[paid[place] for place in group] if paid else None,
            explain_above=term.threshold if term.scoring == "voice" else 1.0,
        )
        for place, score in zip(group, scores, strict=True):
            results[place] = _under(term, texts[place], score)
    return [results[place] for place in range(len(texts))]


def _under(terms: Terms, text: str, result: Score) -> Measure:
    score, reasons = result.score, result.reasons
    if terms.scoring == "cosine":
        score = min(max(result.distance, 0.0), 1.0) if result.judged else 0.0
        reasons = [f"a cosine distance of {result.distance:.2f} from the fingerprint"]
    alert, voice_score = score > terms.threshold, result.score if result.judged else None
    reasons = reasons if alert else []
    if broken := broken_rules(terms.rules, text):
        return Measure(1.0, result.distance, True, True, broken + reasons, voice_score)
    return Measure(score, result.distance, result.judged, alert, reasons, voice_score)


def remote_distances(texts: Sequence[str], terms: Sequence[Terms], *, live: bool) -> list[Distance]:
    """All personas' texts share the embedder's requests."""
    prose = [
        voice_text(without_allowed(term.rules, text))
        for text, term in zip(texts, terms, strict=True)
    ]
    wanted = [place for place, text in enumerate(prose) if text.strip()]
    distances: list[Distance] = [1.0] * len(texts)
    if wanted:
        loaded: list[Fingerprint] = [fingerprints.load(terms[i].fingerprint_id) for i in wanted]
        with paced("embedder", live=live) as pace:
            vectors = providers.embed(
                [prose[place] for place in wanted], pace, dimension=loaded[0].dimension
            )
        for place, fingerprint, vector in zip(wanted, loaded, vectors, strict=True):
            if isinstance(vector, VoicedriftError):
                distances[place] = vector
            else:
                [distances[place]] = fingerprint.distances(vector[None])
    return distances
