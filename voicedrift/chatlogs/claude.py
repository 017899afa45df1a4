"""The Claude data export."""

import re
from typing import Any

from voicedrift.chatlogs.conversations import inherited, replies_among
from voicedrift.chatlogs.messages import (
    OTHER,
    UNREADABLE,
    Message,
    role_of,
    visible_text,
    with_content,
)
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Replies

NAME = "Claude export"
# Older exports keep hidden thinking, and the artifacts shown beside the chat, inside the text.
_NOT_SAID = re.compile(r"<(antThinking|antArtifact)\b.*?(</\1>|\Z)\s*", re.DOTALL)


def matches(record: dict[str, Any]) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read(record: dict[str, Any], position: str, reading: Reading) -> Replies:
    shared = inherited(reading.columns.fields(record), reading)
    shared.setdefault("conversation_id", record.get("uuid") or position)
    messages = list(enumerate(map(_message, record["chat_messages"])))
    if all(isinstance(message.fields.get("timestamp"), str) for _, message in messages):
        # An edited prompt can stand out of order.
        messages.sort(key=lambda pair: pair[1].fields["timestamp"])
    yield from replies_among(messages, shared, position, reading)


def _message(item: Any) -> Message:
    if not isinstance(item, dict):
        return Message(UNREADABLE, "", {})
    # `text` also holds thinking and placeholders for tools, so the blocks come first.
    content = item.get("content") or item.get("text")
    if text := visible_text(content):
        content = _NOT_SAID.sub("", text)
    fields = {"text": content, "id": item.get("uuid"), "timestamp": item.get("created_at")}
    return with_content(role_of(item.get("sender") or item.get("role")) or OTHER, {}, fields)
