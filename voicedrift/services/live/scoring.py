"""A batch of live replies becomes verdicts: one read, one embedding call, one commit."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from voicedrift.errors import DatabaseUnavailable, VoicedriftError, from_code
from voicedrift.models.database import database
from voicedrift.schemas import Submission, Verdict
from voicedrift.services import measuring
from voicedrift.services.live import recording, rows, slow_drift
from voicedrift.services.live.rows import Row
from voicedrift.services.measuring import Measure
from voicedrift.services.personas import settling
from voicedrift.services.personas.contracts import Terms, terms_for
from voicedrift.settings import settings
from voicedrift.voice.crisis import gives_crisis_help

#: How long a reply is retried while a provider is down.
RETRY_SECONDS = 3600
#: How long a recovery may take when nobody waits for it.
RECOVERY_SECONDS = 300
CRISIS_HELP = "it gives crisis or emergency help, so it ships unchanged"


class Request(NamedTuple):
    reply: Submission
    #: The caller's remaining time, if a recovery must fit into it.
    seconds: float | None = None


class Scored(NamedTuple):
    #: None while the reply's recovery runs.
    answer: Verdict | VoicedriftError | None = None
    #: Whether this request began that recovery, and so must publish it.
    to_recover: bool = False
    #: Endpoints to wake. A batch lists them once, with its first request.
    endpoints: Sequence[str] = ()


def score(requests: Sequence[Request]) -> list[Scored]:
    """Raises only if the database is down; then nothing is stored."""
    replies, began = [request.reply for request in requests], time.time()
    # Bare connections: two ORM sessions would add a twentieth to a lone reply's time.
    with database().connect(write=False) as db:
        # Scoring a rare repeat for nothing is cheaper than looking first, unless it is paid for.
        is_paid = settings().embedder != "local"
        known = recording.stored(db, {reply.id for reply in replies}) if is_paid else {}
        terms = terms_for(db, {reply.persona for reply in replies})
    places: dict[str, int] = {}
    for place, reply in enumerate(replies):
        if _needs_verdict(reply, known.get(reply.id)):
            places.setdefault(reply.id, place)
    results = _measure([replies[place] for place in places.values()], terms)
    batch = [
        _row(requests[place], terms[replies[place].persona], result, known.get(reply_id), began)
        for (reply_id, place), result in zip(places.items(), results, strict=True)
    ]
    mine, endpoints = [], []
    if batch:
        with database().connect(write=True) as db:
            mine = recording.write(db, batch)
            endpoints = recording.conclude(db, [row for row in mine if row["state"] == "done"])
            if len(mine) < len(batch):  # A repeat, or another worker was quicker.
                known |= recording.stored(db, places.keys() - {row["id"] for row in mine})
    known |= {row["id"]: row for row in mine}
    recovering = {places[row["id"]] for row in mine if row["state"] == "recovering"}
    return [
        Scored(_answer(reply, known.get(reply.id)), place in recovering, () if place else endpoints)
        for place, reply in enumerate(replies)
    ]


def _needs_verdict(reply: Submission, row: Row | None) -> bool:
    return not row or (
        row["state"] in ("pending", "failed") and row["digest"] == rows.digest(reply)
    )


def _measure(
    replies: list[Submission], terms: dict[str, Terms | VoicedriftError]
) -> list[Measure | VoicedriftError]:
    results: dict[str, Measure | VoicedriftError] = {}
    usable: list[tuple[Submission, Terms]] = []
    for reply in replies:
        term = terms[reply.persona]
        if isinstance(term, VoicedriftError):
            results[reply.id] = term
        elif mismatch := measuring.other_embedder(term):
            results[reply.id] = mismatch
        else:
            usable.append((reply, term))
    try:
        measured = measuring.measure([r.text for r, _ in usable], [term for _, term in usable])
    except DatabaseUnavailable:
        raise
    except VoicedriftError as error:
        measured = [error] * len(usable)
    results.update(zip((reply.id for reply, _ in usable), measured, strict=True))
    return [results[reply.id] for reply in replies]


def _row(
    request: Request,
    terms: Terms | VoicedriftError,
    result: Measure | VoicedriftError,
    earlier: Row | None,
    began: float,
) -> Row:
    reply, now = request.reply, time.time()
    if isinstance(result, VoicedriftError):
        accepted = earlier["created_at"] if earlier and earlier["state"] == "pending" else now
        return failure(reply, result, waited=now - accepted)
    assert isinstance(terms, Terms)
    verdict: Row = {
        "created_at": now,
        "fingerprint_version": terms.version,
        "threshold": terms.threshold,
        "score": result.score,
        "distance": result.distance,
        "voice_score": result.voice_score,
        "reasons": result.reasons or None,
        "draft": reply.text,
        "watch_at": slow_drift.when_to_watch(result.voice_score),
    }
    if terms.settles and result.voice_score is not None:
        verdict["readings"] = settling.readings(terms, reply.text)
    if not result.alert:
        return rows.new_row(reply, **verdict, state="done", outcome="shipped")
    action = terms.action
    if action != "warn" and gives_crisis_help(reply.text):
        action, verdict["reasons"] = "warn", [*result.reasons, CRISIS_HELP]
    if action == "auto_recover":
        seconds = RECOVERY_SECONDS if request.seconds is None else request.seconds
        return rows.open_row(reply, **verdict, state="recovering", recover_by=began + seconds)
    outcome = "blocked" if action == "block" else "warned"
    return rows.new_row(reply, **verdict, state="done", outcome=outcome, alerted_at=now)


def failure(reply: Submission, error: VoicedriftError, waited: float = 0) -> Row:
    """The reply is kept either way: for the sweep to retry, or for a person to see."""
    row = rows.open_row(reply, error_code=error.code, error=str(error))
    if error.temporary and waited < RETRY_SECONDS:
        return row | {"due_at": time.time() + min(2 + waited / 2, 30)}
    return row | {"state": "failed", "due_at": None}


def _answer(reply: Submission, row: Row | None) -> Verdict | VoicedriftError | None:
    if row is None:
        return None  # Purged just now; asking again scores it anew.
    if row["digest"] != rows.digest(reply):
        return rows.conflict(reply.id)
    if row["state"] == "done":
        return rows.verdict_of(row, reply.text)
    return from_code(row["error_code"], row["error"]) if row["error"] else None
