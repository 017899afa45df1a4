"""A persona's contract, and the snapshot of it that replies are scored under."""

import json
from collections.abc import Collection
from typing import Any, Self

from pydantic import Field
from sqlalchemy import Connection, bindparam, select
from sqlmodel import Session

from voicedrift import providers
from voicedrift.errors import BadSetting, Conflict, InvalidInput, UnknownPersona, VoicedriftError
from voicedrift.models import Persona, StoredFingerprint
from voicedrift.models.base import table_of
from voicedrift.schemas import AUDIENCES, Contract, ContractChange, Rules, parse
from voicedrift.settings import workspace


class Snapshot(Contract):
    """A persona's contract and active fingerprint at one moment."""

    persona: str
    fingerprint_id: str
    version: int
    embedder: str
    #: Whether the fingerprint still waits to settle.
    settles: bool = Field(False, exclude=True)
    #: The persona's. None in a snapshot that a run has stored.
    revision: int | None = Field(None, exclude=True)

    def is_current(self, persona: Persona) -> bool:
        """Whether its fingerprint is still the active one, and no purge has changed it."""
        return (persona.fingerprint_id, persona.revision) == (self.fingerprint_id, self.revision)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


_persona, _fingerprint = table_of(Persona), table_of(StoredFingerprint)
_ALL = select(_persona, *_fingerprint.c["version", "embedder", "settles"]).outerjoin_from(
    _persona, _fingerprint, _persona.c.fingerprint_id == _fingerprint.c.id
)
_NAMED = _ALL.where(_persona.c.name.in_(bindparam("names", expanding=True)))


def unknown(name: str) -> UnknownPersona:
    return UnknownPersona(
        f"No persona is named {name!r}; see `voicedrift persona list`, "
        "or make it with `voicedrift persona add`."
    )


def contract_of(persona: Any) -> Contract:
    """From a persona's row, with the workspace defaults where it is silent."""
    return Contract(
        threshold=workspace().threshold if persona.threshold is None else persona.threshold,
        action=persona.action or workspace().action_on_alert,
        scoring=persona.scoring,
        release=persona.release,
        rules=Rules(**persona.rules or {}),
    )


def stored_form(persona: Persona) -> str:
    """Its row's contract as JSON, silent where it follows the workspace."""
    columns = {name: getattr(persona, name) for name in Contract.model_fields}
    return json.dumps(columns | {"rules": Rules(**persona.rules or {}).model_dump()})


def restore(persona: Persona, stored: str) -> None:
    persona.sqlmodel_update(json.loads(stored))


def snapshots_of(
    db: Connection, names: Collection[str] | None
) -> dict[str, Snapshot | VoicedriftError]:
    """Each name's snapshot, or why it has none. With None, every persona's."""
    query, values = (_ALL, {}) if names is None else (_NAMED, {"names": list(names)})
    found: dict[str, Snapshot | VoicedriftError] = {}
    for row in db.execute(query, values):
        if row.fingerprint_id is None:
            found[row.name] = Conflict(
                f"Persona {row.name!r} has no fingerprint yet; "
                "`voicedrift persona show` says how its build went."
            )
        else:
            found[row.name] = Snapshot(
                persona=row.name,
                fingerprint_id=row.fingerprint_id,
                version=row.version,
                revision=row.revision,
                embedder=row.embedder,
                settles=row.settles and row.scoring == "voice",
                **vars(contract_of(row)),
            )
    return found | {name: unknown(name) for name in names or () if name not in found}


def snapshot_of(db: Session, name: str) -> Snapshot:
    snapshot = snapshots_of(db.connection(), [name])[name]
    if isinstance(snapshot, VoicedriftError):
        raise snapshot
    return snapshot


def amend(persona: Persona, change: ContractChange) -> None:
    if change.threshold is not None and change.audience:
        raise InvalidInput("An audience is a preset threshold, so give only one of the two.")
    if change.inherit:
        persona.threshold = persona.action = None
    threshold = AUDIENCES[change.audience] if change.audience else change.threshold
    persona.threshold = persona.threshold if threshold is None else threshold
    persona.action = change.action or persona.action
    persona.scoring = change.scoring or persona.scoring
    persona.release = change.release or persona.release
    persona.rules = _amended(contract_of(persona).rules, change).model_dump(mode="json")
    if contract_of(persona).action == "auto_recover":
        try:
            providers.check_llm()
        except BadSetting as error:
            raise InvalidInput(f"auto_recover needs an LLM to rewrite replies: {error}") from None


def _amended(rules: Rules, change: ContractChange) -> Rules:
    """A phrase is on one list at most, so naming it again moves it."""
    forbid, allow, drop = map(_by_case, (change.forbid, change.allow, change.drop))
    forbidden, allowed = _by_case(rules.forbid), _by_case(rules.allow)
    for key in forbid.keys() & allow.keys():
        raise InvalidInput(f"{forbid[key]!r} cannot be both forbidden and allowed.")
    for key in drop.keys() - forbidden.keys() - allowed.keys():
        raise InvalidInput(f"No rule has the phrase {drop[key]!r}; see `voicedrift persona show`.")
    named = forbid | allow | drop
    changed = {
        "forbid": [old for key, old in forbidden.items() if key not in named] + [*forbid.values()],
        "allow": [old for key, old in allowed.items() if key not in named] + [*allow.values()],
        "no_emoji": rules.no_emoji if change.no_emoji is None else change.no_emoji,
        "max_words": rules.max_words if change.max_words is None else change.max_words or None,
    }
    return parse(Rules, changed)


def _by_case(phrases: Collection[str]) -> dict[str, str]:
    return {phrase.casefold(): phrase for phrase in phrases}
