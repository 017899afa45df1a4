"""The exports of particular products: where each keeps its messages, roles and text."""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from voicedrift.chatlogs.context import Context
from voicedrift.chatlogs.conversations import read_call, read_chat, read_in_turn
from voicedrift.chatlogs.fields import USUAL, Fields, flag, name, normalize
from voicedrift.chatlogs.json_records import parse, structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    FAILED,
    OTHER,
    SYSTEM,
    USER,
    Message,
    langchain_fields,
    read_message,
    role_of,
    side,
    typed_role,
    visible_text,
    with_content,
)
from voicedrift.chatlogs.records import Broken, Replies

Read = Callable[[Fields, str, Context], Replies]


class Product(NamedTuple):
    name: str
    #: A record needs one of these keys before `matches` is asked.
    keys: set[str]
    matches: Callable[[Fields], Any]
    read: Read
    #: Whether the items of a record's list can be read apart, and so need not be held together.
    streams: bool


PRODUCTS: list[Product] = []


def product(
    name: str, keys: str, matches: Callable[[Fields], Any], *, streams: bool = False
) -> Callable[[Read], Read]:
    def register(read: Read) -> Read:
        PRODUCTS.append(Product(name, set(keys.split()), matches, read, streams))
        return read

    return register


def at(value: Any, *path: str) -> Any:
    """What is under these keys, or None. A cell that holds JSON counts as that JSON."""
    for key in path:
        if type(value) is not dict and not (value and type(value := structured(value)) is dict):
            return None
        value = value.get(key)
    return value


def objects(value: Any) -> list[Fields]:
    return [x for x in value if isinstance(x, dict)] if isinstance(value, list) else []


def said(role: str | None, text: Any, **fields: Any) -> Message:
    return with_content(role or OTHER, {}, {"text": text, **fields})


def without(pattern: re.Pattern[str], content: Any) -> Any:
    return pattern.sub("", text) if (text := visible_text(content)) else content


def shown_branch(nodes: Fields, parent: str, leaf: Any, context: Context) -> list[Fields]:
    """The messages of a tree that the user saw: those above the leaf, oldest first."""
    branch: Fields = {}
    while isinstance(leaf, str) and leaf not in branch and isinstance(nodes.get(leaf), dict):
        branch[leaf] = nodes[leaf]
        leaf = nodes[leaf].get(parent)
    others = (node for key, node in nodes.items() if key not in branch)
    context.skipped.update("other branch" for node in others if at(node, parent))
    return list(reversed(branch.values()))


def last_branch(items: list[Fields], key: str, parent: str, context: Context) -> list[Fields]:
    """For a tree that names no leaf: the branch that was written in last, or else listed last."""
    parents = {name(item.get(key)): name(item.get(parent)) for item in items}
    ids = parents.keys() - {None}
    if ids.isdisjoint(parents.values()):
        return items
    times = {name(x.get(key)): str(x.get("created_at") or x.get("createdAt") or "") for x in items}
    newest: dict[str | None, str] = {}  # The latest time at or below each message.
    for start in sorted(times, key=times.__getitem__, reverse=True):
        node = start
        while node in parents and node not in newest:
            newest[node], node = times[start], parents[node]
    by_age = sorted(items, key=lambda item: newest[name(item.get(key))])
    last = {name(item.get(parent)): item for item in by_age}
    branch = []
    for root in dict.fromkeys(x for x in parents.values() if x not in ids):  # A gap leaves several.
        while item := last.pop(root, None):
            branch.append(item)
            root = name(item.get(key))
    context.skipped.update("other branch" for _ in items[len(branch) :])
    return branch


# Chat apps

# Citations and widgets, which the app draws as chips, are set off by private-use characters.
_CHATGPT_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]")


