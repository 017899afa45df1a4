"""Stored verdicts as an operator reads them: with their text, filtered, and in conversations."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy.orm import aliased
from sqlmodel import col, func, select, tuple_

from voicedrift.errors import NotFound
from voicedrift.models import Event, Reply
from voicedrift.models.database import reading
from voicedrift.models.pagination import Page, Paging, page
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.replies import slow_drift, store
from voicedrift.replies.reason_kinds import KINDS, ReasonKind
from voicedrift.schemas import Id, Moment, Outcome, Submission, Verdict
from voicedrift.text import storable

EpisodeType = Literal["conversation.drifted", "persona.drifted"]

# What lets a query of events use the small index of episodes.
_NOT_AN_ALERT = col(Event.reply_id).is_(None)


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

    @property
    def draft_score(self) -> float:
        return self.score if self.original_score is None else self.original_score


class Undecided(BaseModel):
    """An accepted reply with no verdict: still on its way, or given up on."""

    id: str
    persona: str
    created_at: datetime
    state: str = Field(description="`pending`, `recovering` or `failed`.")
    error_code: str | None
    error: str | None


class Unscored(Undecided):
    """The same, with what is stored of the reply itself."""

    conversation_id: str | None
    turn: int | None
    said_at: datetime
    user_message: str | None
    draft: str | None
    metadata: dict[str, Any]


class Episode(BaseModel):
    """A conversation or persona that slid out of voice over several replies."""

    id: str
    type: EpisodeType
    created_at: datetime
    persona: str
    conversation_id: str | None
    started_at: datetime | None = Field(description="Of a persona's: when its drift began.")
    ended_at: datetime | None = Field(description="Of a persona's: null while it lasts.")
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
    reason: ReasonKind | None = Field(None, description="Only alerts with a reason of this kind.")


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
    if wanted.reason or wanted.outcome not in (None, "shipped"):
        return alerts(wanted, reach)
    return _transcripts(select(Reply), col(Reply.created_at), wanted, reach)


def alerts(wanted: VerdictFilter, reach: Reach = EVERY_PERSONA) -> Page[Transcript]:
    """Verdicts whose draft was over the threshold, recovered ones too."""
    moment = col(Reply.alerted_at)
    return _transcripts(select(Reply).where(moment.is_not(None)), moment, wanted, reach)


def _transcripts(query: Any, moment: Any, wanted: VerdictFilter, reach: Reach) -> Page[Transcript]:
    query = query.where(Reply.state == "done")
    if wanted.outcome:
        # With a persona, its index has the outcome too, and far fewer rows.
        narrowed = wanted.persona or wanted.conversation_id or reach.limited
        outcome = _unindexed(Reply.outcome) if narrowed else Reply.outcome
        query = query.where(outcome == wanted.outcome)
    if wanted.reason:
        query = query.where(col(Reply.reason_kinds).op("&")(KINDS[wanted.reason].bit) != 0)
    return _page(query, Reply, moment, wanted, reach, _transcript)


def episodes(wanted: EpisodeFilter, reach: Reach = EVERY_PERSONA) -> Page[Episode]:
    types = [wanted.type] if wanted.type else get_args(EpisodeType)
    query = select(Event).where(col(Event.type).in_(types))
    if (wanted.persona or reach.limited) and not wanted.conversation_id:
        query = query.where(_NOT_AN_ALERT)
    return _page(
        query, Event, col(Event.created_at), wanted, reach, lambda row: Episode(**row.model_dump())
    )


def count_episodes(persona: str) -> dict[str, int]:
    """By type."""
    query = select(Event.type, func.count()).group_by(Event.type)
    query = query.where(Event.persona == persona, col(Event.type).in_(get_args(EpisodeType)))
    with reading() as db:
        return dict(db.exec(query.where(_NOT_AN_ALERT)).all())


def failures(wanted: Filter, reach: Reach = EVERY_PERSONA) -> Page[Undecided]:
    """Replies that were given up on."""
    query = select(Reply).where(col(Reply.error).is_not(None), Reply.state == "failed")
    order = col(Reply.created_at)
    return _page(
        query, Reply, order, wanted, reach, lambda r: Undecided(**r.model_dump()), few=True
    )


def _page(
    query: Any, model: Any, moment: Any, wanted: Filter, reach: Reach, show: Any, few: bool = False
) -> Page[Any]:
    """`few` says that the query has an index of its own, smaller than a persona's."""
    few = few or wanted.conversation_id is not None
    persona = _unindexed(model.persona) if few else model.persona
    merged = reach.limited and not (few or wanted.persona)
    if wanted.persona:
        reach.require(wanted.persona)
        query = query.where(persona == wanted.persona)
    else:
        # By name, or a quiet persona's few replies would be sought among everyone's.
        query = query.where(persona.in_(_names(reach)) if merged else reach.covers(persona))
    if wanted.conversation_id:
        query = query.where(model.conversation_id == wanted.conversation_id)
    if wanted.since:
        query = query.where(moment >= wanted.since.timestamp())
    if wanted.until:
        query = query.where(moment < wanted.until.timestamp())
    with reading() as db:
        return page(db, query, (moment, model.id), wanted, show, merged=merged)


