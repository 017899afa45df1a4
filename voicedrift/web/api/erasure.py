"""Erasing replies, as `voicedrift purge` does."""

from pydantic import BaseModel, ConfigDict, Field, field_validator

from voicedrift import limits
from voicedrift.ages import past_moment
from voicedrift.models.selection import Selection
from voicedrift.operations import purge
from voicedrift.operations.purge import Purged
from voicedrift.schemas import Id
from voicedrift.web.api import access

router = access.router_for(access.AdminKey, "traffic")


class Erasure(BaseModel):
    """A reply must meet every filter that is given. Null is refused, since it would widen that."""

    model_config = ConfigDict(extra="forbid")

    older_than: Id = Field("", description="Such as `30d`, `12h` or `2026-01-31`.")
    persona: Id = ""
    conversation_id: Id = ""
    ids: list[Id] = Field([], min_length=1, max_length=limits.BATCH_REPLIES)
    metadata: dict[Id, Id] = Field({}, min_length=1, max_length=100)
    dry_run: bool = Field(False, description="Count, and delete nothing.")
    quick: bool = Field(False, description="On SQLite, skip rewriting the file.")

    @field_validator("older_than")
    @classmethod
    def _in_the_past(cls, written: str) -> str:
        past_moment(written)
        return written


@router.post("/purge")
def purge_replies(asked: Erasure, key: access.Caller) -> Purged:
    """Delete replies, with their verdicts, events and copies in runs and fingerprints."""
    selection = Selection(
        past_moment(asked.older_than) if asked.older_than else None,
        asked.persona or None,
        asked.conversation_id or None,
        frozenset(asked.ids),
        asked.metadata,
        key.reach,
    )
    if asked.dry_run:
        return purge.count(selection)
    return purge.purge(selection, rewrite=not asked.quick)