@product(
    "ChatGPT export",
    "mapping",
    lambda chat: isinstance(chat["mapping"], dict) and chat.keys() & {"current_node", "title"},
)
def _chatgpt(chat: Fields, position: str, context: Context) -> Replies:
    nodes = chat["mapping"]
    leaves = (key for key in reversed(nodes) if not at(nodes[key], "children"))
    branch = shown_branch(nodes, "parent", chat.get("current_node") or next(leaves, None), context)
    if nodes and not branch:
        yield Broken(position, "its current_node is not in its mapping")
    messages = map(_chatgpt_message, objects([node.get("message") for node in branch]))
    yield from read_chat(messages, chat, position, context)


def _chatgpt_message(item: Fields) -> Message:
    role, kind = role_of(item.get("author")), at(item, "content", "content_type")
    if at(item, "metadata", "is_visually_hidden_from_conversation"):
        role = "hidden node"
    elif role == ASSISTANT and item.get("recipient") not in (None, "all"):
        role = "tool call"
    elif kind in ("thoughts", "reasoning_recap") or item.get("channel") == "analysis":
        role = "reasoning"
    elif role == ASSISTANT and kind not in (None, "text", "multimodal_text"):
        role = "hidden node"
    text = without(_CHATGPT_WIDGET, at(item, "content", "parts"))
    if role == ASSISTANT and not visible_text(text):
        role = "hidden node"
    model = at(item, "metadata", "model_slug")
    return said(role, text, id=item.get("id"), timestamp=item.get("create_time"), model=model)


# Older exports keep hidden thinking, and the artifacts shown beside the chat, inside the text.
_CLAUDE_ASIDE = re.compile(r"<(antThinking|antArtifact)\b.*?(</\1>|\Z)\s*", re.DOTALL)


@product("Claude export", "chat_messages", lambda chat: isinstance(chat["chat_messages"], list))
def _claude(chat: Fields, position: str, context: Context) -> Replies:
    items = objects(chat["chat_messages"])
    if all(isinstance(item.get("created_at"), str) for item in items):
        items.sort(key=lambda item: item["created_at"])  # An edited prompt can stand out of order.
    if any("parent_message_uuid" in item for item in items):
        nodes, leaf = {str(x.get("uuid")): x for x in items}, chat.get("current_leaf_message_uuid")
        if str(leaf) in nodes:
            items = shown_branch(nodes, "parent_message_uuid", leaf, context)
        else:
            items = last_branch(items, "uuid", "parent_message_uuid", context)
    messages = (
        said(
            role_of(item.get("sender") or item.get("role")),
            # `text` also holds thinking and placeholders for tools, so the blocks come first.
            without(_CLAUDE_ASIDE, item.get("content") or item.get("text")),
            id=item.get("uuid"),
            timestamp=item.get("created_at"),
        )
        for item in items
    )
    yield from read_chat(messages, chat, position, context)


_OPEN_WEBUI_ASIDE = re.compile(
    r'<details type="(reasoning|tool_calls|code_interpreter)".*?(</details>|\Z)\s*', re.DOTALL
)


def _open_webui_history(chat: Fields) -> Any:
    history = at(chat, "chat", "history") or chat.get("history")  # The older form has no `chat`.
    return history if isinstance(history, dict) and type(history.get("messages")) is dict else None


@product("Open WebUI export", "chat history", _open_webui_history)
def _open_webui(chat: Fields, position: str, context: Context) -> Replies:
    history = _open_webui_history(chat)
    nodes = history["messages"]
    if str(history.get("currentId")) in nodes:
        branch = shown_branch(nodes, "parentId", history["currentId"], context)
    else:
        branch = last_branch(objects(list(nodes.values())), "id", "parentId", context)
    messages = (
        with_content(
            role_of(item.get("role")) or OTHER,
            item,
            USUAL.fields(item) | {"text": _open_webui_text(item)},
        )
        for item in branch
    )
    yield from read_chat(messages, chat, position, context)


