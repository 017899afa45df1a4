"""One member of a build: get its reply, embed it, have it said out of voice, store it all."""

import hashlib
import json
import os
import random
import time
from contextlib import suppress

from numpy import float32
from numpy.typing import NDArray
from sqlmodel import col, func, select, update

from voicedrift import providers
from voicedrift.coordination import leases, rate_limits
from voicedrift.coordination.batching import Batcher
from voicedrift.errors import (
    BadSetting,
    DatabaseUnavailable,
    ProviderRejected,
    VoicedriftError,
    WorkFailed,
)
from voicedrift.models import Build, Member, PlainReply
from voicedrift.models.database import insert, reading, writing
from voicedrift.personas import scenarios
from voicedrift.settings import settings
from voicedrift.voice import voice_text

_TRIES = 3
# Longer than it takes the pauses after a refusal to outlast a rate limit's minute.
_STALL_SECONDS = 150
# Voyage's free tier allows 10,000 tokens a minute, and would never take a larger request.
_SMALL_REQUEST_TOKENS = 9_000
_MAX_TOKENS = 1200


def waiting(build_id: str) -> list[str] | None:
    """The members that still need a worker, or None if the build is over."""
    query = select(Member.id).where(
        Member.build_id == build_id,
        col(Member.due_at).is_not(None),
        Member.leased_until <= time.time(),
    )
    with reading() as db:
        building = db.scalar(select(Build.state).where(Build.id == build_id)) == "building"
        return list(db.exec(query.order_by(col(Member.id)))) if building else None


def make(member_id: str) -> None:
    """A member that fails is stored as failed, so that the others can still make a quorum."""
    with leases.lease(Member, member_id, col(Member.due_at).is_not(None)) as member:
        if member is None:
            return
        retries = _RetryPolicy(member)
        while True:
            try:
                _fill(member)
                member.error = None
                break
            except DatabaseUnavailable:
                raise
            except VoicedriftError as error:
                member.error = str(error)
                if not retries.allows_another_try(error):
                    break
        _store(member)


class _RetryPolicy:
    """When a member tries again: a slow provider is waited for while the build keeps moving."""

    def __init__(self, member: Member) -> None:
        self._build_id = member.build_id
        # Examples wait only for the embedder; the others for the LLM too.
        self._kinds = ["example"] if member.kind == "example" else ["scenario", "moment"]
        self._tries = self._good = 0
        self._moved = time.monotonic()

    def allows_another_try(self, error: VoicedriftError) -> bool:
        self._tries += 1
        if not error.temporary:
            return isinstance(error, providers.UnusableAnswer) and self._tries < _TRIES
        good = select(func.count()).where(
            Member.build_id == self._build_id,
            col(Member.kind).in_(self._kinds),
            col(Member.text).is_not(None),
            col(Member.error).is_(None),
        )
        with reading() as db:
            if (count := db.exec(good).one()) > self._good:
                self._good, self._moved = count, time.monotonic()
        stalled = time.monotonic() - self._moved > _STALL_SECONDS
        if isinstance(error, providers.RateLimited):
            return not stalled  # The rate limit does the waiting.
        if self._tries >= _TRIES and (stalled or not self._good):
            return False
        time.sleep(min(2 ** (self._tries - 1), 10) * random.uniform(0.5, 1.5))
        return True


def _fill(member: Member) -> None:
    if leases.keeps_crashing(member):
        raise WorkFailed(leases.CRASHED)
    with reading() as db:
        chosen = db.scalar(select(Build.embedder).where(Build.id == member.build_id))
        cached = db.get(PlainReply, _plain_key(member)) if member.kind == "plain" else None
    if chosen != providers.embedder_name():
        raise BadSetting(
            f"The build asks for {chosen}, but the worker has {providers.embedder_name()}; "
            "give every process the same VOICEDRIFT_EMBEDDER."
        )
    if member.kind == "moment" and member.group is None and not _invent(member):
        return
    if member.text is None:
        member.text = cached.text if cached else _generate(member.messages)
    if member.kind in ("scenario", "example") and member.vector is None:
        if rate_limits.recently_refused("embedder"):
            rate_limits.wait_for_pause("embedder")
        vector = _embed(voice_text(member.text))
        if isinstance(vector, VoicedriftError):
            raise vector
        member.vector = vector.astype("<f4").tobytes()
    if member.restate_as:
        # The reply is good without it, and a model may well refuse to be rude.
        with suppress(ProviderRejected):
            member.restated = _generate(scenarios.restate(member.text, member.restate_as))


def _invent(member: Member) -> bool:
    """Turn the request for a moment into that moment's messages, if the answer holds any."""
    if turns := scenarios.read_moment(_generate(member.messages)):
        with reading() as db:
            sources = db.scalar(select(Build.sources).where(Build.id == member.build_id)) or {}
        member.messages = scenarios.in_persona(sources.get("prompt", "").strip(), turns)
        member.group = turns[-1]["content"]
    return bool(turns)


def _generate(messages: scenarios.Messages) -> str:
    with rate_limits.rate_limited("llm", live=False) as rate_limit:
        text = providers.complete(messages, rate_limit, max_tokens=_MAX_TOKENS)
    if not voice_text(text).strip():
        raise providers.UnusableAnswer(
            "The LLM answered with no prose; check the persona's prompt."
        )
    return text


def _embed_all(texts: list[str]) -> list[NDArray[float32] | VoicedriftError]:
    vendor, batches = providers.embedder().vendor, [texts]
    if vendor and rate_limits.recently_refused("embedder"):
        batches = list(vendor.batches(texts, _SMALL_REQUEST_TOKENS))
    vectors: list[NDArray[float32] | VoicedriftError] = []
    try:
        for batch in batches:
            with rate_limits.rate_limited("embedder", live=False) as rate_limit:
                vectors += providers.embed(batch, rate_limit)
    except providers.RateLimited as error:
        vectors += [error] * (len(texts) - len(vectors))
    return vectors


_embed = Batcher(_embed_all)


def _plain_key(member: Member) -> str:
    asked = [os.environ.get("OPENAI_BASE_URL"), settings().llm_model, member.messages]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()


def _store(member: Member) -> None:
    result = (
        member.model_dump(include={"group", "text", "vector", "restated", "error"})
        | leases.FINISHED
    )
    unfinished = (col(Member.id) == member.id) & col(Member.due_at).is_not(None)
    with writing() as db:
        db.exec(update(Member).where(unfinished).values(result))
        if member.kind == "plain" and member.text:
            plain = insert(PlainReply).values(key=_plain_key(member), text=member.text)
            db.exec(plain.on_conflict_do_nothing())
