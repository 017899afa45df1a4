"""A new fingerprint version learnt from traffic. Only ever on request: see docs/tuning.md."""

from collections.abc import Sequence
from dataclasses import asdict

from pydantic import BaseModel
from sqlmodel import col, select

from voicedrift.chatlogs import LoggedReply
from voicedrift.errors import Conflict
from voicedrift.models import Reply
from voicedrift.models.database import reading, writing
from voicedrift.services.personas import contracts, fingerprints
from voicedrift.services.personas.samples import group_of
from voicedrift.voice.learning import learn

#: How many of a log's replies are looked at.
REPLIES = 2000


class Calibration(BaseModel):
    persona: str
    previous_version: int
    version: int
    threshold: float
    used: int
    contrasted: int
    dropped: int
    alert_rate_before: float
    alert_rate_after: float
    #: Cross-validated precision, recall and F1 by threshold, when the log has both labels.
    table: list[dict[str, float]]
    recommended: float | None


def stored(name: str) -> list[LoggedReply]:
    """The persona's labelled replies, filled up with its latest unlabelled ones."""
    own = select(Reply).where(Reply.persona == name, col(Reply.draft).is_not(None))
    own = own.order_by(col(Reply.created_at).desc())
    with reading() as db:
        rows = [*db.exec(own.where(col(Reply.label).is_not(None)).limit(REPLIES))]
        rows += db.exec(own.where(col(Reply.label).is_(None)).limit(REPLIES - len(rows)))
    return [
        LoggedReply(str(row.draft), row.id, conversation_id=row.conversation_id, label=row.label)
        for row in rows
    ]


def calibrate(name: str, replies: Sequence[LoggedReply]) -> Calibration:
    with reading() as db:
        terms = contracts.terms_of(db, name)
    learned = learn(
        fingerprints.load(terms.fingerprint_id),
        [reply.text for reply in replies],
        [reply.label for reply in replies],
        [group_of(reply) or reply.position for reply in replies],
        threshold=terms.threshold,
    )
    with writing() as db:
        persona = fingerprints.lock_persona(db, name)
        if persona.fingerprint_id != terms.fingerprint_id:
            raise Conflict(f"Persona {name!r} got another fingerprint meanwhile; calibrate again.")
        prompt = fingerprints.prompt_of(db, terms.fingerprint_id)
        version = fingerprints.add_version(
            db, persona, learned.fingerprint, origin="calibration", prompt=prompt
        )
    return Calibration(
        persona=name,
        previous_version=terms.version,
        version=version,
        threshold=terms.threshold,
        **vars(learned) | {"table": [asdict(row) for row in learned.table]},
    )
