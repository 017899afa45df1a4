"""Stored fingerprints: numbered, one of them active. Only a purge changes one."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any

from sqlalchemy.orm import defer
from sqlmodel import Session, col, select, update

from voicedrift.errors import Conflict, UnknownPersona
from voicedrift.models import Persona, StoredFingerprint
from voicedrift.models.database import insert, reading
from voicedrift.personas import contracts
from voicedrift.schemas import Rules
from voicedrift.voice import FORMAT_VERSION, Fingerprint
from voicedrift.voice.rules import without_allowed


def load(fingerprint_id: str, revision: int | None = None) -> Fingerprint:
    """Given its persona's `revision`, a cached one takes no query."""
    if revision is None:
        query = select(Persona.revision).where(
            StoredFingerprint.id == fingerprint_id, StoredFingerprint.persona == Persona.name
        )
        with reading() as db:
            revision = db.scalar(query)
    return _cached(fingerprint_id, revision)


@lru_cache(maxsize=1000)
def _cached(fingerprint_id: str, _revision: int | None) -> Fingerprint:
    return read(fingerprint_id)


def read(fingerprint_id: str) -> Fingerprint:
    """Past the cache."""
    with reading() as db:
        data = db.scalar(
            select(StoredFingerprint.data).where(StoredFingerprint.id == fingerprint_id)
        )
    if data is None:
        raise UnknownPersona("The persona was removed while its replies were being scored.")
    return Fingerprint.from_bytes(data)


def prompt_of(db: Session, fingerprint_id: str) -> str | None:
    query = select(StoredFingerprint.prompt).where(StoredFingerprint.id == fingerprint_id)
    return db.exec(query).first()


def lock_persona(db: Session, name: str) -> Persona:
    """Everything that changes a persona, its builds or its fingerprints takes this lock first."""
    persona = db.get(Persona, name, with_for_update=True)
    if persona is None:
        raise contracts.unknown(name)
    return persona


def lock_new_or_old(db: Session, name: str) -> Persona:
    db.exec(insert(Persona).values(Persona(name=name).model_dump()).on_conflict_do_nothing())
    return lock_persona(db, name)


def lineage(db: Session, fingerprint_id: str | None) -> list[StoredFingerprint]:
    """A version and those it came of, back to a build or an import. Their data is not loaded."""
    bulky: Any = StoredFingerprint.data
    versions = []
    while fingerprint_id and (
        version := db.get(StoredFingerprint, fingerprint_id, options=[defer(bulky)])
    ):
        versions.append(version)
        fingerprint_id = None if version.origin in ("build", "import") else version.previous_id
    return versions


def without_required_wording(fingerprint: Fingerprint, rules: Rules) -> Fingerprint:
    """One that has learnt it would miss it in every reply. The same object if it has not."""
    sources, lessons = (
        tuple(one._replace(text=without_allowed(rules, one.text)) for one in samples)
        for samples in (fingerprint.sources, fingerprint.lessons)
    )
    same = (sources, lessons) == (fingerprint.sources, fingerprint.lessons)
    return fingerprint if same else fingerprint.refit(sources, lessons)


def set_contract_aside(db: Session, persona: Persona) -> None:
    """Keep the contract with the versions that stand under it, for a rollback to one of them."""
    under_it = col(StoredFingerprint.contract).is_(None)
    theirs = update(StoredFingerprint).where(col(StoredFingerprint.persona) == persona.name)
    db.exec(theirs.where(under_it).values(contract=contracts.stored_form(persona)))


def return_to(db: Session, persona: Persona, fingerprint_id: str) -> None:
    """With the contract that was set aside with it, if an import has come between."""
    persona.fingerprint_id = fingerprint_id
    aside = select(StoredFingerprint.contract).where(StoredFingerprint.id == fingerprint_id)
    if contract := db.scalar(aside):
        set_contract_aside(db, persona)
        contracts.restore(persona, contract)
        theirs = update(StoredFingerprint).where(col(StoredFingerprint.persona) == persona.name)
        db.exec(theirs.where(col(StoredFingerprint.contract) == contract).values(contract=None))


def columns_of(fingerprint: Fingerprint) -> dict[str, Any]:
    return {
        "embedder": fingerprint.embedder,
        "dimension": fingerprint.dimension,
        "replies": len(fingerprint.replies),
        "lessons": len(fingerprint.lessons),
        "format": FORMAT_VERSION,
        "health": asdict(fingerprint.health()),
        "data": fingerprint.to_bytes(),
    }


def add_version(
    db: Session,
    persona: Persona,
    fingerprint: Fingerprint,
    *,
    origin: str,
    prompt: str | None,
    note: str | None = None,
    settles: bool = False,
    activate: bool = True,
    checksum: str | None = None,
) -> int:
    persona.last_version += 1
    stored = StoredFingerprint(
        persona=persona.name,
        version=persona.last_version,
        origin=origin,
        note=note,
        settles=settles,
        previous_id=persona.fingerprint_id,
        prompt=prompt,
        checksum=checksum,
        **columns_of(fingerprint),
    )
    db.add(stored)
    if activate:
        persona.fingerprint_id = stored.id
    return stored.version


def add_successor(
    db: Session, persona: Persona, fingerprint: Fingerprint, origin: str, note: str, settles: bool
) -> int:
    """A version that comes of the active one, and takes its place."""
    prompt = prompt_of(db, str(persona.fingerprint_id))
    return add_version(
        db, persona, fingerprint, origin=origin, prompt=prompt, note=note, settles=settles
    )


def find_version(db: Session, name: str, version: int) -> tuple[str, str]:
    """That version's id and embedder."""
    query = select(StoredFingerprint.id, StoredFingerprint.embedder).where(
        StoredFingerprint.persona == name, StoredFingerprint.version == min(version, 2**31 - 1)
    )
    found = db.exec(query).first()
    if found is None:
        raise Conflict(f"Persona {name!r} has no version {version}; see `voicedrift persona show`.")
    return found
