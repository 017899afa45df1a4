"""Stored verdicts as an operator reads them: with their text, filtered, and in conversations."""

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy.orm import aliased
from sqlmodel import case, col, func, select, tuple_

from voicedrift.errors import NotFound
from voicedrift.models import Event, Reply
from voicedrift.models.database import database, reading
from voicedrift.models.pagination import Page, Paging, page
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.replies import slow_drift, store
from voicedrift.schemas import Id, Moment, Outcome, Verdict
from voicedrift.text import storable

EpisodeType = Literal["conversation.drifted", "persona.drifted"]


class Transcript(Verdict):
    """A verdict with all that is stored about its reply, even a blocked one."""

    user_message: str | None = Field(description="The user's last turn in `messages`, if stored.")
    draft: str | None = Field(description="The reply as submitted. Null if text is not stored.")
    rewrite: str | None
    rewrite_score: float | None
    label: bool | None = Field(description="A person's judgement: true is in voice.")
    turn: int | None
    said_at: datetime
    created_at: datetime


class Undecided(BaseModel):
    """An accepted reply with no verdict: still on its way, or given up on."""

    id: str
    persona: str
    created_at: datetime
    state: str = Field(description="`pending`, `recovering` or `failed`.")
    error_code: str | None
    error: str | None


class Episode(BaseModel):
    """A conversation or persona that slid out of voice over several replies."""

    id: str
    type: EpisodeType
    created_at: datetime
    persona: str
    conversation_id: str | None
    data: dict[str, Any]


class Conversation(BaseModel):
    id: str
    persona: str
    replies: int
    alerts: int
    first_at: datetime
    last_at: datetime


class Filter(Paging):
    persona: Id | None = None
    conversation_id: Id | None = None
    since: Moment | None = Field(None, description="Received at or after this time.")
    until: Moment | None = Field(None, description="Received before this time.")


class VerdictFilter(Filter):
    outcome: Outcome | None = None


class EpisodeFilter(Filter):
    type: EpisodeType | None = None


def find(
    reply_id: str, sender: str | None = None, reach: Reach = EVERY_PERSONA
) -> Verdict | Undecided:
    """A reply out of reach, or not from the `sender` if one is given, counts as unknown."""
    with reading() as db:
        row = store.read(db.connection(), [reply_id]).get(reply_id)
    if row is None or sender not in (None, row.sender) or row.persona not in reach:
        raise NotFound(f"There is no reply {reply_id!r}.")
    return row.verdict() if row.state == "done" else Undecided(**vars(row))


def verdicts(wanted: VerdictFilter, reach: Reach = EVERY_PERSONA) -> Page[Transcript]:
    # Every other outcome is an alert, and those have smaller indexes of their own.
    if wanted.outcome not in (None, "shipped"):
        return alerts(wanted, reach)
    return _transcripts(select(Reply), col(Reply.created_at), wanted, reach)


def alerts(wanted: VerdictFilter, reach: Reach = EVERY_PERSONA) -> Page[Transcript]:
    """Verdicts whose draft was over the threshold, recovered ones too."""
    moment = col(Reply.alerted_at)
    return _transcripts(select(Reply).where(moment.is_not(None)), moment, wanted, reach)


def _transcripts(query: Any, moment: Any, wanted: VerdictFilter, reach: Reach) -> Page[Transcript]:
    fits: Any = col(Reply.state) == "done"
    if wanted.outcome:
        fits &= col(Reply.outcome) == wanted.outcome
        narrowed = wanted.persona or wanted.conversation_id
        if narrowed and moment is Reply.alerted_at and database().is_sqlite:
            fits = case((_outcome_at_same_moment(wanted.outcome), fits))
    return _page(query.where(fits), Reply, moment, wanted, reach, _transcript)


def _outcome_at_same_moment(outcome: Outcome) -> Any:
    """SQLite takes one index for a table, so it would read each of a persona's alerts to learn its
    outcome. Asked first, the index of outcomes rules most of them out unread."""
    other = aliased(Reply)
    same = select(other.alerted_at).where(other.alerted_at == Reply.alerted_at)
    return same.where(other.outcome == outcome).exists()


def episodes(wanted: EpisodeFilter, reach: Reach = EVERY_PERSONA) -> Page[Episode]:
    types = [wanted.type] if wanted.type else get_args(EpisodeType)
    query = select(Event).where(col(Event.type).in_(types))
    return _page(
        query, Event, col(Event.created_at), wanted, reach, lambda row: Episode(**row.model_dump())
    )


