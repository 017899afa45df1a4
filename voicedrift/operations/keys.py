"""API keys. Only a hash is stored, so a key is shown once, when it is made."""

import hashlib
import secrets
import time
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from sqlmodel import col, select

from voicedrift.errors import NotFound
from voicedrift.models import ApiKey
from voicedrift.models.database import reading, writing
from voicedrift.schemas import Id
from voicedrift.settings import settings

Scope = Literal["admin", "score"]

#: How long a process trusts what it last read, and so how late another sees a revocation.
_TRUST_SECONDS = 1.0
_trusted: dict[str, tuple[float, ApiKey]] = {}


class NewKey(BaseModel):
    name: Annotated[Id, Field(description="Whom or what the key is for.")]
    scope: Scope = "score"


class KeyInfo(BaseModel):
    id: str
    name: str
    scope: Scope
    created_at: datetime
    revoked_at: datetime | None


class CreatedKey(KeyInfo):
    key: str


def digest(key: str) -> str:
    # Our keys are 256 random bits, which a slow hash would not make harder to guess.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def remembered(key: str) -> ApiKey | None:
    """`authenticate` without the database. None means only that it must be asked."""
    hashed = digest(key)
    configured = settings().api_key
    if configured and secrets.compare_digest(hashed, digest(configured.get_secret_value())):
        return ApiKey(id="environment", name="VOICEDRIFT_API_KEY", scope="admin", digest=hashed)
    until, found = _trusted.get(hashed, (0, None))
    return found if time.monotonic() < until else None


def authenticate(key: str) -> ApiKey | None:
    """None for a key that is unknown or revoked."""
    if found := remembered(key):
        return found
    until = time.monotonic() + _TRUST_SECONDS
    query = select(ApiKey).where(ApiKey.digest == digest(key), col(ApiKey.revoked_at).is_(None))
    with reading() as db:
        found = db.exec(query).first()
    if found:
        _trusted[found.digest] = until, found
    return found


def create(new: NewKey) -> CreatedKey:
    key = f"vd_{secrets.token_urlsafe(32)}"
    row = ApiKey(name=new.name, scope=new.scope, digest=digest(key))
    with writing() as db:
        db.add(row)
    return CreatedKey.model_validate(row.model_dump() | {"key": key})


def infos() -> list[KeyInfo]:
    with reading() as db:
        found = db.exec(select(ApiKey).order_by(col(ApiKey.created_at)))
        return [KeyInfo.model_validate(row, from_attributes=True) for row in found]


def revoke(key_id: str) -> KeyInfo:
    with writing() as db:
        row = db.get(ApiKey, key_id)
        if row is None:
            raise NotFound(f"There is no key {key_id!r}; `voicedrift key list` shows their ids.")
        row.revoked_at = row.revoked_at or time.time()
    _trusted.pop(row.digest, None)
    return KeyInfo.model_validate(row, from_attributes=True)


def ensure_admin() -> CreatedKey | None:
    """Make an admin key if nobody could sign in otherwise."""
    if settings().api_key or any(k.scope == "admin" and not k.revoked_at for k in infos()):
        return None
    return create(NewKey(name="first admin key", scope="admin"))
