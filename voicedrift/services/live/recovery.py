"""Regenerate a drifted reply once, and ship whichever text scores lower."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

from sqlmodel import col, update

from voicedrift import providers
from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.models import Reply
from voicedrift.models.database import reading, writing
from voicedrift.schemas import Submission
from voicedrift.services import leases, measuring
from voicedrift.services.live import recording, rewriting, rows
from voicedrift.services.live.rows import Row
from voicedrift.services.live.scoring import Scored
from voicedrift.services.pacing import paced
from voicedrift.services.personas import fingerprints
from voicedrift.services.personas.contracts import terms_of

# The LLM is called from these threads, so that a hanging one cannot hold a verdict back.
_callers = ThreadPoolExecutor(64, "voicedrift-llm")


def recover(reply_id: str) -> Scored:
    with leases.lease(Reply, reply_id, Reply.state == "recovering") as held:
        if held is None:
            return Scored()
        row = held.model_dump()
        result = _in_time(row) if not leases.keeps_crashing(held) else _no(leases.CRASHED)
        row |= {"outcome": "warned"} | result | leases.FINISHED
        row |= {"state": "done", "submission": None, "alerted_at": row["created_at"]}
        undecided = (col(Reply.id) == reply_id) & (col(Reply.state) == "recovering")
        # The slow-drift watch may have dealt with the row meanwhile.
        values = {name: value for name, value in rows.as_stored(row).items() if name != "watch_at"}
        with writing() as db:
            if not db.exec(update(Reply).where(undecided).values(values)).rowcount:
                return Scored()
            return Scored(
                rows.verdict_of(row), endpoints=recording.conclude(db.connection(), [row])
            )


def _no(cause: str) -> Row:
    return {"recovery": f"The draft ships: {cause[0].lower()}{cause[1:]}"}


def _in_time(row: Row) -> Row:
    left = row["recover_by"] - time.time()
    if left > 0:
        attempt = _callers.submit(_attempt, row)
        wait([attempt], left)
        if not attempt.cancel() and attempt.done():
            try:
                return attempt.result()
            except DatabaseUnavailable:
                raise
            except VoicedriftError as error:
                return _no(str(error))
    return _no("The LLM did not answer in time.")


def _attempt(row: Row) -> Row:
    reply = Submission.model_validate_json(row["submission"])
    with reading() as db:
        # The two scores compare only if they come from one fingerprint.
        version = row["fingerprint_version"]
        fingerprint_id, embedder = fingerprints.find_version(db, reply.persona, version)
        terms = terms_of(db, reply.persona).replace(
            fingerprint_id=fingerprint_id, embedder=embedder, threshold=row["threshold"]
        )
        prompt = fingerprints.prompt_of(db, fingerprint_id)
    if mismatch := measuring.other_embedder(terms):
        raise mismatch
    fingerprint = fingerprints.load(fingerprint_id)
    with paced("llm", live=True) as pace:
        request = rewriting.request(reply, prompt, fingerprint, terms.rules, row["reasons"] or [])
        answer = providers.complete(request, pace, max_tokens=400 + len(reply.text) // 2)
    rewrite = rewriting.read(reply, answer)
    if flaw := rewriting.flaw(reply, rewrite, prompt, fingerprint.replies, terms.rules):
        return _no(f"The rewrite {flaw}.") | {"rewrite": rewrite}
    [result] = measuring.measure([rewrite], [terms])
    if isinstance(result, VoicedriftError):
        raise result
    if not result.judged and row["voice_score"] is not None:
        return _no("The rewrite is too short to judge.") | {"rewrite": rewrite}
    scored = {
        "rewrite": rewrite,
        "rewrite_score": result.score,
        "rewrite_distance": result.distance,
    }
    if not result.alert:
        return scored | {"outcome": "recovered", "recovery": "The rewrite is in voice and ships."}
    if result.score < row["score"]:
        return scored | {"recovery": "The rewrite still drifts, but less, so it ships."}
    return scored | _no("The rewrite drifts no less.")
