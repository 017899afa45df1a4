"""Stored verdicts with their text, and the labels that people put on them."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from voicedrift.services.live import replies, traffic
from voicedrift.services.live.replies import Undecided
from voicedrift.services.live.traffic import (
    Conversation,
    Episode,
    EpisodeFilter,
    Filter,
    Transcript,
    VerdictFilter,
)
from voicedrift.services.paging import Page
from voicedrift.tasks.sweep import sweep_overdue
from voicedrift.web.api import access, waking
from voicedrift.web.api.paths import PathId

router = access.router_for(access.AdminKey, "traffic")


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: bool | None = Field(description="True is in voice, false is off voice, null is none.")


class Retried(BaseModel):
    retried: int


@router.get("/verdicts")
def list_verdicts(wanted: Annotated[VerdictFilter, Query()]) -> Page[Transcript]:
    return traffic.verdicts(wanted)


@router.get("/verdicts/{id:text}")
def read_transcript(id: PathId) -> Transcript:
    """A verdict with its draft and rewrite, even if the reply was blocked."""
    return traffic.transcript(id)


@router.patch("/verdicts/{id:text}")
def label_verdict(id: PathId, body: Label) -> Transcript:
    """Labels feed calibration."""
    return traffic.set_label(id, body.label)


@router.get("/alerts")
def list_alerts(wanted: Annotated[VerdictFilter, Query()]) -> Page[Transcript]:
    """Verdicts whose draft was over the threshold, recovered ones too."""
    return traffic.alerts(wanted)


@router.get("/episodes")
def list_episodes(wanted: Annotated[EpisodeFilter, Query()]) -> Page[Episode]:
    """Conversations and personas that slid out of voice over several replies."""
    return traffic.episodes(wanted)


@router.get("/conversations")
def list_conversations(wanted: Annotated[Filter, Query()]) -> Page[Conversation]:
    """By when they began."""
    return traffic.conversations(wanted)


@router.get("/personas/{name}/conversations/{id:text}")
def read_conversation(name: PathId, id: PathId) -> Page[Transcript]:
    """All its verdicts, in the order they were said."""
    return Page.whole(traffic.conversation(name, id))


@router.get("/failures")
def list_failures(wanted: Annotated[Filter, Query()]) -> Page[Undecided]:
    """Replies that were given up on, and why."""
    return traffic.failures(wanted)


@router.post("/failures/retry", status_code=202)
def retry_failures() -> Retried:
    """Score them all again, once the cause is mended."""
    count = replies.reopen_failures()
    with waking.or_leave_to_sweep():
        sweep_overdue.delay()
    return Retried(retried=count)
