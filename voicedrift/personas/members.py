"""One member of a build: get its reply, embed it, have it said out of voice, store it all."""

import hashlib
import json
import os
import time
from contextlib import suppress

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
from voicedrift.personas import calls, scenarios
from voicedrift.settings import settings
from voicedrift.voice import voice_text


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


def make(member_id: str) -> str | None:
    """Why it failed, if it did. That is stored too, so that the others can still make a quorum."""
    with leases.lease(Member, member_id, col(Member.due_at).is_not(None)) as member:
        if member is None:
            return None
        try:
            calls.retrying(lambda: _fill(member), lambda: _good_like(member))
        except DatabaseUnavailable:
            raise
        except VoicedriftError as error:
            member.error = str(error)
        _store(member)
        return member.error


def _good_like(member: Member) -> int:
    # Examples wait only for the embedder; the others for the LLM too.
    kinds = ["example"] if member.kind == "example" else ["scenario", "moment"]
    good = select(func.count()).where(
        Member.build_id == member.build_id,
        col(Member.kind).in_(kinds),
        col(Member.text).is_not(None),
        col(Member.error).is_(None),
    )
    with reading() as db:
        return db.exec(good).one()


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
        member.text = cached.text if cached else calls.generate(member.messages)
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
            member.restated = calls.generate(scenarios.restate(member.text, member.restate_as))


def _invent(member: Member) -> bool:
    """Turn the request for a moment into that moment's messages, if the answer holds any."""
    if turns := scenarios.read_moment(calls.generate(member.messages)):
        with reading() as db:
            sources = db.scalar(select(Build.sources).where(Build.id == member.build_id)) or {}
        member.messages = scenarios.in_persona(sources.get("prompt", "").strip(), turns)
        member.group = turns[-1]["content"]
    return bool(turns)


_embed = Batcher(calls.embed)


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
