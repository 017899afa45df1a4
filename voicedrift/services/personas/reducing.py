"""The end of a build: its members' replies become a fingerprint, or it fails and says why."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sqlmodel import col, delete, select, update

from voicedrift.errors import InvalidInput, UnknownPersona, WorkFailed
from voicedrift.models import Build, Member
from voicedrift.models.database import reading, writing
from voicedrift.services import leases
from voicedrift.services.personas import builds, fingerprints
from voicedrift.services.webhooks import events
from voicedrift.voice import MINIMUM_REPLIES, Fingerprint
from voicedrift.voice.calibration import DEFAULT_THRESHOLD

_QUORUM = 30
# The default threshold flags 5% of in-voice replies; among fifty, chance allows about this share.
_FLAGGED_BY_CHANCE = 0.12


def reduce(build_id: str) -> list[str]:
    """Does nothing while a member is unfinished. Returns the endpoints that have news."""
    unfinished = select(Member.id).where(
        Member.build_id == build_id, col(Member.due_at).is_not(None)
    )
    with leases.lease(Build, build_id, Build.state == "building", ~unfinished.exists()) as build:
        if build is None:
            return []
        with reading() as db:
            query = select(Member).where(Member.build_id == build_id).order_by(col(Member.id))
            members = db.exec(query).all()
        try:
            fingerprint = _fit(build, members)
        except (WorkFailed, InvalidInput) as error:
            fingerprint, build.error = None, str(error)
        try:
            return _finish(build, fingerprint)
        except UnknownPersona:
            return []  # Removed meanwhile, and the build with it.


def _fit(build: Build, members: Sequence[Member]) -> Fingerprint:
    if leases.keeps_crashing(build):
        raise WorkFailed(leases.CRASHED)
    own = [member for member in members if member.kind != "plain"]
    good = [member for member in own if member.vector]
    needed = _QUORUM if any(member.kind == "scenario" for member in own) else MINIMUM_REPLIES
    if len(good) < len(own):
        [(cause, _)] = Counter(member.error for member in own if member.error).most_common(1)
        if len(good) < needed:
            raise WorkFailed(f"Only {len(good)} of the {needed} replies needed are usable: {cause}")
        build.notes.append(f"{len(own) - len(good)} of {len(own)} replies were left out: {cause}")
    if len({len(member.vector or b"") for member in good}) > 1:
        raise WorkFailed("The embedder gave vectors of different dimensions; check its model.")

    def fit(contrast: list[str]) -> Fingerprint:
        return Fingerprint.from_replies(
            [str(member.text) for member in good],
            contrast,
            [member.group or member.id for member in good],
            vectors=np.array([np.frombuffer(member.vector or b"", "<f4") for member in good]),
            embedder=build.embedder,
        )

    contrast = build.sources.get("contrast", [])
    fingerprint = fit(contrast)
    plain = [member.text for member in members if member.kind == "plain" and member.text]
    if plain and _all_in_voice(fingerprint, plain):
        build.notes.append(
            "The LLM sounds the same without the persona's prompt, "
            "so its plain answers were not used as contrast."
        )
    elif plain:
        fingerprint = fit(contrast + plain)
    return fingerprint


def _all_in_voice(fingerprint: Fingerprint, texts: list[str]) -> bool:
    """True for a model fine-tuned into the persona, whose plain answers would unteach the voice."""
    flagged = int((fingerprint.voice_scores(texts) > DEFAULT_THRESHOLD).sum())
    return flagged <= _FLAGGED_BY_CHANCE * len(texts)


def _finish(build: Build, fingerprint: Fingerprint | None) -> list[str]:
    with writing() as db:
        persona = fingerprints.lock_persona(db, build.persona)
        if db.scalar(select(Build.state).where(Build.id == build.id)) != "building":
            return []
        build.state = "finished" if fingerprint else "failed"
        if fingerprint:
            newer = Build.state == "finished", Build.created_at > build.created_at
            build.notes += fingerprint.health().warnings
            build.version = fingerprints.add_version(
                db,
                persona,
                fingerprint,
                origin="build",
                prompt=build.sources.get("prompt"),
                activate=builds.latest(db, build.persona, *newer) is None,
            )
        result = build.model_dump(include={"state", "version", "error", "notes"})
        db.exec(update(Build).where(col(Build.id) == build.id).values(result | leases.FINISHED))
        db.exec(delete(Member).where(col(Member.build_id) == build.id))
        data = {"id": build.id, "persona": build.persona, **result}
        return events.announce(
            db.connection(), [events.News(f"build.{build.state}", build.id, data, build.persona)]
        )
