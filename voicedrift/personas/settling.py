"""A new fingerprint settles on its first live replies, once."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select, update

from voicedrift.models import Persona, Reply, StoredFingerprint, Tally
from voicedrift.models.base import table_of
from voicedrift.models.database import reading, writing
from voicedrift.personas import contracts, fingerprints
from voicedrift.voice import Fingerprint, settling
from voicedrift.voice.calibration import DEFAULT_THRESHOLD
from voicedrift.voice.episodes import PERSONA_WINDOW
from voicedrift.voice.rules import without_allowed
from voicedrift.voice.settling import FEWEST_DIFFERENT, REPLIES, Traffic

_reply = table_of(Reply)
_RESCORE = update(_reply).where(_reply.c.id == bindparam("key"))
_WAITING = (
    select(
        StoredFingerprint.id, Persona.name, StoredFingerprint.version, StoredFingerprint.created_at
    )
    .join(Persona, col(Persona.fingerprint_id) == StoredFingerprint.id)
    .where(StoredFingerprint.settles, Persona.scoring == "voice")
)


def settle_all() -> None:
    """Those that have had their replies. The tallies rule out the rest without reading any."""
    since = (
        Tally.persona == Persona.name,
        (Tally.hour + 1) * 3600.0 > StoredFingerprint.created_at,
    )
    judged = select(func.sum(Tally.judged)).where(*since).scalar_subquery()
    with reading() as db:
        waiting = db.exec(_WAITING.where(judged >= REPLIES)).all()
    for fingerprint in waiting:
        with reading() as db:
            replies = _first_replies(db, fingerprint)
        # A bot that says one thing sixty times has shown nothing yet.
        varied = len({reply.digest for reply in replies}) >= FEWEST_DIFFERENT
        if len(replies) >= (REPLIES if varied else PERSONA_WINDOW):
            _settle(fingerprint[1], fingerprint[0], replies)


def provisional_scores(name: str) -> dict[str, float]:
    """By reply id, what its first replies would score if the persona settled now."""
    with reading() as db:
        waiting = db.exec(_WAITING.where(Persona.name == name)).first()
        replies = _first_replies(db, waiting) if waiting else []
    if waiting is None or not replies:
        return {}
    return _scores(_settled(name, fingerprints.load(waiting[0]), replies), replies)


def _first_replies(db: Session, fingerprint: Any) -> Sequence[Any]:
    query = select(Reply.id, Reply.digest, Reply.readings, Reply.voice_score).where(
        Reply.persona == fingerprint.name,
        Reply.created_at >= fingerprint.created_at,
        Reply.fingerprint_version == fingerprint.version,
        col(Reply.readings).is_not(None),
    )
    return db.exec(query.order_by(col(Reply.created_at)).limit(PERSONA_WINDOW)).all()


def _settled(name: str, fingerprint: Fingerprint, replies: Sequence[Any]) -> Fingerprint:
    different = list({reply.digest: reply for reply in replies}.values())[:REPLIES]
    if len(different) < FEWEST_DIFFERENT:
        return fingerprint
    traffic = Traffic.from_rows([reply.readings for reply in different])
    return settling.settled(fingerprint, traffic, _texts(name, different))


def _texts(name: str, replies: Sequence[Any]) -> list[str]:
    """As they were scored. Empty unless all are stored, since those in recovery always are."""
    query = select(Reply.draft).where(col(Reply.id).in_([reply.id for reply in replies]))
    with reading() as db:
        persona, drafts = db.get(Persona, name), db.exec(query).all()
        if persona is None or not all(drafts):
            return []
        rules = contracts.contract_of(persona).rules
    return [without_allowed(rules, str(draft)) for draft in drafts]


def _scores(fingerprint: Fingerprint, replies: Sequence[Any]) -> dict[str, float]:
    traffic = Traffic.from_rows([reply.readings for reply in replies])
    scores = settling.scores(fingerprint.voice.scorer, traffic).tolist()
    return dict(zip((reply.id for reply in replies), scores, strict=True))


def _settle(name: str, fingerprint_id: str, replies: Sequence[Any]) -> None:
    with reading() as db:
        revision = db.scalar(select(Persona.revision).where(Persona.name == name))
    built = fingerprints.load(fingerprint_id, revision)
    settled = _settled(name, built, replies)
    scores = _scores(settled, replies)
    note = _explain(built, settled, replies, list(scores.values()))
    this = (col(StoredFingerprint.id) == fingerprint_id) & col(StoredFingerprint.settles)
    with writing() as db:
        persona = db.get(Persona, name, with_for_update=True)
        if persona is None or (persona.fingerprint_id, persona.revision) != (
            fingerprint_id,
            revision,
        ):
            return
        if not db.exec(update(StoredFingerprint).where(this).values(settles=False)).rowcount:
            return
        fingerprints.add_successor(db, persona, settled, "settling", note, settles=False)
        # The verdicts stay. Slow drift looks at these replies again, as the new version sees them.
        db.connection().execute(
            _RESCORE.values(readings=None, watch_at=time.time()),
            [{"key": key, "voice_score": scores[key]} for key in sorted(scores)],
        )


def _explain(
    built: Fingerprint, settled: Fingerprint, replies: Sequence[Any], after: Sequence[float]
) -> str:
    before = [reply.voice_score for reply in replies]
    was, now = (
        f"{sum(score > DEFAULT_THRESHOLD for score in scores) / len(scores):.0%}"
        for scores in (before, after)
    )
    rates = f"At {DEFAULT_THRESHOLD:.2f}, {was} of them alerted and {now} would now"
    if settled is built:
        return (
            f"Its first {len(before):,} live replies keep repeating a few phrases and may be "
            f"another voice's, so nothing was loosened. {was} of them alerted. If they were in "
            "voice, run `voicedrift calibrate`."
        )
    if settled.voice.scorer.shift.strict:
        return (
            f"Its first {len(before):,} live replies were in another voice, so unfamiliar wording "
            f"gets no allowance. {rates}. Once the bot is mended, rebuild the persona; if they "
            "were in voice, label some and calibrate."
        )
    return f"Calibrated on its first {len(before):,} live replies. {rates}. No weight changed."
