"""Distances from a remote embedder, kept so that no text is embedded twice."""

import hashlib
from collections.abc import Sequence
from itertools import islice

from sqlmodel import Session, col, delete, select

from voicedrift import providers
from voicedrift.errors import VoicedriftError
from voicedrift.models import CachedDistance, StoredFingerprint
from voicedrift.models.database import insert, lock_existing, reading, writing
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.measurement import Distance
from voicedrift.runs.queries import outlast_outage
from voicedrift.voice.rules import without_allowed

#: A fingerprint's id and a text's digest.
Key = tuple[str, str]


def key_of(snapshot: Snapshot, text: str) -> Key:
    scored = without_allowed(snapshot.rules, text).encode()
    return snapshot.fingerprint_id, hashlib.blake2b(scored, digest_size=16).hexdigest()


def known(keys: Sequence[Key]) -> dict[Key, Distance]:
    """The cached distances among `keys`."""
    query = select(
        CachedDistance.fingerprint_id, CachedDistance.digest, CachedDistance.distance
    ).where(
        col(CachedDistance.fingerprint_id).in_({key[0] for key in keys}),
        col(CachedDistance.digest).in_({key[1] for key in keys}),
    )
    with reading() as db:
        return {(fingerprint, digest): distance for fingerprint, digest, distance in db.exec(query)}


def distances(texts: Sequence[str], snapshots: Sequence[Snapshot]) -> list[Distance]:
    """Each text's distance, from the cache or else from the embedder."""
    keys = [key_of(snapshot, text) for text, snapshot in zip(texts, snapshots, strict=True)]
    found = known(keys)
    missing = {key: place for place, key in enumerate(keys) if key not in found}
    vendor, places = providers.embedder().vendor, iter(missing.values())
    assert vendor, "Only a remote embedder is cached."
    # A request at a time, so that a failure of the next one wastes nothing.
    for batch in vendor.batches(texts[place] for place in missing.values()):
        asked = list(islice(places, len(batch)))
        answers = measurement.remote_distances(
            batch, [snapshots[place] for place in asked], live=False
        )
        fetched = dict(zip((keys[place] for place in asked), answers, strict=True))
        _keep(fetched)
        found |= fetched
    return [found[key] for key in keys]


@outlast_outage
def _keep(fetched: dict[Key, Distance]) -> None:
    with writing() as db:
        # A persona may have been removed while the embedder answered.
        stored = lock_existing(db, StoredFingerprint.id, {key[0] for key in fetched})
        rows = [
            {"fingerprint_id": key[0], "digest": key[1], "distance": fetched[key]}
            for key in sorted(fetched)
            if key[0] in stored and not isinstance(fetched[key], VoicedriftError)
        ]
        if rows:
            db.connection().execute(insert(CachedDistance).on_conflict_do_nothing(), rows)


def forget(db: Session, keys: Sequence[Key]) -> None:
    for fingerprint_id in {key[0] for key in keys}:
        digests = col(CachedDistance.digest).in_(
            [key[1] for key in keys if key[0] == fingerprint_id]
        )
        db.exec(
            delete(CachedDistance).where(
                col(CachedDistance.fingerprint_id) == fingerprint_id, digests
            )
        )
