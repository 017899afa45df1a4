"""A week of traffic for the demo's dashboard: model-written replies, staged times, real scores."""

import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files

from pydantic import BaseModel
from sqlmodel import select

from voicedrift.errors import VoicedriftError
from voicedrift.models import Event, Reply
from voicedrift.models.database import writing
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import scoring, slow_drift, store
from voicedrift.schemas import ContractChange, Submission

_HOURS = 7 * 24
_CONVERSATIONS_AN_HOUR = 2
_TURN_SECONDS = 40
# How often a conversation is one that slips, before and after the persona's model is swapped.
_SLIPS, _SLIPS_AFTER_SWAP = 0.08, 0.95


class Script(BaseModel):
    """All that one persona says."""

    contract: ContractChange
    #: For the persona of the plain demo, these are added to those in `replies.txt`.
    examples: list[str]
    steady: list[list[str]]
    slipping: list[list[str]]
    #: What the stand-in for the LLM answers when asked to recover each draft.
    rewrites: dict[str, str] = {}
    model_swapped_hours_ago: int = 0


def scripts() -> dict[str, Script]:
    folder = files("voicedrift") / "data" / "demo" / "traffic"
    return {
        file.name.removesuffix(".json"): Script.model_validate_json(file.read_bytes())
        for file in sorted(folder.iterdir(), key=str)
    }


def play(personas: dict[str, Script]) -> int:
    """Score the week. Returns how many replies it had."""
    replies = [reply for name, script in personas.items() for reply in _week(name, script)]
    # A verdict is dated by when its reply was accepted, so that is the time to stage.
    accepted = [
        store.open_record(reply, created_at=reply.timestamp.timestamp()) for reply in replies
    ]
    with writing() as db:
        store.write(db.connection(), accepted)
    results = scoring.score([scoring.Request(reply) for reply in replies])
    for reply, result in zip(replies, results, strict=True):
        if isinstance(result.answer, VoicedriftError):
            raise result.answer
        if result.to_recover:
            recovery_service.recover(reply.id)
    while slow_drift.watch(wait=False)[1]:
        pass
    _date_episodes()
    return len(replies)


def _week(name: str, script: Script) -> Iterator[Submission]:
    pick, now = random.Random(name), time.time()
    count = _HOURS * _CONVERSATIONS_AN_HOUR
    lead = 0.6 if script.rewrites else 0.3  # So that the newest alert shows a recovery.
    for number in range(count):
        left = count - number
        hours_ago = (left - lead) / _CONVERSATIONS_AN_HOUR
        slips = _SLIPS_AFTER_SWAP if hours_ago < script.model_swapped_hours_ago else _SLIPS
        texts = pick.choice(script.slipping if pick.random() < slips else script.steady)
        # Late in the week, each slipping conversation once, so that the feed opens on all of them.
        if left % 4 == 1 and left // 4 < len(script.slipping):
            texts = script.slipping[left // 4]
        conversation = f"{name}-{1001 + number}"
        for turn, text in enumerate(texts, 1):
            said = now - hours_ago * 3600 + turn * _TURN_SECONDS
            yield Submission(
                persona=name,
                text=text,
                id=f"{conversation}-{turn}",
                conversation_id=conversation,
                turn=turn,
                timestamp=datetime.fromtimestamp(said, UTC),
            )


def _date_episodes() -> None:
    """Each at the time of the reply that raised its alarm, as if the week had been live."""
    with writing() as db:
        for event in db.exec(select(Event)).all():
            if alarm := event.data.get("alarm_reply_id"):
                event.created_at = db.get_one(Reply, alarm).created_at