def _open_webui_text(item: Fields) -> Any:
    """Since 0.10, a reply is among the items of `output`, and `content` may be empty."""
    shown = [x.get("content") for x in objects(item.get("output")) if x.get("type") == "message"]
    return visible_text(shown) or without(_OPEN_WEBUI_ASIDE, item.get("content"))


def _librechat_roots(chat: Fields) -> list[Fields]:
    roots = chat.get("messagesTree") or chat.get("messages")
    first = roots[0] if isinstance(roots, list) and roots else None
    return objects(roots) if isinstance(first, dict) and "isCreatedByUser" in first else []


@product("LibreChat export", "messages messagesTree", _librechat_roots)
def _librechat(chat: Fields, position: str, context: Context) -> Replies:
    items = _librechat_roots(chat)
    for item in items:  # The list grows as a nested export is flattened.
        parent = {"parentMessageId": item.get("messageId")}
        items.extend(child | parent for child in objects(item.get("children")))
    branch = last_branch(items, "messageId", "parentMessageId", context)
    messages = (
        with_content(
            USER if flag(item.get("isCreatedByUser")) else ASSISTANT,
            item,
            USUAL.fields(item) | {"text": item.get("content") or item.get("text")},
        )
        for item in branch
    )
    yield from read_chat(messages, chat, position, context)


@product("Google AI Studio", "chunkedPrompt", lambda chat: at(chat, "chunkedPrompt", "chunks"))
def _ai_studio(chat: Fields, position: str, context: Context) -> Replies:
    messages = (
        with_content(
            role_of(chunk.get("role")) or OTHER,
            chunk,
            {
                # Its parts are the pieces in which it was streamed.
                "text": chunk.get("text")
                or "".join(map(visible_text, objects(chunk.get("parts")))),
                "timestamp": chunk.get("createTime"),
                "error": chunk.get("errorMessage"),
            },
        )
        for chunk in objects(at(chat, "chunkedPrompt", "chunks"))
        if chunk.keys() & {"text", "parts", "errorMessage"}  # Others are files, images or code.
    )
    yield from read_chat(
        messages, chat | {"model": at(chat, "runSettings", "model")}, position, context
    )


@product(
    "SillyTavern chat",
    "mes chat_metadata create_date",
    lambda line: (
        line.keys()
        & ({"is_user", "send_date"} if "mes" in line else {"chat_metadata", "user_name"})
    ),
)
def _sillytavern(line: Fields, position: str, context: Context) -> Replies:
    if "mes" not in line:
        context.skipped["header"] += 1
        return
    role = USER if flag(line.get("is_user")) else ASSISTANT
    if flag(line.get("is_system")) or at(line, "extra", "type") == "narrator":
        role = SYSTEM
    if isinstance(swipes := line.get("swipes"), list):
        context.skipped.update("other swipe" for _ in swipes[1:])
    fields = {
        "conversation_id": context.prefix.removesuffix(", ") or PurePath(context.file).stem,
        "persona": line.get("name"),
        "timestamp": line.get("send_date"),
        "model": at(line, "extra", "model"),
        **context.columns.fields(line),
        "text": line["mes"].get("message") if isinstance(line["mes"], dict) else line["mes"],
    }
    yield from read_in_turn(with_content(role, {}, fields), position, context)


# Bot frameworks and messengers


@product("LangChain messages", "data kwargs", lambda x: typed_role(x) and langchain_fields(x))
def _langchain(item: Fields, position: str, context: Context) -> Replies:
    role, text, own = read_message(item, context.columns)
    message = Message(role, text, context.columns.fields(item) | {"id": None} | own)
    yield from read_in_turn(message, position, context)


_ACTIVITY_TYPE = re.compile(
    r"message(Update|Delete|Reaction)?|\w+Update|endOfConversation|event|invoke\w*|trace|typing"
    r"|delay|handoff|suggestion|command\w*|ping"
)


