"""A batch of live replies becomes verdicts: one read, one embedding call, one commit."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from voicedrift.errors import (
    DatabaseUnavailable,
    IdConflict,
    UnknownPersona,
    VoicedriftError,
    from_code,
)
from voicedrift.models import ReplyRecord
from voicedrift.models.database import database
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot, snapshots_of
from voicedrift.personas.measurement import Measure
from voicedrift.replies import previews, reason_kinds, slow_drift, store
from voicedrift.schemas import Submission, Verdict
from voicedrift.settings import settings
from voicedrift.voice.crisis import gives_crisis_help

#: How long a reply is retried while a provider is down.
RETRY_SECONDS = 3600
#: How long a recovery may take when nobody waits for it.
RECOVERY_SECONDS = 300
CRISIS_HELP = "it gives crisis or emergency help, so it ships unchanged"
TOO_LATE = "The draft ships: the LLM did not answer in time."


class Request(NamedTuple):
    reply: Submission
    #: The caller's remaining time, if a recovery must fit into it. With none left, one that has
    #: begun is given up.
    seconds: float | None = None

    @property
    def is_out_of_time(self) -> bool:
        return self.seconds is not None and self.seconds <= 0


class Scored(NamedTuple):
    #: None while the reply's recovery runs.
    answer: Verdict | VoicedriftError | None = None
    #: Whether this request began that recovery, and so must publish it.
    to_recover: bool = False
    #: Whether a webhook is due. A batch says so once, with its first alert.
    to_deliver: bool = False


def score(requests: Sequence[Request]) -> list[Scored]:
    """Raises only if the database is down; then nothing is stored."""
    replies, began = [request.reply for request in requests], time.time()
    # Bare connections: two ORM sessions would add a twentieth to a lone reply's time.
    with database().connect(write=False) as db:
        snapshots = snapshots_of(db, {reply.persona for reply in replies})
        unknown = {name: one for name, one in snapshots.items() if isinstance(one, UnknownPersona)}
        # Scoring a rare repeat for nothing is cheaper than looking first, unless it is paid for.
        looks = unknown or settings().embedder != "local"
        known = store.read(db, {reply.id for reply in replies}) if looks else {}
    # A caller who waits hears of a mistyped name, so a stored failure would only take up the id.
    refused = {
        place: unknown[reply.persona]
        for place, (reply, seconds) in enumerate(requests)
        if reply.persona in unknown and seconds is not None
        if not (reply.id in known and store.is_repeat(reply, known[reply.id]))
    }
    places: dict[str, int] = {}
    for place, reply in enumerate(replies):
        if place not in refused and _needs_verdict(reply, known.get(reply.id)):
            places.setdefault(reply.id, place)
    results = _measure([replies[place] for place in places.values()], snapshots)
    batch = [
        _record(requests[place], snapshots[replies[place].persona], result, known.get(key), began)
        for (key, place), result in zip(places.items(), results, strict=True)
    ]
    late = [request.reply for request in requests if request.is_out_of_time]
    mine, due = [], False
    if batch or late:
        with database().connect(write=True) as db:
            mine = store.write(db, batch)
            mine += _give_up_recoveries(db, late)
            due = store.conclude(db, [record for record in mine if record.state == "done"])
            # A repeat, or another worker was quicker.
            if others := places.keys() - {record.id for record in mine}:
                known |= store.read(db, others)
    known |= {record.id: record for record in mine}
    recovering = {places[one.id] for one in mine if known[one.id].state == "recovering"}
    alerts = {record.id for record in mine if record.alerted_at and due}
    first_alert = next((place for place, reply in enumerate(replies) if reply.id in alerts), None)
    return [
        Scored(
            refused.get(place) or _answer(reply, known.get(reply.id)),
            place in recovering,
            place == first_alert,
        )
        for place, reply in enumerate(replies)
    ]


def _needs_verdict(reply: Submission, record: ReplyRecord | None) -> bool:
    return not record or (record.state in ("pending", "failed") and store.is_repeat(reply, record))


def _measure(
    replies: list[Submission], snapshots: dict[str, Snapshot | VoicedriftError]
) -> list[Measure | VoicedriftError]:
    results: dict[str, Measure | VoicedriftError] = {}
    usable: list[tuple[Submission, Snapshot]] = []
    for reply in replies:
        snapshot = snapshots[reply.persona]
        if isinstance(snapshot, VoicedriftError):
            results[reply.id] = snapshot
        elif mismatch := measurement.other_embedder(snapshot):
            results[reply.id] = mismatch
        else:
            usable.append((reply, snapshot))
    texts = [previews.judged_part(reply, snapshot.rules) for reply, snapshot in usable]
    try:
        measured = measurement.measure(texts, [each for _, each in usable])
    except DatabaseUnavailable:
        raise
    except VoicedriftError as error:
        measured = [error] * len(usable)
    results.update(zip((reply.id for reply, _ in usable), measured, strict=True))
    return [results[reply.id] for reply in replies]


def _record(
    request: Request,
    snapshot: Snapshot | VoicedriftError,
    result: Measure | VoicedriftError,
    earlier: ReplyRecord | None,
    began: float,
) -> ReplyRecord:
    reply, now = request.reply, time.time()
    if isinstance(result, VoicedriftError):
        accepted = earlier.created_at if earlier and earlier.state == "pending" else now
        return failure(reply, result, waited=now - accepted)
    assert isinstance(snapshot, Snapshot)
    verdict: dict[str, Any] = {
        "created_at": now,
        "fingerprint_version": snapshot.version,
        "threshold": snapshot.threshold,
        "score": result.score,
        "distance": result.distance,
        "voice_score": result.voice_score,
        "readings": result.readings,
        "reasons": result.reasons or None,
        "draft": reply.text,
        "watch_at": slow_drift.when_to_watch(result.voice_score),
    }
    if not result.alert:
        return store.new_record(reply, **verdict, state="done", outcome="shipped")
    action, verdict["reason_kinds"] = snapshot.action, reason_kinds.bits(result.reasons)
    if action != "warn" and gives_crisis_help(reply.text):
        action, verdict["reasons"] = "warn", [*result.reasons, CRISIS_HELP]
    if action == "auto_recover":
        seconds = RECOVERY_SECONDS if request.seconds is None else request.seconds
        return store.open_record(reply, **verdict, state="recovering", recover_by=began + seconds)
    outcome = "blocked" if action == "block" else "warned"
    return store.new_record(reply, **verdict, state="done", outcome=outcome, alerted_at=now)


def _give_up_recoveries(db: Connection, replies: list[Submission]) -> list[ReplyRecord]:
    """Whatever has become of their messages, their drafts ship now."""
    records = store.read(db, {reply.id for reply in replies}) if replies else {}
    own = {r.id for r in replies if r.id in records and store.is_repeat(r, records[r.id])}
    ended = [
        store.end_recovery(db, records[key].replace(recovery=TOO_LATE))
        for key in sorted(own)
        if records[key].state == "recovering"
    ]
    return [record for record in ended if record]


def failure(reply: Submission, error: VoicedriftError, waited: float = 0) -> ReplyRecord:
    """The reply is kept either way: for the sweep to retry, or for a person to see."""
    record = store.open_record(reply, error_code=error.code, error=str(error))
    if error.temporary and waited < RETRY_SECONDS:
        return record.replace(due_at=time.time() + min(2 + waited / 2, 30))
    return record.replace(state="failed", due_at=None)


def _answer(reply: Submission, record: ReplyRecord | None) -> Verdict | VoicedriftError | None:
    if record is None:
        return None  # Purged just now; asking again scores it anew.
    if not store.is_repeat(reply, record):
        return IdConflict.of(reply.id)
    if record.state == "done":
        verdict = record.verdict(reply.text)
        verdict.metadata = reply.metadata  # The stored may be another caller's.
        return verdict
    return from_code(str(record.error_code), record.error) if record.error else None
