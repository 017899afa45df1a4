"""Replies measured against their personas: the one path of live scoring and rescoring."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from voicedrift import providers
from voicedrift.coordination.rate_limits import rate_limited
from voicedrift.errors import BadSetting, InvalidInput, UnknownPersona, VoicedriftError
from voicedrift.personas import fingerprints
from voicedrift.personas.contracts import Snapshot
from voicedrift.voice import LOCAL_EMBEDDER, Fingerprint, Score, voice_text
from voicedrift.voice.rules import broken_rules, without_allowed
from voicedrift.voice.settling import traffic_of

Distance = float | VoicedriftError


class Measure(NamedTuple):
    score: float
    distance: float
    judged: bool
    alert: bool
    reasons: list[str]
    #: What slow drift is followed on, whatever the contract. None if there is too little text.
    voice_score: float | None
    #: The numbers that settling needs, while the fingerprint waits to settle.
    readings: list[float] | None = None


def other_embedder(snapshot: Snapshot) -> BadSetting | None:
    """Why it cannot be measured here, if its vectors are another embedder's."""
    if snapshot.embedder == providers.embedder_name():
        return None
    return BadSetting(
        f"Persona {snapshot.persona!r} was fingerprinted with {snapshot.embedder}, but the "
        f"settings choose {providers.embedder_name()}; change VOICEDRIFT_EMBEDDER back or run "
        "`voicedrift persona rebuild`."
    )


def measure(
    texts: Sequence[str],
    snapshots: Sequence[Snapshot],
    distances: Sequence[Distance] | None = None,
) -> list[Measure | VoicedriftError]:
    """One result per text, under the snapshot beside it. Raises only what fails them all."""
    if distances is None and providers.embedder_name() != LOCAL_EMBEDDER:
        distances = remote_distances(texts, snapshots, live=True)
    results: dict[int, Measure | VoicedriftError] = {}
    places: dict[Snapshot, list[int]] = defaultdict(list)
    known: dict[int, float] = {}
    for place, distance in enumerate(distances or ()):
        if isinstance(distance, VoicedriftError):
            results[place] = distance
        else:
            known[place] = distance
    for place, snapshot in enumerate(snapshots):
        if place not in results:
            places[snapshot].append(place)
    for snapshot, group in places.items():
        if isinstance(fingerprint := _fingerprint_of(snapshot), VoicedriftError):
            results.update(dict.fromkeys(group, fingerprint))
            continue
        scored = [without_allowed(snapshot.rules, texts[place]) for place in group]
        scores = fingerprint.score(
            scored,
            distances=[known[place] for place in group] if known else None,
            explain_above=snapshot.threshold if snapshot.scoring == "voice" else 1.0,
        )
        rows = (
            traffic_of(fingerprint, scored).to_rows().round(3).tolist()
            if snapshot.settles
            else None
        )
        for row, (place, score) in enumerate(zip(group, scores, strict=True)):
            measured = _under(snapshot, texts[place], score)
            results[place] = (
                measured._replace(readings=rows[row]) if rows and score.judged else measured
            )
    return [results[place] for place in range(len(texts))]


def _fingerprint_of(snapshot: Snapshot) -> Fingerprint | VoicedriftError:
    """One that cannot be read fails no other persona's replies."""
    try:
        return fingerprints.load(snapshot.fingerprint_id, snapshot.revision)
    except (InvalidInput, UnknownPersona) as error:
        return error


def _under(snapshot: Snapshot, text: str, result: Score) -> Measure:
    score, reasons = result.score, result.reasons
    if snapshot.scoring == "cosine":
        score = min(max(result.distance, 0.0), 1.0) if result.judged else 0.0
        reasons = [f"a cosine distance of {result.distance:.2f} from the fingerprint"]
    alert, voice_score = score > snapshot.threshold, result.score if result.judged else None
    reasons = reasons if alert else []
    if broken := broken_rules(snapshot.rules, text):
        return Measure(1.0, result.distance, True, True, broken + reasons, voice_score)
    return Measure(score, result.distance, result.judged, alert, reasons, voice_score)


def remote_distances(
    texts: Sequence[str], snapshots: Sequence[Snapshot], *, live: bool
) -> list[Distance]:
    """All personas' texts share the embedder's requests."""
    prose = [
        voice_text(without_allowed(snapshot.rules, text))
        for text, snapshot in zip(texts, snapshots, strict=True)
    ]
    wanted = [place for place, text in enumerate(prose) if text.strip()]
    distances: list[Distance] = [1.0] * len(texts)
    found = {snapshot: _fingerprint_of(snapshot) for snapshot in set(snapshots)}
    loaded: dict[int, Fingerprint] = {}
    for place in wanted:
        if isinstance(each := found[snapshots[place]], VoicedriftError):
            distances[place] = each
        else:
            loaded[place] = each
    if wanted := list(loaded):
        with rate_limited("embedder", live=live) as rate_limit:
            dimension = loaded[wanted[0]].dimension
            vectors = providers.embed([prose[i] for i in wanted], rate_limit, dimension=dimension)
        for (place, fingerprint), vector in zip(loaded.items(), vectors, strict=True):
            if isinstance(vector, VoicedriftError):
                distances[place] = vector
            else:
                [distances[place]] = fingerprint.distances(vector[None])
    return distances
