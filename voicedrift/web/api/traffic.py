"""Stored verdicts with their text, and the labels that people put on them."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from voicedrift.broker.sending import or_leave_to_sweep
from voicedrift.models.pagination import Page
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.replies.queries import (
    Conversation,
    Episode,
    EpisodeFilter,
    Filter,
    Transcript,
    Undecided,
    VerdictFilter,
)
from voicedrift.replies.service import Dismissal
from voicedrift.tasks.sweep import sweep_overdue
from voicedrift.web.api import access
from voicedrift.web.api.inputs import PathId, Whole

router = access.router_for(access.ReviewKey, "traffic")
admin_router = access.router_for(access.AdminKey, "traffic")


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: bool | None = Field(description="True is in voice, false is off voice, null is none.")


class Retried(BaseModel):
    retried: int


class Dismissed(BaseModel):
    dismissed: int


@router.get("/verdicts")
def list_verdicts(
    wanted: Annotated[VerdictFilter, Query()], key: access.Caller
) -> Page[Transcript]:
    return reply_queries.verdicts(wanted, key.reach)


@router.get("/verdicts/{id:text}")
def read_transcript(id: PathId, key: access.Caller) -> Transcript:
    """A verdict with its draft and rewrite, even if the reply was blocked."""
    return reply_queries.transcript(id, key.reach)


@router.patch("/verdicts/{id:text}")
def label_verdict(id: PathId, body: Label, key: access.Caller) -> Transcript:
    """Label a reply as in or off voice, for calibration."""
    return reply_service.set_label(id, body.label, key.reach)


@router.get("/alerts")
def list_alerts(wanted: Annotated[VerdictFilter, Query()], key: access.Caller) -> Page[Transcript]:
    """Verdicts whose draft was over the threshold, recovered ones too."""
    return reply_queries.alerts(wanted, key.reach)


@router.get("/episodes")
def list_episodes(wanted: Annotated[EpisodeFilter, Query()], key: access.Caller) -> Page[Episode]:
    """Conversations and personas that slid out of voice over several replies."""
    return reply_queries.episodes(wanted, key.reach)


@router.get("/conversations")
def list_conversations(
    wanted: Annotated[Filter, Query()], key: access.Caller
) -> Page[Conversation]:
    """Conversations, by when they began."""
    return reply_queries.conversations(wanted, key.reach)


@router.get("/personas/{name}/conversations/{id:text}")
def read_conversation(name: PathId, id: PathId, _: Whole) -> Page[Transcript]:
    """All its verdicts, in the order they were said."""
    return Page.whole(reply_queries.conversation(name, id))


@router.get("/failures")
def list_failures(wanted: Annotated[Filter, Query()], key: access.Caller) -> Page[Undecided]:
    """Replies that were given up on, and why."""
    return reply_queries.failures(wanted, key.reach)


@router.post("/failures/retry", status_code=202)
def retry_failures(key: access.Caller) -> Retried:
    """Score them all again, once the cause is mended."""
    count = reply_service.reopen_failures(key.reach)
    with or_leave_to_sweep():
        sweep_overdue.delay()
    return Retried(retried=count)


@admin_router.post("/failures/dismiss")
def dismiss_failures(chosen: Dismissal, key: access.Caller) -> Dismissed:
    """Delete replies that were given up on, which frees their ids."""
    return Dismissed(dismissed=reply_service.dismiss_failures(chosen, key.reach))
