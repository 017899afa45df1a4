"""Live replies with their verdicts, and hourly counts of them."""

from typing import Any, Self

from sqlalchemy import JSON, Index
from sqlmodel import Field

from voicedrift.models.base import Base, Work, partial_index
from voicedrift.schemas import Verdict
from voicedrift.text import without_quotes


class ReplyRecord(Work):
    """A reply's columns. The live path uses these, since ORM objects would slow it."""

    id: str = Field(primary_key=True)
    #: Of the persona and the text: tells a repeat from another reply under the same id.
    digest: str
    #: Of the history, to the same end. Null in rows that 0.1.0 stored.
    history_digest: str | None = None
    #: The id of the API key that sent it.
    sender: str | None = None
    persona: str
    conversation_id: str | None = None
    turn: int | None = None
    said_at: float
    created_at: float
    #: `pending`, `recovering`, `done` or `failed`.
    state: str
    error_code: str | None = None
    error: str | None = None

    # The verdict on the draft.
    fingerprint_version: int | None = None
    score: float | None = None
    distance: float | None = None
    #: What slow drift is followed on, whatever the contract's scoring. Null when not judged.
    voice_score: float | None = None
    #: The numbers that settling needs, while the fingerprint waits to settle.
    readings: list[float] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    threshold: float | None = None
    outcome: str | None = None
    #: Set when the draft's score was over the threshold.
    alerted_at: float | None = None
    #: When to look at its conversation and persona for slow drift.
    watch_at: float | None = None
    #: The number of the conversation's episode that it was announced with.
    episode: int | None = None
    #: A person's judgement: true is in voice.
    label: bool | None = None

    recover_by: float | None = None
    recovery: str | None = None
    rewrite_score: float | None = None
    rewrite_distance: float | None = None

    reasons: list[str] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    #: A bit for each kind of reason, so that the indexes of alerts can answer that filter.
    reason_kinds: int | None = None
    meta: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    #: What the user said last before it.
    user_message: str | None = None
    draft: str | None = None
    rewrite: str | None = None
    #: The whole submission as JSON, until there is a verdict.
    submission: str | None = None

    def replace(self, **columns: object) -> Self:
        return self.model_copy(update=columns)

    @property
    def judged(self) -> bool:
        """A broken rule is judged however short the reply is."""
        return self.voice_score is not None or self.outcome != "shipped"

    def verdict(self, draft: str | None = None) -> Verdict:
        """Once it is done. `draft` is the caller's own copy, for when text is not stored."""
        rewritten = self.rewrite_score is not None and self.rewrite_score < (self.score or 0)
        text = self.rewrite if rewritten else self.draft if draft is None else draft
        blocked, reasons = self.outcome == "blocked", self.reasons or []
        return Verdict(
            id=self.id,
            persona=self.persona,
            fingerprint_version=self.fingerprint_version,
            score=self.rewrite_score if rewritten else self.score,
            distance=self.rewrite_distance if rewritten else self.distance,
            threshold=self.threshold,
            judged=self.judged,
            alert=self.outcome in ("warned", "blocked"),
            outcome=self.outcome,
            text=None if blocked else text,
            reasons=without_quotes(reasons) if blocked else reasons,
            conversation_id=self.conversation_id,
            metadata=self.meta or {},
            original_score=self.score if self.recovery else None,
            recovery=self.recovery,
        )


class Reply(ReplyRecord, table=True):
    """One row per reply id, which is what makes its verdict unique."""

    __tablename__ = "voicedrift_reply"
    __table_args__ = (
        Index("voicedrift_reply_time", "created_at"),
        Index("voicedrift_reply_persona", "persona", "created_at"),
        partial_index(
            "voicedrift_reply_conversation",
            "conversation_id",
            "persona",
            where="conversation_id IS NOT NULL",
        ),
        *(
            partial_index(name, *columns, "reason_kinds", where="alerted_at IS NOT NULL")
            for name, columns in {
                "voicedrift_reply_alert": ["alerted_at"],
                "voicedrift_reply_persona_alert": ["persona", "alerted_at", "outcome"],
                "voicedrift_reply_outcome": ["outcome", "alerted_at"],
            }.items()
        ),
        partial_index("voicedrift_reply_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("voicedrift_reply_watch", "watch_at", where="watch_at IS NOT NULL"),
        partial_index("voicedrift_reply_error", "created_at", where="error IS NOT NULL"),
        partial_index("voicedrift_reply_label", "persona", "created_at", where="label IS NOT NULL"),
    )


class Tally(Base, table=True):
    """Committed with the verdicts, so that charts never have to read them."""

    __tablename__ = "voicedrift_tally"

    persona: str = Field(primary_key=True)
    #: Hours since 1970.
    hour: int = Field(primary_key=True, index=True)
    replies: int = 0
    judged: int = 0
    alerts: int = 0
    blocked: int = 0
    recoveries: int = 0
    recovered: int = 0
    score_sum: float = 0
