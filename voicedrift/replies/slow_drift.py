"""Conversations and personas that slide out of voice over several replies.

Each look starts again from the stored scores in the order they were said, so replies that arrived
late or twice give the same episodes. Only a suspect reply calls for a look.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, col, select, update

from voicedrift.models import Event, Persona, Reply
from voicedrift.models.database import reading, writing
from voicedrift.personas import settling
from voicedrift.voice import episodes
from voicedrift.webhooks import events

# Long enough for replies sent together to have all arrived.
_ARRIVAL_SECONDS = 2
_REPLIES_A_LOOK = 500
#: A persona that has said nothing for this long is no longer drifting.
_SILENT_SECONDS = 86_400
_DRIFTING = select(Persona.name).where(col(Persona.drifting_since).is_not(None))


def when_to_watch(voice_score: float | None) -> float | None:
    return time.time() + _ARRIVAL_SECONDS if (voice_score or 0) > episodes.SUSPECT else None


def watch(*, wait: bool = True) -> tuple[bool, bool]:
    """Look at the next suspects. Returns whether a webhook is due, and whether more wait."""
    until = time.time() + (0 if wait else _ARRIVAL_SECONDS)
    query = select(Reply.id, Reply.persona, Reply.conversation_id).where(
        col(Reply.watch_at) <= until
    )
    with reading() as db:
        suspects = db.exec(query.order_by(col(Reply.watch_at)).limit(_REPLIES_A_LOOK)).all()
        personas = {row[1] for row in suspects} | _may_have_ended(db)
        if not personas:
            return False, False
        conversations = {(persona, name) for _, persona, name in suspects if name}
        found, numbers = _conversation_events(db, conversations)
        windows = {persona: _latest(db, persona) for persona in personas}
    # Or new subjects would raise an alarm just before the persona settles on them.
    provisional = {persona: settling.provisional_scores(persona) for persona in personas}
    with writing() as db:
        for persona in sorted(windows):
            found += _persona_events(db, persona, windows[persona], provisional[persona])
        for number, ids in numbers.items():
            _update(db, ids, episode=number)
        _update(db, [row[0] for row in suspects], watch_at=None)
        return events.announce(db.connection(), found), len(suspects) == _REPLIES_A_LOOK


def _update(db: Session, ids: list[str], **values: object) -> None:
    """Rows that a worker is writing are left for the next look rather than waited for."""
    for first in range(0, len(ids), _REPLIES_A_LOOK):
        some = select(Reply.id).where(col(Reply.id).in_(ids[first : first + _REPLIES_A_LOOK]))
        free = col(Reply.id).in_(some.with_for_update(skip_locked=True))
        db.exec(update(Reply).where(free).values(values))


def _may_have_ended(db: Session) -> set[str]:
    """Neither a return to voice nor silence brings suspects, yet both end an episode."""

    def heard_within(seconds: float) -> Any:
        own = Reply.persona == Persona.name, Reply.created_at > time.time() - seconds
        return select(Reply.id).where(*own).exists()

    return set(db.exec(_DRIFTING.where(heard_within(15) | ~heard_within(_SILENT_SECONDS))))


def look_again() -> None:
    """At the personas that are drifting, after a purge that may have taken the evidence."""
    with reading() as db:
        names = db.exec(_DRIFTING).all()
    for name in names:
        with reading() as db:
            window = _latest(db, name)
        provisional = settling.provisional_scores(name)
        with writing() as db:
            events.announce(db.connection(), _persona_events(db, name, window, provisional))


def in_order(replies: Sequence[Any]) -> list[Any]:
    """By turn if they all have one, else by when they were said."""
    by_turn = all(reply.turn is not None for reply in replies)
    return sorted(replies, key=lambda reply: (by_turn and reply.turn, reply.said_at, reply.id))


def _judged() -> Any:
    columns: list[Any] = [Reply.id, Reply.turn, Reply.said_at, Reply.voice_score, Reply.created_at]
    return select(*columns).where(col(Reply.voice_score).is_not(None))


def _conversation_events(
    db: Session, conversations: set[tuple[str, str]]
) -> tuple[list[events.NewEvent], dict[int, list[str]]]:
    """Also the ids of the replies to give each episode number.

    An episode is known by the number on its replies, since a purge changes its place among the
    conversation's episodes and may take its event.
    """
    names = {name for _, name in conversations}
    alarms: dict[Any, dict[str, int]] = defaultdict(dict)
    # The events first: the other way round, another worker's look could seem to lack its numbers.
    announced = select(Event).where(col(Event.conversation_id).in_(names))
    for event in db.exec(announced.where(col(Event.type) + "" == "conversation.drifted")):
        own = alarms[event.persona, event.conversation_id]
        own[event.data["alarm_reply_id"]] = event.data["episode"]
    by_key: dict[tuple[str, str], list[Any]] = {key: [] for key in conversations}
    query = _judged().add_columns(Reply.persona, Reply.conversation_id, Reply.episode)
    for row in db.exec(query.where(col(Reply.conversation_id).in_(names))):
        by_key.get((row.persona, row.conversation_id), []).append(row)

    found, to_number = [], defaultdict[int, list[str]](list)
    for (persona, name), unordered in sorted(by_key.items()):
        replies = in_order(unordered)
        known = alarms[persona, name] | {one.id: one.episode for one in replies if one.episode}
        last, taken = max([0, *known.values(), *alarms[persona, name].values()]), set[int]()
        for episode in episodes.conversation_episodes([reply.voice_score for reply in replies]):
            members = replies[episode.start : episode.end]
            suspects = [one for one in members if one.voice_score > episodes.SUSPECT]
            if numbers := {known[one.id] for one in suspects if one.id in known} - taken:
                number, suspects = min(numbers), [one for one in suspects if not one.episode]
            else:
                number = last = last + 1
                data = {"persona": persona, "conversation_id": name, "episode": number}
                data |= _describe(replies, episode)
                found.append(
                    events.NewEvent("conversation.drifted", f"{name}:{number}", data, persona, name)
                )
            taken.add(number)
            to_number[number] += [one.id for one in suspects]
    return found, to_number


def _latest(db: Session, persona: str) -> list[Any]:
    query = _judged().where(Reply.persona == persona).order_by(col(Reply.created_at).desc())
    found = db.exec(query.limit(episodes.PERSONA_WINDOW))
    return sorted(found, key=lambda reply: (_said_by(reply), reply.said_at, reply.id))


def _said_by(reply: Any) -> float:
    """No reply was said after it arrived, whatever its sender's clock says."""
    return float(min(reply.said_at, reply.created_at))


