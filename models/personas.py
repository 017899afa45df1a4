"""Personas with their contracts, their fingerprints, and the builds that make them."""

import time
from typing import Any

from sqlalchemy import JSON, UniqueConstraint
from sqlmodel import Field

from voicedrift.models.base import Base, Work, child_of
from voicedrift.schemas import new_id

#: In the builds of 0.1.0, which did not record their model.
UNKNOWN_LLM = "unknown"


class Persona(Base, table=True):
    __tablename__ = "voicedrift_persona"

    name: str = Field(primary_key=True)
    created_at: float = Field(default_factory=time.time)
    # The contract. Null follows the workspace default.
    threshold: float | None = None
    action: str | None = None
    scoring: str = "voice"
    release: str = Field(default="reply", sa_column_kwargs={"server_default": "reply"})
    rules: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    #: The active fingerprint. Null until the first build ends.
    fingerprint_id: str | None = None
    last_version: int = 0
    #: Goes up when a purge changes one of its stored fingerprints, so that no cache serves it.
    revision: int = 0
    #: Set while a `persona.drifted` episode lasts.
    drifting_since: float | None = None
    #: Replies up to this time belong to episodes that have been announced.
    announced_until: float = 0


class StoredFingerprint(Base, table=True):
    __tablename__ = "voicedrift_fingerprint"
    __table_args__ = (UniqueConstraint("persona", "version"),)

    id: str = Field(default_factory=new_id, primary_key=True)
    persona: str = child_of("voicedrift_persona.name")
    version: int
    created_at: float = Field(default_factory=time.time)
    #: `build`, `import`, `settling`, `calibration`, or `refit` after a change of required wording.
    origin: str
    #: How it came about, or why it did not settle, for a person to read.
    note: str | None = None
    #: True until it has had its one chance to settle on live traffic.
    settles: bool = False
    #: What was active before, and what a rollback returns to.
    previous_id: str | None = None
    #: Of the fingerprint in the file that it was imported from.
    checksum: str | None = None
    #: What a rollback to it restores, once an import has replaced its contract.
    contract: str | None = None
    embedder: str
    dimension: int
    replies: int
    #: How many it has learnt from traffic. Null in one that was stored before they were counted.
    lessons: int | None = None
    format: int
    health: dict[str, Any] = Field(sa_type=JSON)
    prompt: str | None = None
    data: bytes


class Build(Work, table=True):
    __tablename__ = "voicedrift_build"

    id: str = Field(default_factory=new_id, primary_key=True)
    persona: str = child_of("voicedrift_persona.name", index=True)
    created_at: float = Field(default_factory=time.time)
    #: `building`, `finished` or `failed`.
    state: str = "building"
    embedder: str
    #: The model that answers its scenarios, if one does.
    llm: str | None = None
    #: An import is on record as a finished build with none.
    members: int
    version: int | None = None
    error: str | None = None
    notes: list[str] = Field(default_factory=list, sa_type=JSON)
    sources: dict[str, Any] = Field(sa_type=JSON)
    #: Whether to leave out what the active version has learnt from traffic.
    forget: bool = False


class Member(Work, table=True):
    """One reply of a build. Deleted when the build ends."""

    __tablename__ = "voicedrift_member"

    id: str = Field(primary_key=True)
    build_id: str = child_of("voicedrift_build.id", index=True)
    #: `scenario`, `example`, `moment` for one that the LLM invents, or `plain` for the LLM's
    #: answer with no persona.
    kind: str
    error: str | None = None
    group: str | None = None
    messages: list[dict[str, str]] = Field(default_factory=list, sa_type=JSON)
    text: str | None = None
    vector: bytes | None = None
    #: The register in which the LLM is to say the reply again, as contrast, and what it said.
    restate_as: str | None = None
    restated: str | None = None


class PlainReply(Base, table=True):
    """An LLM's answer with no persona, kept so that each model is asked once."""

    __tablename__ = "voicedrift_plain_reply"

    key: str = Field(primary_key=True)
    text: str
