"""A persona's contract, and the terms that its replies are scored under."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select
from sqlmodel import Session

from voicedrift import providers
from voicedrift.errors import BadSetting, Conflict, InvalidInput, UnknownPersona, VoicedriftError
from voicedrift.models import Persona, StoredFingerprint
from voicedrift.models.base import table_of
from voicedrift.schemas import AUDIENCES, Contract, ContractChange, Scoring
from voicedrift.settings import Action, workspace


class Terms(NamedTuple):
    """A contract together with the fingerprint it applies to."""

    persona: str
    fingerprint_id: str
    version: int
    embedder: str
    threshold: float
    action: Action
    scoring: Scoring


_persona, _fingerprint = table_of(Persona), table_of(StoredFingerprint)
_ALL = select(_persona, _fingerprint.c.version, _fingerprint.c.embedder).outerjoin_from(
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
    )


def terms_for(db: Connection, names: Collection[str] | None) -> dict[str, Terms | VoicedriftError]:
    """Each name's terms, or why it has none. With None, every persona's."""
    query, values = (_ALL, {}) if names is None else (_NAMED, {"names": list(names)})
    found: dict[str, Terms | VoicedriftError] = {}
    for row in db.execute(query, values):
        if row.fingerprint_id is None:
            found[row.name] = Conflict(
                f"Persona {row.name!r} has no fingerprint yet; "
                "`voicedrift persona show` says how its build went."
            )
        else:
            contract = dict(contract_of(row))
            found[row.name] = Terms(
                row.name, row.fingerprint_id, row.version, row.embedder, **contract
            )
    return found | {name: unknown(name) for name in names or () if name not in found}


def terms_of(db: Session, name: str) -> Terms:
    terms = terms_for(db.connection(), [name])[name]
    if isinstance(terms, VoicedriftError):
        raise terms
    return terms


def amend(persona: Persona, change: ContractChange) -> None:
    if change.threshold is not None and change.audience:
        raise InvalidInput("An audience is a preset threshold, so give only one of the two.")
    if change.inherit:
        persona.threshold = persona.action = None
    threshold = AUDIENCES[change.audience] if change.audience else change.threshold
    persona.threshold = persona.threshold if threshold is None else threshold
    persona.action = change.action or persona.action
    persona.scoring = change.scoring or persona.scoring
    if contract_of(persona).action == "auto_recover":
        try:
            providers.check_llm()
        except BadSetting as error:
            raise InvalidInput(f"auto_recover needs an LLM to rewrite replies: {error}") from None