def _names(reach: Reach) -> list[str]:
    """The personas in reach that have replies, removed ones too. One index seek finds each."""
    found = select(func.min(Reply.persona).label("name")).cte(recursive=True)
    following = select(func.min(Reply.persona)).where(Reply.persona > found.c.name)
    found = found.union_all(select(following.scalar_subquery()).where(found.c.name.is_not(None)))
    with reading() as db:
        return list(db.exec(select(found.c.name).where(reach.covers(found.c.name))))


def _unindexed(column: Any) -> Any:
    """Or SQLite would take that column's index, though another has far fewer rows."""
    return column + ""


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


def turns(persona: str, conversation_id: str) -> list[Transcript | Unscored]:
    """A conversation's replies in the order they were said, with or without a verdict."""
    query = select(Reply).where(
        Reply.conversation_id == storable(conversation_id), Reply.persona == storable(persona)
    )
    with reading() as db:
        found = db.exec(query).all()
    if not found:
        raise _no_conversation(persona, conversation_id)
    return [_in_full(reply) for reply in slow_drift.in_order(found)]


def conversation(persona: str, conversation_id: str) -> list[Transcript]:
    """Its verdicts, in the order they were said."""
    decided = [one for one in turns(persona, conversation_id) if isinstance(one, Transcript)]
    if not decided:
        raise _no_conversation(persona, conversation_id)
    return decided


def _no_conversation(persona: str, conversation_id: str) -> NotFound:
    return NotFound(f"Persona {persona!r} has no verdict in conversation {conversation_id!r}.")


def personas_in(conversation_id: str, reach: Reach) -> list[str]:
    """Those that have a conversation of this id."""
    query = select(Reply.persona).where(Reply.conversation_id == storable(conversation_id))
    with reading() as db:
        return sorted(name for name in db.exec(query.distinct()) if name in reach)


def stored(reply_id: str, reach: Reach) -> Transcript | Unscored:
    with reading() as db:
        reply = db.get(Reply, storable(reply_id))
    if reply is None or reply.persona not in reach:
        raise NotFound(f"There is no reply {reply_id!r}; it may have been purged.")
    return _in_full(reply)


def transcripts(persona: str, reply_ids: Collection[str]) -> dict[str, Transcript]:
    """Those of the ids that the persona has a verdict on."""
    query = select(Reply).where(col(Reply.id).in_(reply_ids), Reply.state == "done")
    with reading() as db:
        return {one.id: _transcript(one) for one in db.exec(query) if one.persona == persona}


def transcript(reply_id: str, reach: Reach = EVERY_PERSONA) -> Transcript:
    with reading() as db:
        reply = db.exec(select(Reply).where(is_decided(reply_id, reach))).first()
    if reply is None:
        raise NotFound(f"There is no verdict on reply {reply_id!r}.")
    return _transcript(reply)


def is_decided(reply_id: str, reach: Reach) -> Any:
    done = (col(Reply.id) == storable(reply_id)) & (col(Reply.state) == "done")
    return done & reach.covers(_unindexed(Reply.persona))


def _in_full(reply: Reply) -> Transcript | Unscored:
    if reply.state == "done":
        return _transcript(reply)
    draft = reply.submission and Submission.model_validate_json(reply.submission).text
    return Unscored(**reply.model_dump() | {"draft": draft, "metadata": reply.meta or {}})


def _transcript(reply: Reply) -> Transcript:
    shown = reply.model_dump() | dict(reply.verdict()) | {"reasons": reply.reasons or []}
    return Transcript.model_validate(shown)
