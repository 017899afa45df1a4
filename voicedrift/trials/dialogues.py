"""One member of a trial's chord: the LLM answers a script, turn by turn."""

import time
from typing import Any

from sqlmodel import col, func, select, update

from voicedrift import providers
from voicedrift.coordination import leases
from voicedrift.errors import DatabaseUnavailable, VoicedriftError, WorkFailed
from voicedrift.models import Dialogue, Trial
from voicedrift.models.database import reading, writing
from voicedrift.personas import calls, scenarios
from voicedrift.trials.plan import Arm, Plan

_UNFINISHED = col(Dialogue.due_at).is_not(None)


def waiting(trial_id: str) -> tuple[str, list[str]] | None:
    """The trial's persona and the dialogues that still need a worker, or None if it is over."""
    running = select(Trial.persona).where(Trial.id == trial_id, col(Trial.due_at).is_not(None))
    free = select(Dialogue.id).where(
        Dialogue.trial_id == trial_id, _UNFINISHED, Dialogue.leased_until <= time.time()
    )
    with reading() as db:
        persona = db.scalar(running)
        return (persona, list(db.exec(free.order_by(col(Dialogue.id))))) if persona else None


def hold(dialogue_id: str) -> str | None:
    """Why it failed, if it did. One whose worker died goes on from its last reply."""
    with leases.lease(Dialogue, dialogue_id, _UNFINISHED) as dialogue:
        if dialogue is None:
            return None
        try:
            _talk(dialogue)
        except DatabaseUnavailable:
            raise
        except VoicedriftError as error:
            dialogue.error = str(error)
        _store(dialogue, error=dialogue.error, **leases.FINISHED)
        return dialogue.error


def _talk(dialogue: Dialogue) -> None:
    if leases.keeps_crashing(dialogue):
        raise WorkFailed(leases.CRASHED)
    with reading() as db:
        plan = db.scalar(select(Trial.plan).where(Trial.id == dialogue.trial_id))
    wanted = plan is not None
    while wanted and len(dialogue.replies) < len(dialogue.script):
        dialogue.replies.append(_next_reply(dialogue, Plan(**plan).arms()[dialogue.arm]))
        wanted = _store(dialogue, replies=dialogue.replies, turns=len(dialogue.replies))


def _next_reply(dialogue: Dialogue, arm: Arm) -> str | None:
    turns: scenarios.Messages = []
    for asked, reply in zip(dialogue.script, dialogue.replies, strict=False):
        if reply is not None:
            turns += [*scenarios.user_says(asked), {"role": "assistant", "content": reply}]
    turns += scenarios.user_says(dialogue.script[len(dialogue.replies)])
    messages = scenarios.in_persona(arm.prompt, turns)
    try:
        return calls.retrying(
            lambda: calls.generate(messages, arm.model), lambda: _replies_in(dialogue.trial_id)
        )
    except providers.UnusableAnswer:
        return None  # The candidate's own doing, so it is scored.


def _replies_in(trial_id: str) -> int:
    with reading() as db:
        return db.scalar(select(func.sum(Dialogue.turns)).where(Dialogue.trial_id == trial_id)) or 0


def _store(dialogue: Dialogue, **values: Any) -> bool:
    """False if the trial is gone, or another worker has taken over."""
    held = col(Dialogue.id) == dialogue.id, col(Dialogue.holder) == dialogue.holder
    with writing() as db:
        return bool(db.exec(update(Dialogue).where(*held).values(values)).rowcount)