@product(
    "Bot Framework transcript",
    "recipient conversation channelId valueType",
    lambda activity: (
        _ACTIVITY_TYPE.fullmatch(str(activity.get("type"))[:50])
        and (isinstance(activity.get("from"), dict) or activity["type"] != "message")
    ),
)
def _bot_framework(activity: Fields, position: str, context: Context) -> Replies:
    fields = context.columns.fields(activity) | {"text": activity.get("text")}
    # Channels often state the role of only one end.
    opposite = {USER: ASSISTANT, ASSISTANT: USER}.get(role_of(activity.get("recipient")) or "")
    numbered = {"0": ASSISTANT, "1": USER}.get(str(at(activity, "from", "role")))  # Copilot Studio
    role = side(fields, context.columns) or opposite or numbered
    if activity.get("type") not in ("message", "messageUpdate") or not fields["text"]:
        context.skipped["event or card"] += 1
    elif role:
        yield from read_in_turn(with_content(role, {}, fields), position, context)
    else:
        yield Broken(position, "its sender has no role; pass --assistant with the bot's name or id")


@product(
    "Copilot Studio transcripts",
    "conversationtranscriptid ConversationTranscriptId CONVERSATIONTRANSCRIPTID",
    bool,
)
def _copilot_studio(row: Fields, position: str, context: Context) -> Replies:
    row = {normalize(key): value for key, value in row.items()}
    chat = {"conversation": row["conversationtranscriptid"]}
    if not (activities := objects(at(row, "content", "activities"))):
        yield Broken(position, "its content has no activities, or is cut off")
    for number, activity in enumerate(activities, 1):
        yield from _bot_framework(chat | activity, f"{position}, activity {number}", context)


def _is_rasa(record: Fields) -> bool:
    kind = record.get("event") or record.get("type_name") or at(record, "data", "event")
    # Apps add events of their own, but only the two sides' events have a text.
    return isinstance(kind, str) and bool(
        role_of(kind) or "text" not in USUAL.fields(record) or "value" in record
    )


@product("Rasa tracker", "sender_id", _is_rasa)
def _rasa(record: Fields, position: str, context: Context) -> Replies:
    # The SQL tracker store and event broker keep each event as JSON in a column.
    event = record if "event" in record else record.get("data")
    role = role_of(at(event, "event"))
    if role and (text := at(event, "text") or USUAL.fields(record).get("text")):
        own = {"text": text, "conversation_id": record["sender_id"]}
        message = with_content(role, {}, context.columns.fields(record) | own)
        # A tracker that is saved again repeats its events, which have a time but no id.
        if role == USER or not context.is_duplicate(at(event, "timestamp"), message.text, own):
            yield from read_in_turn(message, position, context)
    else:
        context.skipped["event or card"] += 1


@product("Telegram export", "messages", lambda chat: chat.get("type") == "bot_chat")
def _telegram(chat: Fields, position: str, context: Context) -> Replies:
    bot = f"user{name(chat.get('id'))}"
    messages = (
        with_content(ASSISTANT if item.get("from_id") == bot else USER, {}, USUAL.fields(item))
        for item in objects(chat["messages"])
        if item.get("type") == "message"
    )
    yield from read_chat(messages, chat, position, context)


@product("Intercom conversations", "conversation_parts", lambda chat: "source" in chat)
def _intercom(chat: Fields, position: str, context: Context) -> Replies:
    parts = objects(at(chat, "conversation_parts", "conversation_parts"))
    messages = (
        said(
            side({"role": part.get("author")}, context.columns),
            _html_text(part["body"]),
            id=part.get("id"),
            timestamp=part.get("created_at"),
        )
        for part in objects([chat["source"], *parts])
        if isinstance(part.get("body"), str) and not str(part.get("part_type")).startswith("note")
    )
    yield from read_chat(messages, chat, position, context)


def _html_text(body: str) -> str:
    lines = re.sub(r"<br ?/?>|</li>", "\n", body.replace("</p>", "\n\n"))
    return html.unescape(re.sub(r"</?\w[^<>]*>", "", lines)).strip()


