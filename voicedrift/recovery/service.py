"""Rewrite a drifted reply once, and ship the rewrite if it scores lower and means the same."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

from voicedrift import providers
from voicedrift.coordination import leases
from voicedrift.coordination.rate_limits import rate_limited
from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.models import Reply, ReplyRecord
from voicedrift.models.database import reading, writing
from voicedrift.personas import fingerprints, measurement
from voicedrift.personas.contracts import Snapshot, snapshot_of
from voicedrift.recovery import checks, comparison, passages, prompts
from voicedrift.replies import store
from voicedrift.replies.scoring import TOO_LATE
from voicedrift.schemas import Message, Submission, Verdict
from voicedrift.voice.prose import without_thoughts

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
    # What the user has seen of a streamed reply stays, and the LLM carries on from it.
    unseen = reply.text[reply.released :]
    seen = reply.text.removesuffix(unseen.lstrip()) if reply.released else ""
    history = [*reply.messages, *([Message(role="assistant", content=seen)] if seen else [])]
    draft = without_thoughts(unseen)
    if not draft:
        return _draft_ships(record, "Its user has seen all of it.")
    rewrite, problem = _rewrite(draft, history, prompt, snapshot, record.reasons or [])
    record = record.replace(rewrite=seen + rewrite)
    if problem:
        return _draft_ships(record, f"The rewrite {problem}.")
    [result] = measurement.measure([seen + rewrite], [snapshot])
    if isinstance(result, VoicedriftError):
        raise result
    if not result.judged and record.voice_score is not None:
        return _draft_ships(record, "The rewrite is too short to judge.")
    # With a lower score on the record, the rewrite ships.
    scored = record.replace(rewrite_score=result.score, rewrite_distance=result.distance)
    if result.score >= (record.score or 0):
        return _draft_ships(scored, "The rewrite drifts no less.")
    if time.time() >= (record.recover_by or 0):
        return record.replace(recovery=TOO_LATE)
    with rate_limited("llm", live=True) as rate_limit:
        if not comparison.same_meaning(draft, rewrite, rate_limit):
            return _draft_ships(record, "The LLM did not find the rewrite's meaning the same.")
    if result.alert:
        return scored.replace(recovery="The rewrite still drifts, but less, so it ships.")
    return scored.replace(outcome="recovered", recovery="The rewrite is in voice and ships.")


def _rewrite(
    draft: str, history: list[Message], prompt: str | None, snapshot: Snapshot, reasons: list[str]
) -> tuple[str, str | None]:
    """The new reply, and the reason to discard it if the checks find one."""
    fingerprint, rules = fingerprints.load(snapshot.fingerprint_id), snapshot.rules
    # A cosine distance does not tell which sentence is at fault.
    drifted = passages.Passages(draft)
    if snapshot.scoring == "voice":
        drifted = passages.drifted(draft, fingerprint, rules, snapshot.threshold)
    request = prompts.request(drifted, history, prompt, fingerprint, rules, reasons)
    with rate_limited("llm", live=True) as rate_limit:
        answer = providers.complete(request, rate_limit, max_tokens=400 + len(draft) // 2)
    examples = fingerprint.replies
    rewrite = drifted.replaced_by(prompts.read(draft, answer), examples)
    said = "\n".join(message.content for message in history if message.role == "user")
    instructions = f"{prompt or ''}\n{prompts.INSTRUCTIONS}"
    return rewrite, checks.reason_to_discard(draft, rewrite, examples, said, instructions, rules)
