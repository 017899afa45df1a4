"""One chat message in any vendor's spelling: who said it, and what the end user saw."""

import re
from typing import Any, NamedTuple

from voicedrift.chatlogs.fields import (
    MISSING,
    USUAL,
    Columns,
    Fields,
    flag,
    name,
    normalize,
    normalize_all,
)
from voicedrift.chatlogs.json_records import python_literal, structured

# Any role but the assistant's doubles as the reason why the message is skipped.
ASSISTANT = "assistant"
USER = "user message"
OTHER = "other speaker"
SYSTEM = "system message"
EMPTY = "empty"
FAILED = "failed request"
STRUCTURED = "structured output"
UNANSWERED = "unanswered"
UNREADABLE = "unreadable"
#: The reasons that mean that a reply was due, and the log has none.
NO_REPLY = (FAILED, EMPTY, STRUCTURED, UNANSWERED)
#: The fields that can tell a message's side.
SIDE_FIELDS = {"role", "is_user", "is_bot"}

_ROLES = {
    spelling: role
    for role, spellings in {
        ASSISTANT: "assistant bot chatbot ai gpt chatgpt claude bard bing gemini copilot model llm "
        "agent character char outbound outbound_api outbound_reply "
        "outgoing ai_message ai_message_chunk bot_message "
        "ai_assistant virtual_assistant virtual_agent assistent asistente assistente asystent "
        "asistan ki ia ассистент бот помощник 助手 助理 机器人 機器人 アシスタント ボット "
        "어시스턴트 챗봇 봇",
        USER: "user human customer client visitor guest end_user contact prompter player you me "
        "inbound incoming human_message user_message benutzer nutzer kunde usuario usuário "
        "cliente utilisateur utilizador utente gebruiker klant användare użytkownik kullanıcı "
        "пользователь клиент 用户 用戶 使用者 客户 ユーザー ユーザ 사용자 고객",
        SYSTEM: "system developer system_message sistema système система 系统 システム 시스템",
        "tool call": "function_call tool_call tool_use",
        "tool result": "tool function observation ipython tool_result tool_response "
        "function_response function_call_output tool_message function_message tool_call_response",
        "reasoning": "reasoning thinking think thought redacted_thinking reasoning_content",
        FAILED: "error",
    }.items()
    for spelling in normalize_all(spellings)
}
_PLAIN_PARTS = (None, "text", "output_text", "input_text", "refusal", "audio_transcription")
_STYLED_PARTS = re.compile(
    r"plain|bold|strong|italic|em|underline|strike\w*|spoiler|code|pre|blockquote|\w*(link|url)"
    r"|mention\w*|\w+tag|\w*emoji|email|phone|bot_command|bank_card"
)
_PROSE_PARTS = re.compile(r"markdown|mrkdwn|plain_text|paragraph|section|rich_text(_section)?")
# Where a part keeps its text, or further parts: in the APIs, Slack and Quill.
_PART_KEYS = (
    *("text", "refusal", "value", "content", "parts", "citationsContent", "generated_text"),
    *("elements", "blocks", "ops", "insert"),
)
# A fraction under "error" is a measurement.
_NO_ERROR = re.compile(r"none|ok|no error|-|\[]|\{}|-?\d*\.\d*[1-9]\d*", re.IGNORECASE)
_FAILED_STATUS = re.compile(
    r"(?!no_)(\w+_)?error|errored|failed|failure|time[d _]*out|rate.?limit(ed)?|[45]\d\d(\.0)?",
    re.I,
)
# What programs write in a reply's place. The group that matches says what it is.
_NOT_PROSE = re.compile(
    r"\s*+(?:(?P<empty>(?:(?i:[(<\[]?(?:null|none|n/?a)[)>\]]?)|nil|nan|Na[NT]|undefined|\\N"
    r"|#[A-Z/0]{3,6}[!?]?|(?:\[object \w+\],?)++)\s*+\Z)"
    r"|(?P<failed>\[ERROR\]|Traceback \(most recent call|<(?s:.){0,200}<title>5\d\d "
    r"|(?i:(?:[45]\d\d )?(?:(?:connection |internal server )?error|request timed out|bad gateway"
    r"|service unavailable|too many requests))\.?\s*+\Z"
    r"|(?:[a-z_]++\.[\w.]{0,60}|API\w{0,20}|RateLimit|Timeout|Connection)(?:Error|Exception)[:(]"
    r"|[A-Z]\w{1,40}(?:Error|Exception)[:(].{0,200}+\s*+\Z"
    r"|An error occurred \(\w+\) when calling|HTTPS?ConnectionPool\("
    r"|(?i:(?:api )?error(?: code)?:.{0,40}"
    r"(?:\b[45]\d\d\b|timed? ?out|rate.?limit|socket hang up|ECONN"
    r"|connect(?:ion)? (?:error|refused|reset)|(?:fetch|request) failed)))"
    r"|(?P<graded>\[(?:PASS|FAIL)\] ?(?:\([\d.]+\) ?)?)"
    r"|(?P<repr>(?:AIMessage\w*|ChatCompletion\w*|Message|Response|\[?\w+Block)\(\w+="
    r"|content=['\"])"
    r"|(?P<objects>\[\w+Message\(\w+=|(?:Human|System|Tool)Message\(|System\.[\w.]++`\d"
    r"|<[\w.]+ (?:object (?:\S+ )?at 0x|\[\d{3}\]>)|b['\"].*['\"]\Z|\(['\"].*['\"],\)\Z)"
    r"|(?P<fenced>```json\s(?=[^`]*+```\s*+\Z))"
    r"|(?P<data>\{\s*['\"}]|\[\s*[]{'\"]|\"(?=.*\\)))"
)
_REPR_TEXT = re.compile(r"""\b(?:content|text)=((['"])(?:(?!\2)[^\\]|\\.)*+\2)""")
_GRADERS_REASON = re.compile(r"\n\n(?:Pass|Fail) Reason:")