def _persona_events(
    db: Session, name: str, replies: list[Any], provisional: dict[str, float]
) -> list[events.NewEvent]:
    persona = db.get(Persona, name, with_for_update=True)
    if persona is None:
        return []
    drifts = episodes.persona_episodes([provisional.get(r.id, r.voice_score) for r in replies])
    # The window slides, so the same episode can seem to start later than it did the last time.
    new = [each for each in drifts if replies[each.start].created_at > persona.announced_until]
    if persona.drifting_since is not None and new == drifts:
        new = new[1:]
    if drifts:
        covered = max(reply.created_at for reply in replies[: drifts[-1].end])
        persona.announced_until = max(persona.announced_until, covered)
    silent = all(reply.created_at < time.time() - _SILENT_SECONDS for reply in replies)

    def ended_at(episode: episodes.Episode) -> float | None:
        if episode.end is None:
            return _said_by(replies[-1]) if silent else None
        return _said_by(replies[episode.end])

    announced = [each for each in drifts if each not in new]
    lasts = bool(drifts) and ended_at(drifts[-1]) is None
    if persona.drifting_since is not None or (lasts and not new):
        # One that no longer shows was purged, or settled away.
        _end_last_episode(db, name, ended_at(announced[-1]) if announced else time.time())
    if not lasts:
        persona.drifting_since = None
    elif new or persona.drifting_since is None:
        persona.drifting_since = _said_by(replies[drifts[-1].start])
    return [
        events.NewEvent(
            "persona.drifted",
            replies[each.start].id,
            {"persona": name} | _describe(replies, each),
            name,
            started_at=_said_by(replies[each.start]),
            ended_at=ended_at(each),
        )
        for each in new
    ]


def _end_last_episode(db: Session, name: str, ended_at: float | None) -> None:
    """With None it goes on, as when a silent persona speaks again, still off voice."""
    own = Event.persona == name, Event.type == "persona.drifted", col(Event.reply_id).is_(None)
    newest = col(Event.created_at).desc(), col(Event.started_at).desc()
    last = select(Event.id).where(*own).order_by(*newest).limit(1).scalar_subquery()
    changed = col(Event.ended_at).is_distinct_from(ended_at)
    db.exec(update(Event).where(col(Event.id) == last, changed).values(ended_at=ended_at))


def _describe(replies: list[Any], episode: episodes.Episode) -> dict[str, Any]:
    return {
        "first_reply_id": replies[episode.start].id,
        "alarm_reply_id": replies[episode.alarm].id,
        "scores": [reply.voice_score for reply in replies[episode.start : episode.alarm + 1]][-50:],
    }
