"""The exports of particular products: where each keeps its messages, roles and text."""

import re
from pathlib import PurePath
from typing import Any

from voicedrift.chatlogs.context import Context, flag
from voicedrift.chatlogs.conversations import inherited, read_call, replies_among
from voicedrift.chatlogs.fields import normalize
from voicedrift.chatlogs.json_records import parse
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    OTHER,
    UNREADABLE,
    USER,
    Message,
    role_of,
    visible_text,
    with_content,
)
from voicedrift.chatlogs.records import Broken, Replies
from voicedrift.chatlogs.rows import read_in_turn

_CHATGPT = "ChatGPT export"
# Citations and widgets, which the app draws as chips, are set off by private-use characters.
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]")


def _is_chatgpt(record: dict[str, Any]) -> bool:
    return isinstance(record.get("mapping"), dict) and (
        "current_node" in record or "title" in record
    )


def _chatgpt(record: dict[str, Any], position: str, context: Context) -> Replies:
    nodes = {key: node for key, node in record["mapping"].items() if isinstance(node, dict)}
    branch: dict[str, Any] = {}
    key = record.get("current_node") or _newest(nodes)
    while isinstance(key, str) and key in nodes and key not in branch:
        branch[key] = nodes[key].get("message")
        key = nodes[key].get("parent")
    if nodes and not branch:
        yield Broken(position, "its current_node is not in its mapping")
        return
    context.skipped.update(
        "other branch" for key, node in nodes.items() if key not in branch and node.get("message")
    )
    shared = inherited(context.columns.fields(record), context)
    shared.setdefault("conversation_id", record.get("id") or position)
    messages = [
        _chatgpt_message(item) for item in reversed(branch.values()) if isinstance(item, dict)
    ]
    yield from replies_among(enumerate(messages), shared, position, context)


def _newest(nodes: dict[str, Any]) -> str | None:
    return next((key for key in reversed(nodes) if not nodes[key].get("children")), None)


def _chatgpt_message(item: dict[str, Any]) -> Message:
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


_CLAUDE = "Claude export"
# Older exports keep hidden thinking, and the artifacts shown beside the chat, inside the text.
_NOT_SAID = re.compile(r"<(antThinking|antArtifact)\b.*?(</\1>|\Z)\s*", re.DOTALL)


def _is_claude(record: dict[str, Any]) -> bool:
    return isinstance(record.get("chat_messages"), list)


def _claude(record: dict[str, Any], position: str, context: Context) -> Replies:
    shared = inherited(context.columns.fields(record), context)
    shared.setdefault("conversation_id", record.get("uuid") or position)
    messages = list(enumerate(map(_claude_message, record["chat_messages"])))
    if all(isinstance(message.fields.get("timestamp"), str) for _, message in messages):
        # An edited prompt can stand out of order.
        messages.sort(key=lambda pair: pair[1].fields["timestamp"])
    yield from replies_among(messages, shared, position, context)


def _claude_message(item: Any) -> Message:
    if not isinstance(item, dict):
        return Message(UNREADABLE, "", {})
    # `text` also holds thinking and placeholders for tools, so the blocks come first.
    content = item.get("content") or item.get("text")
    if text := visible_text(content):
        content = _NOT_SAID.sub("", text)
    fields = {"text": content, "id": item.get("uuid"), "timestamp": item.get("created_at")}
    return with_content(role_of(item.get("sender") or item.get("role")) or OTHER, {}, fields)


_SILLYTAVERN = "SillyTavern chat"


def _is_sillytavern(record: dict[str, Any]) -> bool:
    if "mes" in record:
        return "is_user" in record or "send_date" in record
    return "chat_metadata" in record or ("user_name" in record and "create_date" in record)


def _sillytavern(record: dict[str, Any], position: str, context: Context) -> Replies:
    chat = context.prefix.removesuffix(", ") or PurePath(context.file).stem
    if "mes" not in record:
        context.skipped["header"] += 1
        return
    shown = record["mes"].get("message") if isinstance(record["mes"], dict) else record["mes"]
    extra = record["extra"] if isinstance(record.get("extra"), dict) else {}
    role = USER if flag(record.get("is_user")) else ASSISTANT
    if flag(record.get("is_system")) or extra.get("type") == "narrator":
        role = "system message"
    if isinstance(swipes := record.get("swipes"), list):
        context.skipped.update("other swipe" for _ in swipes[1:])
    fields = {
        "conversation_id": chat,
        "persona": record.get("name"),
        "timestamp": record.get("send_date"),
        "model": extra.get("model"),
        **context.columns.fields(record),
        "text": shown,
    }
    yield from read_in_turn(with_content(role, {}, fields), position, context)


_LANGFUSE = "Langfuse observations"
_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def _is_langfuse(record: dict[str, Any]) -> bool:
    kind = record.get("type") or record.get("Type") or record.get("TYPE")
    return kind in _TYPES and not {"output", "traceid"}.isdisjoint(map(normalize, record))


def _langfuse(record: dict[str, Any], position: str, context: Context) -> Replies:
    # The API writes startTime, exports write start_time, and a spreadsheet may write Start Time.
    cells = {normalize(key): value for key, value in record.items()}
    if cells["type"] != "GENERATION":
        context.skipped["not a generation"] += 1
    elif cells.get("level") == "ERROR":
        context.skipped["failed request"] += 1
    else:
        fields = context.columns.fields(record)
        if cells.get("starttime") and "timestamp" not in context.columns.chosen:
            fields["timestamp"] = cells["starttime"]
        if "prompt" not in context.columns.chosen:
            fields.pop("prompt", None)
        request, response = (_unquoted(cells.get(key)) for key in ("input", "output"))
        yield from read_call(request, response, fields, position, context)


def _unquoted(value: Any) -> Any:
    """Some exports write even a plain string, or nothing, as JSON."""
    if isinstance(value, str) and (value == "null" or value.startswith('"')):
        try:
            return parse(value)
        except ValueError:
            pass
    return value


PRODUCTS = [
    (_CHATGPT, _is_chatgpt, _chatgpt),
    (_CLAUDE, _is_claude, _claude),
    (_SILLYTAVERN, _is_sillytavern, _sillytavern),
    (_LANGFUSE, _is_langfuse, _langfuse),
]
