"""Trials of a candidate prompt or model. Their rows last only while `persona test` waits."""

from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field

from voicedrift.models.base import Work, child_of
from voicedrift.schemas import new_id


class Trial(Work, table=True):
    __tablename__ = "voicedrift_trial"

    id: str = Field(default_factory=new_id, primary_key=True)
    persona: str = child_of("voicedrift_persona.name")
    #: The command keeps moving this on. Past it, the sweep deletes the trial.
    expires_at: float
    #: Its `Plan`: the fingerprint and contract when it began, and each arm's prompt and model.
    plan: dict[str, Any] = Field(sa_type=JSON)
    findings: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    error: str | None = None


class Dialogue(Work, table=True):
    """One scenario or conversation in one arm of a trial."""

    __tablename__ = "voicedrift_dialogue"

    id: str = Field(primary_key=True)
    trial_id: str = child_of("voicedrift_trial.id", index=True)
    #: `candidate` or `baseline`.
    arm: str
    #: What the user says, turn by turn.
    script: list[str] = Field(sa_type=JSON)
    #: The replies so far, and their number. Null stands for a refusal or an empty answer.
    replies: list[str | None] = Field(default_factory=list, sa_type=JSON)
    turns: int = 0
    error: str | None = None