def failures(wanted: Filter, reach: Reach = EVERY_PERSONA) -> Page[Undecided]:
    """Replies that were given up on."""
    query = select(Reply).where(col(Reply.error).is_not(None), Reply.state == "failed")
    if wanted.persona:
        reach.require(wanted.persona)
        query = query.where(_unindexed(Reply.persona) == wanted.persona)
    rest = wanted.model_copy(update={"persona": None})
    return _page(
        query, Reply, col(Reply.created_at), rest, reach, lambda r: Undecided(**r.model_dump())
    )


def _page(
    query: Any, model: Any, moment: Any, wanted: Filter, reach: Reach, show: Any
) -> Page[Any]:
    if wanted.persona:
        reach.require(wanted.persona)
        persona = _unindexed(model.persona) if wanted.conversation_id else model.persona
        query = query.where(persona == wanted.persona)
    else:
        query = query.where(reach.covers(_unindexed(model.persona)))
    if wanted.conversation_id:
        query = query.where(model.conversation_id == wanted.conversation_id)
    if wanted.since:
        query = query.where(moment >= wanted.since.timestamp())
    if wanted.until:
        query = query.where(moment < wanted.until.timestamp())
    with reading() as db:
        return page(db, query, (moment, model.id), wanted, show)


def _unindexed(persona: Any) -> Any:
    """Or SQLite would walk all of a persona's replies, though another index has far fewer."""
    return persona + ""


def conversations(wanted: Filter, reach: Reach = EVERY_PERSONA) -> Page[Conversation]:
    """Each is found by its first reply, so that it keeps its place as it grows."""
    other = aliased(Reply)
    same = (
        other.conversation_id == Reply.conversation_id,
        _unindexed(other.persona) == Reply.persona,
    )
    earlier = tuple_(col(other.created_at), col(other.id)) < tuple_(
        col(Reply.created_at), col(Reply.id)
    )
    query = select(Reply.id, Reply.created_at, Reply.persona, Reply.conversation_id).where(
        col(Reply.conversation_id).is_not(None), ~select(other.id).where(*same, earlier).exists()
    )
    firsts = _page(query, Reply, col(Reply.created_at), wanted, reach, lambda row: row)
    keys = [(first.persona, first.conversation_id) for first in firsts.items]
    found = _summaries({conversation_id for _, conversation_id in keys})
    return Page(items=[found[key] for key in keys if key in found], next_cursor=firsts.next_cursor)


def _summaries(ids: set[str]) -> dict[tuple[str, str], Conversation]:
    columns: list[Any] = [
        col(Reply.conversation_id).label("id"),
        Reply.persona,
        func.count().label("replies"),
        func.count(col(Reply.alerted_at)).label("alerts"),
        func.min(Reply.created_at).label("first_at"),
        func.max(Reply.created_at).label("last_at"),
    ]
    query = select(*columns).where(col(Reply.conversation_id).in_(ids))
    with reading() as db:
        found = db.exec(query.group_by(Reply.conversation_id, Reply.persona))
        return {(row.persona, row.id): Conversation(**row._asdict()) for row in found}


def conversation(persona: str, conversation_id: str) -> list[Transcript]:
    """Its verdicts, in the order they were said."""
    query = select(Reply).where(
        Reply.conversation_id == storable(conversation_id),
        Reply.persona == storable(persona),
        Reply.state == "done",
    )
    with reading() as db:
        found = db.exec(query).all()
    if not found:
        raise NotFound(f"Persona {persona!r} has no verdict in conversation {conversation_id!r}.")
    return [_transcript(reply) for reply in slow_drift.in_order(found)]


def transcript(reply_id: str, reach: Reach = EVERY_PERSONA) -> Transcript:
    with reading() as db:
        reply = db.exec(select(Reply).where(is_decided(reply_id, reach))).first()
    if reply is None:
        raise NotFound(f"There is no verdict on reply {reply_id!r}.")
    return _transcript(reply)


def is_decided(reply_id: str, reach: Reach) -> Any:
    done = (col(Reply.id) == storable(reply_id)) & (col(Reply.state) == "done")
    return done & reach.covers(_unindexed(Reply.persona))


def _transcript(reply: Reply) -> Transcript:
    shown = reply.model_dump() | dict(reply.verdict()) | {"reasons": reply.reasons or []}
    return Transcript.model_validate(shown)