class Message(NamedTuple):
    role: str
    text: str
    fields: Fields


def role_of(speaker: Any) -> str | None:
    """The role that a word spells, or that an author object states."""
    if isinstance(speaker, dict):
        stated = speaker.get("role") or speaker.get("type")
        known = _ROLES.get(normalize(stated)) if isinstance(stated, str) else None
        return known or _flagged_role({"is_bot": speaker.get("bot")} | USUAL.fields(speaker))
    return _ROLES.get(normalize(speaker)) if isinstance(speaker, str) else None


def side(fields: Fields, columns: Columns) -> str | None:
    """A message's role, from `--assistant`, a flag or its speaker. None if nothing says."""
    speaker = fields.get("role")
    if speaker == "assistant" or speaker == "user":
        return ASSISTANT if speaker == "assistant" else USER
    role = role_of(speaker)
    if columns.assistants and speaker is not None:
        names = speaker.values() if isinstance(speaker, dict) else [speaker]
        if any(map(columns.is_assistant, names)):
            return ASSISTANT
        return OTHER if role == ASSISTANT else role or USER
    if role not in (None, ASSISTANT, USER):
        return role
    return _flagged_role(fields) or role  # A user may be called Claude.


def _flagged_role(fields: Fields) -> str | None:
    for field, yes, no in (("is_bot", ASSISTANT, USER), ("is_user", USER, ASSISTANT)):
        if field in fields and (value := flag(fields[field])) is not None:
            return yes if value else no
    return None


def speaker_name(speaker: Any) -> str | None:
    return name(speaker.get("name") or speaker.get("id") if isinstance(speaker, dict) else speaker)


def message_list(value: Any, columns: Columns, *, with_sides: bool = False) -> list[Any] | None:
    """The value, or the JSON that it spells, if that is a list of messages.

    Reasoning and tool calls may be messages or the parts of one; `with_sides` does not count them.
    """
    value = structured(value)
    if isinstance(value, list):
        items = list(map(from_pair, value)) if value and type(value[0]) is list else value
        for item in items[:5]:
            if isinstance(item, dict) and (
                not SIDE_FIELDS.isdisjoint(columns.fields(item))
                or ((role := typed_role(item)) and (not with_sides or role in (ASSISTANT, USER)))
            ):
                return items
    return None


