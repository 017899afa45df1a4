"""Between a submission, its row and its verdict."""

import hashlib
import time
from typing import Any

from voicedrift.errors import IdConflict
from voicedrift.models import Reply
from voicedrift.schemas import Submission, Verdict
from voicedrift.services.leases import RESEND_SECONDS
from voicedrift.settings import settings
from voicedrift.text import without_quotes

#: A reply's columns by name. Plain dicts, since building SQLModel objects would slow the live path.
Row = dict[str, Any]

_BLANK: Row = dict.fromkeys(Reply.model_fields) | {"leased_until": 0, "crashes": 0}


def digest(reply: Submission) -> str:
    return hashlib.blake2b(f"{reply.persona}\0{reply.text}".encode(), digest_size=12).hexdigest()


def conflict(reply_id: str) -> IdConflict:
    return IdConflict(
        f"Reply id {reply_id!r} already belongs to another text or persona; use a new id."
    )


def new_row(reply: Submission, **columns: object) -> Row:
    return _BLANK | {
        "id": reply.id,
        "digest": digest(reply),
        "persona": reply.persona,
        "conversation_id": reply.conversation_id,
        "turn": reply.turn,
        "said_at": reply.timestamp.timestamp(),
        "created_at": time.time(),
        "meta": reply.metadata or None,
        **columns,
    }


def open_row(reply: Submission, **columns: object) -> Row:
    """A row that keeps all that a worker needs to take the reply up again."""
    waiting = {
        "state": "pending",
        "due_at": time.time() + RESEND_SECONDS,
        "submission": reply.model_dump_json(exclude_defaults=True),
    }
    return new_row(reply, **waiting | columns)


def as_stored(row: Row) -> Row:
    if settings().store_text or row["state"] != "done":
        return row
    reasons = without_quotes(row["reasons"]) if row["reasons"] else None
    return row | {"draft": None, "rewrite": None, "reasons": reasons}


def is_judged(row: Row) -> bool:
    """A broken rule is judged however short the reply is."""
    return row["voice_score"] is not None or row["outcome"] != "shipped"


def verdict_of(row: Row, draft: str | None = None) -> Verdict:
    """`draft` is the caller's own copy, for when text is not stored."""
    rewritten = row["rewrite_score"] is not None and row["rewrite_score"] < row["score"]
    score = row["rewrite_score"] if rewritten else row["score"]
    text = row["rewrite"] if rewritten else row["draft"] if draft is None else draft
    blocked, reasons = row["outcome"] == "blocked", row["reasons"] or []
    return Verdict(
        id=row["id"],
        persona=row["persona"],
        fingerprint_version=row["fingerprint_version"],
        score=score,
        distance=row["rewrite_distance"] if rewritten else row["distance"],
        threshold=row["threshold"],
        judged=is_judged(row),
        alert=row["outcome"] in ("warned", "blocked"),
        outcome=row["outcome"],
        text=None if blocked else text,
        reasons=without_quotes(reasons) if blocked else reasons,
        conversation_id=row["conversation_id"],
        metadata=row["meta"] or {},
        original_score=row["score"] if row["recovery"] else None,
        recovery=row["recovery"],
    )
