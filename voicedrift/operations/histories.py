"""Taking erased replies out of the histories that failed and waiting replies keep for a retry."""

from collections import defaultdict

from sqlalchemy import select

from voicedrift.models import Reply
from voicedrift.models.base import table_of
from voicedrift.models.database import reading, writing
from voicedrift.models.selection import Selection
from voicedrift.schemas import KEPT_MESSAGE_CHARS, Message, Submission

_reply = table_of(Reply)
#: By a text as a history holds it, the conversations in which it was said.
_Said = dict[str, set[str | None]]


def remove(selection: Selection, rows: int) -> None:
    said, changes = _said(selection, rows), []
    kept = select(_reply.c.id, _reply.c.submission).where(
        _reply.c.submission.is_not(None), selection.reach.covers(_reply.c.persona + "")
    )
    with reading() as db:
        for undecided in (_reply.c.error, _reply.c.due_at):  # Each has a small index.
            for key, stored in db.execute(kept.where(undecided.is_not(None))):
                reply = Submission.model_validate_json(stored)
                if (left := _without(said, reply)) != reply.messages:
                    changes.append((key, stored, reply.model_copy(update={"messages": left})))
    for key, stored, reply in changes:
        same = _reply.update().where(_reply.c.id == key, _reply.c.submission == stored)
        shorter = reply.model_dump_json(exclude_defaults=True)
        with writing() as db:
            # With no digest, a retry does not take it for another reply under the same id.
            db.exec(same.values(submission=shorter, history_digest=None))


def _said(selection: Selection, rows: int) -> _Said:
    said: _Said = defaultdict(set)
    texts = select(*_reply.c["conversation_id", "draft", "rewrite", "submission"])
    for part in selection.parts(rows):
        with reading() as db:
            found = db.execute(texts.where(*selection.replies(), *part)).all()
        for conversation, draft, rewrite, stored in found:
            sent = stored and Submission.model_validate_json(stored).text
            for text in filter(None, (draft, rewrite, sent)):
                said[text[-KEPT_MESSAGE_CHARS:].strip()].add(conversation)
    return said


def _without(said: _Said, reply: Submission) -> list[Message]:
    """Its history without those replies, and without the user's messages that they answered."""
    left: list[Message] = []
    for message in reply.messages:
        places = said.get(message.content.strip()) if message.role == "assistant" else None
        if not places or (
            reply.conversation_id and places.isdisjoint({None, reply.conversation_id})
        ):
            left.append(message)
        elif left and left[-1].role == "user":
            left.pop()
    return left
