"""The ChatGPT data export: each conversation is a tree, of which the user saw one branch."""

import re
from typing import Any

from voicedrift.chatlogs.conversations import inherited, replies_among
from voicedrift.chatlogs.messages import ASSISTANT, OTHER, Message, role_of, with_content
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Broken, Replies

NAME = "ChatGPT export"
# Citations and widgets, which the app draws as chips, are set off by private-use characters.
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]")


def matches(record: dict[str, Any]) -> bool:
    return isinstance(record.get("mapping"), dict) and (
        "current_node" in record or "title" in record
    )


def read(record: dict[str, Any], position: str, reading: Reading) -> Replies:
    nodes = {key: node for key, node in record["mapping"].items() if isinstance(node, dict)}
    branch: dict[str, Any] = {}
    key = record.get("current_node") or _newest(nodes)
    while isinstance(key, str) and key in nodes and key not in branch:
        branch[key] = nodes[key].get("message")
        key = nodes[key].get("parent")
    if nodes and not branch:
        yield Broken(position, "its current_node is not in its mapping")
        return
    reading.skipped.update(
        "other branch" for key, node in nodes.items() if key not in branch and node.get("message")
    )
    shared = inherited(reading.columns.fields(record), reading)
    shared.setdefault("conversation_id", record.get("id") or position)
    messages = [_message(item) for item in reversed(branch.values()) if isinstance(item, dict)]
    yield from replies_among(enumerate(messages), shared, position, reading)


def _newest(nodes: dict[str, Any]) -> str | None:
    return next((key for key in reversed(nodes) if not nodes[key].get("children")), None)


def _message(item: dict[str, Any]) -> Message:
    content, metadata = (
        value if isinstance(value := item.get(key), dict) else {} for key in ("content", "metadata")
    )
    role, kind = role_of(item.get("author")) or OTHER, content.get("content_type")
    if metadata.get("is_visually_hidden_from_conversation"):
        role = "hidden node"
    elif role == ASSISTANT and item.get("recipient") not in (None, "all"):
        role = "tool call"
    elif kind in ("thoughts", "reasoning_recap") or item.get("channel") == "analysis":
        role = "reasoning"
    elif role == ASSISTANT and kind not in (None, "text", "multimodal_text"):
        role = "hidden node"
    fields = {
        "text": content.get("parts"),
        "id": item.get("id"),
        "timestamp": item.get("create_time"),
        "model": metadata.get("model_slug"),
    }
    message = with_content(role, {}, fields)
    return with_content(message.role, {}, {**fields, "text": _WIDGET.sub("", message.text)})
