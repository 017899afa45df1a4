"""Rescoring runs. The log travels through the database, so workers need no shared files."""

import time
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field

from voicedrift.models.base import Base, Leased, Work, child_of, partial_index
from voicedrift.models.reach import Reach, reach_column
from voicedrift.schemas import new_id


class Run(Leased, table=True):
    __tablename__ = "voicedrift_run"

    id: str = Field(default_factory=lambda: new_id()[:12], primary_key=True)
    #: How a second start of the same command finds the first. Null once a command saw it through.
    key: str | None = Field(default=None, index=True)
    created_at: float = Field(default_factory=time.time, index=True)
    finished_at: float | None = None
    #: `reading`, `scoring`, `finished` or `failed`.
    state: str = Field(default="reading", index=True)
    error: str | None = None
    #: That of the key that started it: the personas whose replies it may hold.
    reach: Reach = reach_column()
    source: str
    format: str
    broken: int = 0
    #: The first broken records, as position and problem.
    problems: list[dict[str, str]] = Field(default_factory=list, sa_type=JSON)
    notes: list[str] = Field(default_factory=list, sa_type=JSON)
    skipped: dict[str, int] = Field(default_factory=dict, sa_type=JSON)


class Chunk(Work, table=True):
    """Up to a thousand of a run's replies and, once scored, their results."""

    __tablename__ = "voicedrift_chunk"
    __table_args__ = (partial_index("voicedrift_chunk_open", "number", where="due_at IS NOT NULL"),)

    id: str = Field(primary_key=True)
    run_id: str = child_of("voicedrift_run.id", index=True)
    number: int
    #: Of its records and snapshots, which decide its results.
    digest: str
    #: When its oldest reply was first stored.
    stored_at: float = Field(index=True)
    tries: int = 0
    replies: int
    judged: int = 0
    alerts: int = 0
    #: Replies that the embedder refused.
    failed: int = 0
    #: Each persona's `Snapshot`: its fingerprint and contract when the run began.
    terms: dict[str, dict[str, Any]] = Field(sa_type=JSON)
    #: Short hashes of its conversation ids, so that finding one reads no text.
    conversations: str
    # JSON arrays, one entry a reply.
    results: bytes | None = None
    records: bytes


class CachedDistance(Base, table=True):
    """What a remote embedder said of a text. A distance is a hundredth the size of a vector."""

    __tablename__ = "voicedrift_paid_distance"

    fingerprint_id: str = child_of("voicedrift_fingerprint.id", primary_key=True)
    digest: str = Field(primary_key=True)
    distance: float
