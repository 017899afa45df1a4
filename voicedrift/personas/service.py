"""Changing a persona's contract, rolling it back, and removing it."""

from sqlmodel import select

from voicedrift.errors import Conflict
from voicedrift.models import Persona, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.personas import contracts, fingerprints
from voicedrift.personas.recent import RecentTraffic, recent_traffic
from voicedrift.schemas import Contract, ContractChange


class ContractInForce(Contract):
    recent: RecentTraffic


def set_contract(name: str, change: ContractChange) -> ContractInForce:
    with writing() as db:
        persona = fingerprints.lock_persona(db, name)
        contracts.amend(persona, change)
    if change.allow and persona.fingerprint_id:
        _unlearn_allowed(name)
    return ContractInForce(**dict(contracts.contract_of(persona)), recent=recent_traffic(name))


def replace_contract(name: str, whole: ContractChange) -> tuple[list[str], ContractInForce]:
    """`whole` has every phrase that is to stay. Also returns the fields that followed the
    workspace's defaults, as those that it leaves unchanged still do."""
    with reading() as db:
        now, own = contracts.snapshot_of(db, name), db.get(Persona, name)
    inherited = [key for key in ("threshold", "action") if getattr(own, key, None) is None]
    same = {key: None for key in inherited if getattr(whole, key) == getattr(now, key)}
    kept = {phrase.casefold() for phrase in (*whole.forbid, *whole.allow)}
    drop = [old for old in (*now.rules.forbid, *now.rules.allow) if old.casefold() not in kept]
    return inherited, set_contract(name, whole.model_copy(update=same | {"drop": drop}))


def set_threshold(name: str, threshold: float | None) -> tuple[float | None, Contract]:
    """None follows the workspace's default. Also returns what sets it back."""
    with writing() as db:
        persona = fingerprints.lock_persona(db, name)
        before, persona.threshold = persona.threshold, threshold
    return before, contracts.contract_of(persona)


def _unlearn_allowed(name: str) -> None:
    with reading() as db:
        snapshot = contracts.snapshot_of(db, name)
    active = fingerprints.load(snapshot.fingerprint_id)
    if (refitted := fingerprints.without_required_wording(active, snapshot.rules)) is not active:
        note = "Fitted again without the required wording."
        with writing() as db:
            persona = fingerprints.lock_persona(db, name)
            if snapshot.is_current(persona):
                fingerprints.add_successor(db, persona, refitted, "refit", note, settles=True)


def remove(name: str) -> None:
    """Delete it with its builds and fingerprints. Its verdicts stay until they are purged."""
    with writing() as db:
        db.delete(fingerprints.lock_persona(db, name))


def rollback(name: str, version: int | None = None) -> None:
    """Activate the given version, or the one that the active version replaced."""
    with writing() as db:
        persona = fingerprints.lock_persona(db, name)
        previous = select(StoredFingerprint.previous_id).where(
            StoredFingerprint.id == persona.fingerprint_id
        )
        target = (
            db.scalar(previous)
            if version is None
            else fingerprints.find_version(db, name, version)[0]
        )
        if target is None:
            raise Conflict(f"Persona {name!r} has no earlier fingerprint to roll back to.")
        fingerprints.return_to(db, persona, target)
