"""API keys. Only a hash is stored, so a key is shown once, when it is made."""

import hashlib
import secrets
import time
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field
from sqlmodel import col, select

from voicedrift.errors import NotFound
from voicedrift.models import ApiKey
from voicedrift.models.database import reading, writing
from voicedrift.models.reach import Reach
from voicedrift.schemas import Id
from voicedrift.settings import settings

Scope = Literal["admin", "review", "score", "chat"]

#: How long a process trusts what it last read, and so how late another sees a revocation.
_TRUST_SECONDS = 1.0
_trusted: dict[str, tuple[float, ApiKey]] = {}


def _pattern(pattern: str) -> str:
    is_name = pattern.isprintable() and pattern == pattern.strip() and "/" not in pattern
    if not is_name or "*" in pattern[:-1]:
        raise ValueError(
            "it must be a persona's name, or the start of one and then *, as in acme-*"
        )
    return pattern


class NewKey(BaseModel):
    name: Annotated[Id, Field(description="Whom or what the key is for.")]
    scope: Scope = "score"
    personas: list[Annotated[Id, AfterValidator(_pattern)]] = []


class KeyInfo(BaseModel):
    id: str
    name: str
    scope: Scope
    personas: list[str] = Field(description="The names and prefixes it is limited to, if any.")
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
    reach = Reach(tuple(sorted(set(new.personas))))
    row = ApiKey(name=new.name, scope=new.scope, reach=reach, digest=digest(key))
    with writing() as db:
        db.add(row)
    return CreatedKey(**dict(_info(row)), key=key)


def infos() -> list[KeyInfo]:
    with reading() as db:
        found = db.exec(select(ApiKey).order_by(col(ApiKey.created_at)))
        return [_info(row) for row in found]


def _info(row: ApiKey) -> KeyInfo:
    return KeyInfo(**row.model_dump(), personas=row.reach.patterns)


def revoke(key_id: str) -> KeyInfo:
    with writing() as db:
        row = db.get(ApiKey, key_id)
        if row is None:
            raise NotFound(f"There is no key {key_id!r}; `voicedrift key list` shows their ids.")
        row.revoked_at = row.revoked_at or time.time()
    _trusted.pop(row.digest, None)
    return _info(row)


def ensure_admin() -> CreatedKey | None:
    """Make an admin key if nobody could sign in otherwise."""
    admins = (key for key in infos() if key.scope == "admin" and not key.personas)
    if settings().api_key or any(not key.revoked_at for key in admins):
        return None
    return create(NewKey(name="first admin key", scope="admin"))
