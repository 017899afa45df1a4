"""Looking at personas."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy.orm import defer
from sqlmodel import Session, col, func, select

from voicedrift import limits
from voicedrift.errors import Conflict, VoicedriftError
from voicedrift.models import Persona, StoredFingerprint, Tally
from voicedrift.models.database import reading
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas import builds, contracts, fingerprints
from voicedrift.personas.recent import RecentTraffic, recent_traffic
from voicedrift.schemas import Contract
from voicedrift.voice import likeness
from voicedrift.voice.shortlist import likely_pairs


class Version(BaseModel):
    version: int
    created_at: datetime
    origin: str = Field(description="`build`, `import`, `settling`, `calibration` or `refit`.")
    replaced: int | None = Field(description="The version that a rollback from it returns to.")
    note: str | None
    settles: bool = Field(description="Whether it still waits for its first live replies.")
    embedder: str
    dimension: int
    replies: int


class PersonaSummary(BaseModel):
    name: str
    contract: Contract
    #: None until the first build has finished.
    fingerprint_version: int | None
    drifting_since: datetime | None


class PersonaDetail(PersonaSummary):
    health: dict[str, Any] | None
    versions: list[Version]
    recent: RecentTraffic
    last_build: builds.BuildStatus | None
    #: How many recoveries its live replies have had, and the share that ended in voice.
    recoveries: int
    recovery_rate: float | None


class Likeness(BaseModel):
    personas: tuple[str, str]
    likeness: float


def _summary(persona: Persona, version: int | None) -> dict[str, Any]:
    return {
        "name": persona.name,
        "contract": contracts.contract_of(persona),
        "fingerprint_version": version,
        "drifting_since": persona.drifting_since,
    }


def summaries(reach: Reach = EVERY_PERSONA) -> list[PersonaSummary]:
    active = col(StoredFingerprint.id) == Persona.fingerprint_id
    query = select(Persona, StoredFingerprint.version).outerjoin(StoredFingerprint, active)
    with reading() as db:
        rows = db.exec(query.where(reach.covers(Persona.name))).all()
    return [PersonaSummary(**_summary(*row)) for row in sorted(rows, key=lambda row: row[0].name)]


def names(reach: Reach) -> list[str]:
    with reading() as db:
        return sorted(db.exec(select(Persona.name).where(reach.covers(Persona.name))))


def versions(name: str) -> list[Version]:
    with reading() as db:
        return _versions(_stored(db, name))


def _stored(db: Session, name: str) -> dict[str, StoredFingerprint]:
    bulky: Any = StoredFingerprint.data
    query = select(StoredFingerprint).where(StoredFingerprint.persona == name)
    found = db.exec(query.options(defer(bulky)).order_by(col(StoredFingerprint.version)))
    return {row.id: row for row in found}


def _versions(by_id: dict[str, StoredFingerprint]) -> list[Version]:
    numbers: dict[str | None, int] = {key: row.version for key, row in by_id.items()}
    return [Version(**vars(row), replaced=numbers.get(row.previous_id)) for row in by_id.values()]


def detail(name: str) -> PersonaDetail:
    # The build is read first: one that is seen to have finished must come with its version.
    with reading() as db:
        last = builds.latest(db, name)
    last_build = builds.status(last.id) if last else None
    with reading() as db:
        persona = db.get(Persona, name)
        if persona is None:
            raise contracts.unknown(name)
        by_id = _stored(db, name)
        sums = select(func.sum(Tally.recoveries), func.sum(Tally.recovered))
        recoveries, recovered = db.exec(sums.where(Tally.persona == name)).one()
    active = by_id.get(persona.fingerprint_id or "")
    recent = recent_traffic(name)
    health = active and active.health | {"warnings": active.health["warnings"] + recent.warnings}
    return PersonaDetail(
        **_summary(persona, active.version if active else None),
        health=health,
        recent=recent,
        versions=_versions(by_id),
        last_build=last_build,
        recoveries=recoveries or 0,
        recovery_rate=recovered / recoveries if recoveries else None,
    )


def require_fingerprint(name: str) -> None:
    """Raises what scoring a reply for this persona would."""
    with reading() as db:
        contracts.snapshot_of(db, name)


def compare(names: list[str], reach: Reach = EVERY_PERSONA) -> list[Likeness]:
    """Pairs of the named personas, or of all in reach, most alike first. Of many, a shortlist."""
    for name in names:
        reach.require(name)
    with reading() as db:
        found = contracts.snapshots_of(db.connection(), names or None)
    snapshots = []
    for _, snapshot in sorted(each for each in found.items() if each[0] in reach):
        if not isinstance(snapshot, VoicedriftError):
            snapshots.append(snapshot)
        elif names:
            raise snapshot
    if len(snapshots) < 2:
        raise Conflict("Comparing takes at least two personas with fingerprints.")
    every = (fingerprints.read(snapshot.fingerprint_id) for snapshot in snapshots)
    pairs = []
    for places in likely_pairs(every, limits.COMPARED_PAIRS):
        a, b = (snapshots[place] for place in places)
        both = (fingerprints.load(one.fingerprint_id, one.revision) for one in (a, b))
        pairs.append(Likeness(personas=(a.persona, b.persona), likeness=likeness(*both)))
    return sorted(pairs, key=lambda pair: -pair.likeness)
