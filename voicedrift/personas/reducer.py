"""The end of a build: its members' replies become a fingerprint, or it fails and says why."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
from sqlmodel import col, delete, select, update

from voicedrift.coordination import leases
from voicedrift.errors import InvalidInput, UnknownPersona, WorkFailed
from voicedrift.models import Build, Member, Persona
from voicedrift.models.database import reading, writing
from voicedrift.personas import builds, contracts, fingerprints
from voicedrift.voice import MINIMUM_REPLIES, Fingerprint, Sample
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_score
from voicedrift.voice.rules import without_allowed
from voicedrift.webhooks import events

_QUORUM = 30
# The default threshold flags 5% of in-voice replies; among fifty, chance allows about this share.
_FLAGGED_BY_CHANCE = 0.12
#: A restatement that keeps this share of a reply's characters is an echo of it.
_ECHO = 0.8
_COMPARED_CHARS = 400


def reduce(build_id: str) -> None:
    """Does nothing while a member is unfinished."""
    unfinished = select(Member.id).where(
        Member.build_id == build_id, col(Member.due_at).is_not(None)
    )
    with leases.lease(Build, build_id, Build.state == "building", ~unfinished.exists()) as build:
        if build is None:
            return
        with reading() as db:
            query = select(Member).where(Member.build_id == build_id).order_by(col(Member.id))
            members = db.exec(query).all()
            persona = db.get(Persona, build.persona)
        if persona is None:
            return
        try:
            fingerprint = _fit(build, members, persona)
        except (WorkFailed, InvalidInput) as error:
            fingerprint, build.error = None, str(error)
        try:
            _finish(build, fingerprint, persona.revision)
        except UnknownPersona:
            return  # Removed meanwhile, and the build with it.


def _fit(build: Build, members: Sequence[Member], persona: Persona) -> Fingerprint:
    if leases.keeps_crashing(build):
        raise WorkFailed(leases.CRASHED)
    core = _quorum(build, [member for member in members if member.kind in ("scenario", "example")])
    moments = [member for member in members if member.kind == "moment" and member.text]
    rules = contracts.contract_of(persona).rules

    def sample(text: str | None, label: bool, group: str | None = None) -> Sample:
        return Sample(without_allowed(rules, str(text)), label, group)

    sources = [sample(member.text, True, member.group or member.id) for member in core + moments]
    sources += [sample(text, False) for text in build.sources.get("contrast", [])]
    # Only the core is embedded, as the specified method has it.
    vectors = np.array([np.frombuffer(member.vector or b"", "<f4") for member in core])
    fingerprint = Fingerprint.fit(sources, build.embedder, vectors.mean(axis=0))

    plain: list[str | None] = [
        member.text for member in members if member.kind == "plain" and member.text
    ]
    restated = [member.restated for member in core + moments if _is_contrast(member, fingerprint)]
    if plain and _all_in_voice(fingerprint, [*map(str, plain)]):
        # As with a model fine-tuned into the persona. They would unteach the voice.
        plain = restated = []
        build.notes.append(
            "The LLM sounds the same without the persona's prompt, "
            "so its other answers were not used as contrast."
        )
    lessons = _lessons(build, persona)
    if plain or restated or lessons:
        sources += [sample(text, False) for text in (*plain, *restated)]
        return fingerprint.refit(sources, lessons)
    return fingerprint


def _quorum(build: Build, members: Sequence[Member]) -> list[Member]:
    """Those that are usable, if there are enough."""
    good = [member for member in members if member.vector]
    needed = _QUORUM if any(member.kind == "scenario" for member in members) else MINIMUM_REPLIES
    if causes := Counter(member.error for member in members if not member.vector):
        [(cause, _)] = causes.most_common(1)
        if len(good) < needed:
            raise WorkFailed(f"Only {len(good)} of the {needed} replies needed are usable: {cause}")
        build.notes.append(f"{causes.total()} of {len(members)} replies were left out: {cause}")
    if len({len(member.vector or b"") for member in good}) > 1:
        raise WorkFailed("The embedder gave vectors of different dimensions; check its model.")
    return good


def _all_in_voice(fingerprint: Fingerprint, texts: list[str]) -> bool:
    """By the identity alone, which makes no allowance for what is unfamiliar."""
    flagged = to_score(fingerprint.read(texts).identity) > DEFAULT_THRESHOLD
    return bool(flagged.mean() <= _FLAGGED_BY_CHANCE)


def _is_contrast(member: Member, fingerprint: Fingerprint) -> bool:
    """Not if the LLM handed the reply back, or said it in a register that is the voice's own."""
    if not member.restated or member.restate_as in fingerprint.voice.health.registers:
        return False
    texts = str(member.text)[:_COMPARED_CHARS], member.restated[:_COMPARED_CHARS]
    return SequenceMatcher(None, *texts, autojunk=False).ratio() < _ECHO


def _lessons(build: Build, persona: Persona) -> Sequence[Sample]:
    if build.forget or persona.fingerprint_id is None:
        return ()
    if lessons := fingerprints.load(persona.fingerprint_id).lessons:
        build.notes.append(
            f"It keeps the {len(lessons):,} replies that `calibrate` learnt. "
            "If the voice is meant to change, rebuild with --forget."
        )
    return lessons


def _finish(build: Build, fingerprint: Fingerprint | None, revision: int) -> None:
    with writing() as db:
        persona = fingerprints.lock_persona(db, build.persona)
        if db.scalar(select(Build.state).where(Build.id == build.id)) != "building":
            return
        if persona.revision != revision:
            return  # It may hold what a purge has just removed. The sweep sends it again.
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
                settles=True,
                activate=builds.latest(db, build.persona, *newer) is None,
            )
        result = build.model_dump(include={"state", "version", "error", "notes"})
        db.exec(update(Build).where(col(Build.id) == build.id).values(result | leases.FINISHED))
        db.exec(delete(Member).where(col(Member.build_id) == build.id))
        data = {"id": build.id, "persona": build.persona, **result}
        events.announce(
            db.connection(),
            [events.NewEvent(f"build.{build.state}", build.id, data, build.persona)],
        )
