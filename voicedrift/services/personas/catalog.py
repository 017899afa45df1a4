"""Looking at personas, changing their contracts, and removing them."""

from datetime import datetime
from itertools import combinations
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy.orm import defer
from sqlmodel import col, delete, select

from voicedrift.errors import Conflict, VoicedriftError
from voicedrift.models import Build, Member, PaidDistance, Persona, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.schemas import Contract, ContractChange
from voicedrift.services.live import trends
from voicedrift.services.personas import builds, contracts, fingerprints
from voicedrift.services.personas.recent import RecentTraffic, recent_traffic
from voicedrift.voice import likeness
from voicedrift.voice.rules import without_allowed


class Version(BaseModel):
    version: int
    created_at: datetime
    origin: str = Field(description="`build`, `settling`, `calibration` or `refit`.")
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


class ContractInForce(Contract):
    recent: RecentTraffic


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


def summaries() -> list[PersonaSummary]:
    active = col(StoredFingerprint.id) == Persona.fingerprint_id
    query = select(Persona, StoredFingerprint.version).outerjoin(StoredFingerprint, active)
    with reading() as db:
        rows = db.exec(query).all()
    return [PersonaSummary(**_summary(*row)) for row in sorted(rows, key=lambda row: row[0].name)]


def detail(name: str) -> PersonaDetail:
    bulky: Any = StoredFingerprint.data
    versions = select(StoredFingerprint).where(StoredFingerprint.persona == name)
    with reading() as db:
        persona = db.get(Persona, name)
        if persona is None:
            raise contracts.unknown(name)
        stored = db.exec(versions.options(defer(bulky)).order_by(col(StoredFingerprint.version)))
        by_id = {row.id: row for row in stored}
        last = builds.latest(db, name)
        totals = trends.lifetime(db, name)
    active = by_id.get(persona.fingerprint_id or "")
    recent = recent_traffic(name)
    health = active and active.health | {"warnings": active.health["warnings"] + recent.warnings}
    return PersonaDetail(
        **_summary(persona, active.version if active else None),
        health=health,
        recent=recent,
        versions=[Version.model_validate(row, from_attributes=True) for row in by_id.values()],
        last_build=builds.status(last.id) if last else None,
        recoveries=totals.recoveries,
        recovery_rate=totals.recovery_rate,
    )


def require_fingerprint(name: str) -> None:
    """Raises what scoring a reply for this persona would."""
    with reading() as db:
        contracts.terms_of(db, name)


def set_contract(name: str, change: ContractChange) -> ContractInForce:
    with writing() as db:
        persona = fingerprints.lock_persona(db, name)
        contracts.amend(persona, change)
    if change.allow and persona.fingerprint_id:
        _unlearn_allowed(name)
    return ContractInForce(**dict(contracts.contract_of(persona)), recent=recent_traffic(name))


def _unlearn_allowed(name: str) -> None:
    """A fingerprint that has learnt the required wording would miss it in every reply."""
    with reading() as db:
        terms = contracts.terms_of(db, name)
    active = fingerprints.load(terms.fingerprint_id)
    sources, lessons = (
        tuple(one._replace(text=without_allowed(terms.rules, one.text)) for one in samples)
        for samples in (active.sources, active.lessons)
    )
    if (sources, lessons) != (active.sources, active.lessons):
        refitted = active.refit(sources, lessons)
        note = "Fitted again without the required wording."
        with writing() as db:
            persona = fingerprints.lock_persona(db, name)
            if persona.fingerprint_id == terms.fingerprint_id:
                fingerprints.add_successor(db, persona, refitted, "refit", note, settles=True)


def remove(name: str) -> None:
    """Its verdicts stay until they are purged."""
    own_builds = select(Build.id).where(Build.persona == name)
    own_fingerprints = select(StoredFingerprint.id).where(StoredFingerprint.persona == name)
    with writing() as db:
        db.delete(fingerprints.lock_persona(db, name))
        db.exec(delete(Member).where(col(Member.build_id).in_(own_builds)))
        db.exec(delete(Build).where(col(Build.persona) == name))
        db.exec(delete(PaidDistance).where(col(PaidDistance.fingerprint_id).in_(own_fingerprints)))
        db.exec(delete(StoredFingerprint).where(col(StoredFingerprint.persona) == name))


def compare(names: list[str]) -> list[Likeness]:
    """Every pair of the named personas, or of all, most alike first."""
    with reading() as db:
        found = contracts.terms_for(db.connection(), names or None)
    loaded = {}
    for name, terms in sorted(found.items()):
        if not isinstance(terms, VoicedriftError):
            loaded[name] = fingerprints.load(terms.fingerprint_id)
        elif names:
            raise terms
    if len(loaded) < 2:
        raise Conflict("Comparing takes at least two personas with fingerprints.")
    pairs = [
        Likeness(personas=(a, b), likeness=likeness(loaded[a], loaded[b]))
        for a, b in combinations(loaded, 2)
    ]
    return sorted(pairs, key=lambda pair: -pair.likeness)
