"""Regenerate a drifted reply once, and ship whichever text scores lower."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

from voicedrift import providers
from voicedrift.coordination import leases
from voicedrift.coordination.rate_limits import rate_limited
from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.models import Reply, ReplyRecord
from voicedrift.models.database import reading, writing
from voicedrift.personas import fingerprints, measurement
from voicedrift.personas.contracts import snapshot_of
from voicedrift.recovery import prompts
from voicedrift.replies import store
from voicedrift.replies.scoring import TOO_LATE
from voicedrift.schemas import Submission, Verdict

# The LLM is called from these threads, so that a hanging one cannot hold a verdict back.
_callers = ThreadPoolExecutor(64, "voicedrift-llm")


def recover(reply_id: str) -> Verdict | None:
    """None if another worker has it, or it has its verdict."""
    with leases.lease(Reply, reply_id, Reply.state == "recovering") as row:
        if row is None:
            return None
        record = ReplyRecord(**row.model_dump())
        crashing = leases.keeps_crashing(record)
        record = _draft_ships(record, leases.CRASHED) if crashing else _in_time(record)
        with writing() as db:
            if done := store.end_recovery(db.connection(), record):
                store.conclude(db.connection(), [done])
        return done.verdict() if done else None


def _draft_ships(record: ReplyRecord, cause: str) -> ReplyRecord:
    return record.replace(recovery=f"The draft ships: {cause[0].lower()}{cause[1:]}")


def _in_time(record: ReplyRecord) -> ReplyRecord:
    left = (record.recover_by or 0) - time.time()
    if left > 0:
        attempt = _callers.submit(_attempt, record)
        wait([attempt], left)
        if not attempt.cancel() and attempt.done():
            try:
                return attempt.result()
            except DatabaseUnavailable:
                raise
            except VoicedriftError as error:
                return _draft_ships(record, str(error))
    return record.replace(recovery=TOO_LATE)


def _attempt(record: ReplyRecord) -> ReplyRecord:
    reply = Submission.model_validate_json(str(record.submission))
    with reading() as db:
        # The two scores compare only if they come from one fingerprint.
        version = record.fingerprint_version or 0
        fingerprint_id, embedder = fingerprints.find_version(db, reply.persona, version)
        snapshot = snapshot_of(db, reply.persona).replace(
            fingerprint_id=fingerprint_id, embedder=embedder, threshold=record.threshold
        )
        prompt = fingerprints.prompt_of(db, fingerprint_id)
    if mismatch := measurement.other_embedder(snapshot):
        raise mismatch
    fingerprint = fingerprints.load(fingerprint_id)
    with rate_limited("llm", live=True) as rate_limit:
        request = prompts.request(reply, prompt, fingerprint, snapshot.rules, record.reasons or [])
        answer = providers.complete(request, rate_limit, max_tokens=400 + len(reply.text) // 2)
    rewrite = prompts.read(reply, answer)
    record = record.replace(rewrite=rewrite)
    if problem := prompts.flaw(reply, rewrite, prompt, fingerprint.replies, snapshot.rules):
        return _draft_ships(record, f"The rewrite {problem}.")
    [result] = measurement.measure([rewrite], [snapshot])
    if isinstance(result, VoicedriftError):
        raise result
    if not result.judged and record.voice_score is not None:
        return _draft_ships(record, "The rewrite is too short to judge.")
    record = record.replace(rewrite_score=result.score, rewrite_distance=result.distance)
    if not result.alert:
        return record.replace(outcome="recovered", recovery="The rewrite is in voice and ships.")
    if result.score < (record.score or 0):
        return record.replace(recovery="The rewrite still drifts, but less, so it ships.")
    return _draft_ships(record, "The rewrite drifts no less.")