def from_pair(item: Any) -> Any:
    """LangChain also writes a message as `["human", "Hi"]`."""
    is_pair = type(item) is list and len(item) == 2 and type(item[0]) is str
    return {"role": item[0], "content": item[1]} if is_pair and item[0] in _ROLES else item


def read_message(item: Any, columns: Columns, default_role: str = OTHER) -> Message:
    if not isinstance(item, dict):
        return Message(UNREADABLE, "", {})
    role = typed_role(item) if "type" in item else None
    if role and (inner := langchain_fields(item)):
        item = inner
    fields = columns.fields(item)
    if "text" not in fields and "text" in columns.chosen:  # It named the list of messages.
        fields = USUAL.fields(item) | fields
    if type(speaker := fields.get("role")) is dict:
        fields.setdefault("name", speaker.get("name"))
    role = side(fields, columns) or (role if speaker is None else OTHER)
    return with_content(role or default_role, item, fields)


def langchain_fields(item: dict[str, Any]) -> dict[str, Any] | None:
    """The message inside what LangChain's `dumpd` or `messages_to_dict` wrote."""
    inner = item.get("kwargs" if "lc" in item else "data")
    return (
        inner
        if isinstance(inner, dict) and not inner.keys().isdisjoint(("content", "message"))
        else None
    )


def has_failed(fields: Fields) -> bool:
    error = str(fields.get("error") or "")[:50].strip()
    if error not in MISSING and flag(error) is not False and not _NO_ERROR.fullmatch(error):
        return True
    return "status" in fields and bool(_FAILED_STATUS.fullmatch(str(fields["status"])))


def with_content(role: str, item: dict[str, Any], fields: Fields) -> Message:
    """The message, with the role changed to the reason if it showed the user no reply."""
    if role == ASSISTANT and (
        item.get("type") == "error"
        or (("error" in fields or "status" in fields) and has_failed(fields))
    ):
        return Message(FAILED, "", fields)
    if item.get("isThought"):  # Google AI Studio
        return Message("reasoning", "", fields)
    content = fields.get("text")
    text = content if type(content) is str else visible_text(content)
    if not text:
        audio = item.get("audio")
        spoken = audio.get("transcript") if isinstance(audio, dict) else None
        text = visible_text(item.get("refusal") or spoken)
    if role == ASSISTANT and (found := _NOT_PROSE.match(text)):
        return _unwrapped(found, fields)
    if (text and not text.isspace()) or role not in (ASSISTANT, USER):
        return Message(role, text, fields)
    if role == ASSISTANT and isinstance(content, dict) and "text" in USUAL.fields(content):
        return inner_message(content, fields)
    parts = content if isinstance(content, list) else [content]
    kinds = [_part_role(part) for part in parts if isinstance(part, dict)]
    if item.get("tool_calls") or item.get("function_call") or "tool call" in kinds:
        role = "tool call"
    elif "tool result" in kinds:
        role = "tool result"
    elif role == ASSISTANT:
        unknown = isinstance(content, dict) or ("text" not in fields and "refusal" not in item)
        stated = next((kind for kind in (FAILED, "reasoning") if kind in kinds), None)
        role = stated or (UNREADABLE if unknown else EMPTY)
    return Message(role, "", fields)


