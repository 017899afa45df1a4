"""One chat message in any vendor's spelling: who said it, and what the end user saw."""

from typing import Any, NamedTuple

from voicedrift.chatlogs.fields import Columns, Fields, normalize, normalize_all
from voicedrift.chatlogs.json_records import structured

# Any role but the assistant's doubles as the reason why the message is skipped.
ASSISTANT = "assistant"
USER = "user message"
OTHER = "other speaker"
EMPTY = "empty"
UNREADABLE = "unreadable"

_ROLES = {
    spelling: role
    for role, spellings in {
        ASSISTANT: "assistant bot chatbot ai gpt chatgpt claude bard bing model llm agent "
        "character char outbound outgoing ai_message",
        USER: "user human customer client visitor end_user contact prompter player you me "
        "inbound incoming human_message",
        "system message": "system developer system_message",
        "tool call": "function_call tool_call tool_use",
        "tool result": "tool function observation ipython tool_result tool_response "
        "function_response function_call_output tool_message",
        "reasoning": "reasoning thinking thought redacted_thinking",
    }.items()
    for spelling in normalize_all(spellings)
}
_TEXT_PARTS = (None, "text", "output_text", "input_text", "refusal", "audio_transcription")


class Message(NamedTuple):
    role: str
    text: str
    fields: Fields


def role_of(value: Any) -> str | None:
    if isinstance(value, dict):
        value = value.get("role") or value.get("type")
    return _ROLES.get(normalize(value)) if isinstance(value, str) else None


def message_list(value: Any, columns: Columns) -> list[Any] | None:
    """The value, or the JSON that it spells, if that is a list of messages."""
    value = structured(value)
    if isinstance(value, list):
        for item in value[:5]:
            if isinstance(item, dict) and ("role" in columns.fields(item) or _typed_role(item)):
                return value
    return None


def read_message(item: Any, columns: Columns, default_role: str = OTHER) -> Message:
    if not isinstance(item, dict):
        return Message(UNREADABLE, "", {})
    role = _typed_role(item)
    if role and isinstance(item.get("data"), dict):  # LangChain
        item = item["data"]
    fields = columns.fields(item)
    if fields.get("role") is not None:
        role = role_of(fields["role"]) or OTHER
    return with_content(role or default_role, item, fields)


def with_content(role: str, item: dict[str, Any], fields: Fields) -> Message:
    """The message, with the role changed to the reason if it showed the user nothing."""
    content = fields.get("text")
    text = visible_text(content) or visible_text(item.get("refusal"))
    if not text and isinstance(audio := item.get("audio"), dict):
        text = visible_text(audio.get("transcript"))
    if (text and not text.isspace()) or role not in (ASSISTANT, USER):
        return Message(role, text, fields)
    parts = content if isinstance(content, list) else [content]
    kinds = [_typed_role(part) for part in parts if isinstance(part, dict)]
    if item.get("tool_calls") or item.get("function_call") or "tool call" in kinds:
        role = "tool call"
    elif "tool result" in kinds:
        role = "tool result"
    elif role == ASSISTANT:
        unknown = isinstance(content, dict) or ("text" not in fields and "refusal" not in item)
        role = "reasoning" if "reasoning" in kinds else UNREADABLE if unknown else EMPTY
    return Message(role, "", fields)


def visible_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        # Anthropic cuts a sentence into blocks wherever a citation starts or ends.
        cited = any(isinstance(part, dict) and part.get("citations") for part in content)
        return ("" if cited else "\n\n").join(filter(None, map(visible_text, content)))
    if not isinstance(content, dict):
        return str(content) if type(content) in (int, float) and content == content else ""
    if (
        content.get("thought")
        or content.get("type", content.get("content_type")) not in _TEXT_PARTS
    ):
        return ""
    keys = ("text", "refusal", "value", "content", "parts")
    return next((visible_text(content[key]) for key in keys if content.get(key)), "")


def _typed_role(item: dict[str, Any]) -> str | None:
    kind = item.get("type")
    if not isinstance(kind, str):
        return None
    if kind.endswith(("_call", "_tool_use", "_list_tools", "_approval_request")):
        return "tool call"
    return "tool result" if kind.endswith(("_call_output", "_tool_result")) else role_of(kind)