# Tracing tools

_LANGFUSE_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


@product(
    "Langfuse observations",
    "type Type TYPE",
    lambda row: (
        (row.get("type") or row.get("Type") or row.get("TYPE")) in _LANGFUSE_TYPES
        and not {"output", "traceid"}.isdisjoint(map(normalize, row))
    ),
)
def _langfuse(row: Fields, position: str, context: Context) -> Replies:
    # The API writes startTime, exports write start_time, and a spreadsheet may write Start Time.
    cells = {normalize(key): value for key, value in row.items()}
    if cells["type"] != "GENERATION":
        context.skipped["not a generation"] += 1
    elif cells.get("level") == "ERROR":
        context.skipped[FAILED] += 1
    else:
        fields = context.columns.fields(row)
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


@product("LangSmith runs", "run_type", lambda run: run.keys() & {"inputs", "outputs"})
def _langsmith(run: Fields, position: str, context: Context) -> Replies:
    """A trace's reply is its root run's output; in a log where none has one, its LLM runs'."""
    parent = name(run.get("parent_run_id"))
    trace = name(run.get("trace_id")) or parent or name(run.get("id")) or position
    kind = normalize(str(run["run_type"]))
    is_root = kind == "chain" and not parent
    if not is_root and (kind != "llm" or (parent and context.roots_reply)):
        context.skipped["inner step"] += 1
    else:
        metadata = at(run, "extra", "metadata")
        fields = context.columns.fields(run) | {"trace": trace, "metadata": metadata}
        fields.setdefault("model", at(metadata, "ls_model_name"))
        if "conversation_id" not in context.columns.chosen:
            fields["conversation_id"] = run.get("thread_id")  # Its `session_id` is its project.
        duplicates = context.skipped["duplicate"]
        replies = list(read_call(run.get("inputs"), run.get("outputs"), fields, position, context))
        context.roots_reply |= is_root and bool(
            replies or context.skipped["duplicate"] > duplicates
        )
        yield from replies
    for number, child in enumerate(objects(run.get("child_runs")), 1):
        child = {"run_type": None, "trace_id": trace, "parent_run_id": trace} | child
        yield from _langsmith(child, f"{position}, run {number}", context)


_OTLP_LISTS = (
    "resourceSpans batches scopeSpans instrumentationLibrarySpans spans "
    "resourceLogs scopeLogs logRecords"
)
_SPAN_IDS = {"spanId", "span_id", "spanID", "context"}
# As OpenLLMetry and OpenInference spell them.
_INDEXED_MESSAGE = re.compile(
    r"(?:gen_ai|llm)\.(?:(prompt|input_messages)|completion|output_messages)\.(\d{1,6})"
    r"\.(?:message\.)?(role|content|tool_calls)(?:$|(?<=calls))"
)


def _spans(record: Fields) -> Iterator[Fields]:
    """The spans and log records in an OTLP envelope; or the record itself, if it is one."""
    for key in record.keys() & _OTLP_LISTS.split():
        for inner in objects(record[key]):
            yield from _spans(inner)
    if record.keys() & {"attributes", "tags"} and (record.keys() & _SPAN_IDS or _is_gen_ai(record)):
        yield record


def _is_gen_ai(span: Fields) -> bool:
    return any(key.startswith("gen_ai.") for key in _attributes(span))


def _is_opentelemetry(record: Fields) -> bool:
    if next(_spans(record), None) is None:
        return bool(record.keys() & {"resourceSpans", "scopeSpans"})
    if USUAL.fields(record).keys() & {"text", "messages"}:
        return bool(record.keys() & _SPAN_IDS) and _is_gen_ai(record)
    return True