def _unwrapped(found: re.Match[str], fields: Fields) -> Message:
    """The reply inside a text that a program wrote, or the reason why there is none."""
    text, kind = found.string.strip(), found.lastgroup
    value: Any
    if kind == "graded":  # By promptfoo.
        value = _GRADERS_REASON.split(found.string[found.end() :])[0]
        return Message(ASSISTANT if value.strip() else EMPTY, value, fields)
    if kind == "repr":
        literals = _REPR_TEXT.findall(text[:2_000] if len(text) > 2**18 else text)
        parts = literals if "TextBlock(" in text else literals[:1]
        value = python_literal(f"[{','.join(part for part, _ in parts)}]") or None
    elif kind == "fenced":  # A model's JSON, unless it holds no reply: then it is a code sample.
        value = structured(text.removeprefix("```json").removesuffix("```"))
        if isinstance(value, dict) and (inner := inner_message(value, fields)).role == ASSISTANT:
            return inner
        return Message(ASSISTANT, found.string, fields)
    elif kind == "data":
        value = structured(f"[{text}]")
        if not isinstance(value, list):
            value = structured(text)
        elif len(value) == 1:
            value = value[0]
        if value is text:  # It only starts like data, unless it is cut off or holds objects.
            is_data = re.match(r"""\[?\s*\{\s*(['"])\w+\1:""", text)
            return Message(UNREADABLE if is_data else ASSISTANT, found.string, fields)
    else:
        return Message({"empty": EMPTY, "failed": FAILED}.get(str(kind), UNREADABLE), "", fields)
    if isinstance(value, dict):
        return inner_message(value, fields)
    if isinstance(value, list) and not visible_text(value):
        return Message(STRUCTURED, "", fields)
    if value is None:
        return Message(UNREADABLE, "", fields)
    return with_content(ASSISTANT, {}, fields | {"text": value})


def inner_message(value: dict[str, Any], fields: Fields) -> Message:
    """The reply in an object that stands in a reply's place."""
    own = USUAL.fields(value)
    if has_failed({"status": value.get("type")} | own) or value.get("success") is False:
        return Message(FAILED, "", fields)
    if "text" not in own and (inner := value.get("result") or value.get("data")):
        if isinstance(inner, dict):
            return inner_message(inner, fields)
        value = {"text": inner} if isinstance(inner, str) and " " in inner else value
    elif "text" not in own and (text := visible_text(value)):
        value = {"text": text}
    role, text, _ = read_message(value, USUAL, ASSISTANT)
    return Message(STRUCTURED if role == UNREADABLE else role, text, fields)


def visible_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        texts = list(filter(None, map(visible_text, content)))
        runs_on = len(texts) > 1 and (
            any(map(_is_inline, content)) or any(" " in (text[0], text[-1]) for text in texts)
        )
        return ("" if runs_on else "\n\n").join(texts)
    if not isinstance(content, dict):
        return str(content) if type(content) in (int, float) and content == content else ""
    kind = content.get("type", content.get("content_type"))
    shown = kind in _PLAIN_PARTS or any(
        kinds.fullmatch(str(kind)) for kinds in (_PROSE_PARTS, _STYLED_PARTS)
    )
    if content.get("thought") or not shown:
        return ""
    return next((visible_text(content[key]) for key in _PART_KEYS if content.get(key)), "")


def _is_inline(part: Any) -> bool:
    """Whether a sentence was cut here, as styles and citations do."""
    return isinstance(part, dict) and bool(
        part.keys() & {"style", "bold", "italic", "marks", "insert", "citationsContent"}
        or part.get("citations")
        or _STYLED_PARTS.fullmatch(str(part.get("type")))
    )


def _part_role(part: dict[str, Any]) -> str | None:
    # Bedrock and Gemini name a part's kind by its key.
    return typed_role(part) or next(filter(None, map(role_of, part)), None)


def typed_role(item: dict[str, Any]) -> str | None:
    kind = item.get("type")
    if kind == "constructor" and isinstance(path := item.get("id"), list) and path:
        kind = path[-1]  # LangChain names the class.
    if not isinstance(kind, str):
        return None
    if kind == "ChatMessage" or (kind == "chat" and "data" in item):  # Its role is inside.
        return OTHER
    if kind.endswith(("_call", "_tool_use", "_list_tools", "_approval_request")):
        return "tool call"
    return "tool result" if kind.endswith(("_call_output", "_tool_result")) else role_of(kind)