@product("OpenTelemetry spans", f"{_OTLP_LISTS} attributes tags", _is_opentelemetry, streams=True)
def _opentelemetry(record: Fields, position: str, context: Context) -> Replies:
    for number, span in enumerate(_spans(record), 1):
        found = _attributes(span)
        request, response = _gen_ai_messages(span, found)
        fields = {
            "id": span.get("spanId") or span.get("span_id") or at(span, "context", "span_id"),
            "trace": span.get("traceId") or span.get("trace_id") or at(span, "context", "trace_id"),
            "conversation_id": found.get("gen_ai.conversation.id") or found.get("session.id"),
            "model": found.get("gen_ai.response.model") or found.get("gen_ai.request.model"),
            "timestamp": span.get("startTimeUnixNano") or span.get("start_time"),
        }
        status = at(span, "status", "code") or at(span, "status", "status_code")
        failed = status in (2, "STATUS_CODE_ERROR", "ERROR") or found.get("error.type")
        if failed and fields["model"]:
            context.skipped[FAILED] += 1
        elif response:
            where = position if span is record else f"{position}, span {number}"
            yield from read_call(request, response, fields, where, context)
        else:
            context.skipped["span without output messages"] += 1


def _gen_ai_messages(span: Fields, found: Fields) -> tuple[Any, Any]:
    """The request and response, as any version of the GenAI conventions records them."""
    events: dict[str, list[Any]] = {"prompt": [], "completion": []}
    for event in objects(span.get("events")):
        own = _attributes(event)
        if event.get("name") == "gen_ai.choice":
            events["completion"].append(own.get("message"))
        elif event.get("name") == "gen_ai.user.message":
            events["prompt"].append({"role": "user", "content": own.get("content")})
        else:
            found.update(own)
    if "gen_ai.choice" in (span.get("eventName"), found.get("event.name")):
        events["completion"].append(at(_otlp_value(span.get("body")), "message"))
    indexed: dict[tuple[str, int], Fields] = {}
    for key, value in found.items():
        if part := _INDEXED_MESSAGE.match(key):
            kind = "prompt" if part[1] else "completion"
            indexed.setdefault((kind, int(part[2])), {"content": None})[part[3]] = value
    for (kind, _), message in sorted(indexed.items()):
        events[kind].append({"role": "user" if kind == "prompt" else "assistant"} | message)
    choices = [
        {"message": each if isinstance(each, dict) else {"content": each}}
        for each in events["completion"]
    ]
    return (
        found.get("gen_ai.input.messages") or found.get("gen_ai.prompt") or events["prompt"],
        found.get("gen_ai.output.messages")
        or found.get("gen_ai.completion")
        or found.get("ai.response.text")  # Vercel's AI SDK
        or (choices and {"choices": choices}),
    )


def _attributes(span: Fields) -> Fields:
    found = structured(span.get("attributes") or span.get("tags"))  # Jaeger calls them tags.
    if isinstance(found, dict):
        return dict(found)
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in objects(found)}


def _otlp_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "kvlistValue" in value:
        return _attributes({"attributes": at(value, "kvlistValue", "values")})
    if "arrayValue" in value:
        return [_otlp_value(each) for each in objects(at(value, "arrayValue", "values"))]
    return next(iter(value.values()), None)


@product("Bedrock invocation log", "schemaType", lambda x: x["schemaType"] == "ModelInvocationLog")
def _bedrock(entry: Fields, position: str, context: Context) -> Replies:
    fields = context.columns.fields(entry) | {"metadata": entry.get("requestMetadata")}
    request, response = at(entry, "input", "inputBodyJson"), at(entry, "output", "outputBodyJson")
    if isinstance(response, list):  # Streamed from InvokeModel.
        events = (event.get("contentBlockDelta", event) for event in objects(response))
        pieces = objects([at(event, "delta") or event for event in events])
        response = "".join(visible_text(USUAL.fields(piece).get("text")) for piece in pieces)
    elif choices := at(response, "results") or at(response, "outputs"):  # Titan, Mistral
        response = {"choices": choices}
    yield from read_call(request, response, fields, position, context)
