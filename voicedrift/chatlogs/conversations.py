"""Replies among messages: in a whole conversation, one message a record, or an API call."""

from collections.abc import Iterable
from typing import Any

from voicedrift import limits
from voicedrift.chatlogs.context import Context, UnknownSide
from voicedrift.chatlogs.fields import REPLY_KEYS, Columns, Fields, listed, name, normalize
from voicedrift.chatlogs.json_records import structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    FAILED,
    OTHER,
    UNANSWERED,
    UNREADABLE,
    USER,
    Message,
    has_failed,
    inner_message,
    langchain_fields,
    message_list,
    read_message,
    side,
    speaker_name,
    visible_text,
    with_content,
)
from voicedrift.chatlogs.records import Broken, Replies

NO_TEXT = "the message has no text under a known key; pass --column text=KEY"
UNKNOWN_SPEAKER = "Messages of unknown speakers were skipped; --assistant NAME reads them"
_INHERITED = {"conversation_id", "persona", "timestamp", "label", "drift", "model"}


def read_conversation(items: list[Any], fields: Fields, position: str, context: Context) -> Replies:
    shared = inherited(fields, context)
    messages = [read_message(item, context.columns) for item in items]
    messages = _with_named_speakers(messages, context)
    sharegpt = isinstance(items[0], dict) and "from" in items[0]
    context.formats["ShareGPT" if sharegpt else "chat messages"] = None
    replies = [index for index, message in enumerate(messages) if message.role == ASSISTANT]
    if messages[-1].role == USER and (has_failed(fields) or not replies):
        context.skipped[FAILED if has_failed(fields) else UNANSWERED] += 1
    shared["record_id"] = name(fields.get("id"))
    if len(replies) == 1:
        shared["id"] = fields.get("id")
    if conversation_id := name(shared.get("conversation_id")):
        repeated = context.history.repeats(conversation_id, messages)
        turns = {
            i: context.history.next_turn(conversation_id) for i in replies if i not in repeated
        }
    else:
        new_id = name(fields.get("id")) or position
        thread, start = context.history.follow(messages, name(shared.get("persona")), new_id)
        shared["conversation_id"] = thread.conversation_id
        new = [index for index in replies if index >= start]
        turns = {index: turn for turn, index in enumerate(new, thread.replies + 1)}
    if len(turns) == 1 and "turn" in fields:
        shared["turn"] = fields["turn"]
    yield from _replies_among(messages, shared, position, context, turns)


def read_chat(
    messages: Iterable[Message], chat: Fields, position: str, context: Context
) -> Replies:
    """Read a product's export of one conversation, which repeats nothing of another."""
    fields = context.columns.fields(chat)
    shared = inherited(fields, context)
    shared.setdefault("conversation_id", fields.get("id") or position)
    return _replies_among(messages, shared, position, context)


def read_in_turn(message: Message, position: str, context: Context) -> Replies:
    """Read a message whose prompt and turn follow from the records before it."""
    fields, history = message.fields, context.history
    conversation_id = name(fields["conversation_id"]) if "conversation_id" in fields else None
    if message.role == UNREADABLE:
        yield Broken(position, NO_TEXT)
    elif message.role != ASSISTANT:
        if message.role == USER:
            history.asked(conversation_id or context.file, message.text)
        skip(message, position, context)
    elif not context.is_duplicate(fields.get("id"), message.text, fields):
        asked = None if fields.get("prompt") else history.prompt(conversation_id or context.file)
        turn = history.next_turn(conversation_id) if conversation_id else None
        yield context.reply(message.text, position, fields, turn, asked)


def _replies_among(
    messages: Iterable[Message],
    shared: Fields,
    position: str,
    context: Context,
    turns: dict[int, int] | None = None,
) -> Replies:
    """The replies among messages. If `turns` is given, those not in it are repeats."""
    prompt, turn = None, 0
    for index, message in enumerate(messages):
        if message.role == USER:
            prompt = message.text
            context.skipped[USER] += 1
            continue
        where = f"{position}, message {index + 1}"
        if message.role == UNREADABLE:
            yield Broken(where, NO_TEXT)
        elif message.role != ASSISTANT:
            skip(message, where, context)
        elif turns is not None and index not in turns:
            context.skipped["repeated history"] += 1
        else:
            own, record = merged(shared, message, prompt), shared.get("record_id")
            id = own.get("id") or (record and f"{record}/{index}")
            if context.is_duplicate(id, message.text, own):
                continue
            if turns:
                yield context.reply(message.text, where, own, turns[index], own.pop("prompt"))
            else:  # An export's own order is sure, whatever its clocks say.
                turn += 1
                yield context.reply(message.text, where, {"turn": turn} | own)


def skip(message: Message, position: str, context: Context) -> None:
    context.skipped[message.role] += 1
    if message.role == OTHER and message.text:
        context.note(UNKNOWN_SPEAKER, position, speaker_name(message.fields.get("role")))


def merged(shared: Fields, message: Message, prompt: Any) -> Fields:
    own = {field: value for field, value in message.fields.items() if value not in (None, "")}
    return {"persona": own.get("name"), **shared, **own, "prompt": prompt}


def inherited(fields: Fields, context: Context) -> Fields:
    """The fields of a record, or of its metadata, that hold for each message in it."""
    found: Fields = {}
    scopes = [fields]
    if "metadata" in fields and isinstance(metadata := structured(fields["metadata"]), dict):
        scopes.insert(0, context.columns.fields(metadata))
    for scope in scopes:
        for field in _INHERITED.intersection(scope):
            value = scope[field]
            # A column called "conversation" may be the messages themselves.
            if field == "conversation_id" and isinstance(structured(value), list):
                continue
            if type(value) in (dict, list) or (type(value) is str and len(value) > limits.ID_CHARS):
                value = name(value)  # Shortened once, and not for each message.
            if value not in (None, ""):
                found[field] = value
    return found


def _with_named_speakers(messages: list[Message], context: Context) -> list[Message]:
    """Where nobody is called the assistant, the characters speak under their own names."""
    if OTHER not in [message.role for message in messages]:
        return messages
    sides = {side(message.fields, context.columns) or message.role for message in messages}
    if ASSISTANT in sides or context.columns.assistants:
        return messages
    names = {speaker_name(m.fields.get("role")) or "": None for m in messages if m.role == OTHER}
    if USER not in sides and len(names) > 1 and not context.by_name:
        raise UnknownSide(
            f"{context.file} has a chat of {listed(names)}, and does not say which is the "
            "assistant; pass --assistant NAME."
        )
    return [
        with_content(ASSISTANT, {}, {**message.fields, "persona": speaker})
        if message.role == OTHER and (speaker := speaker_name(message.fields.get("role")))
        else message
        for message in messages
    ]


_ENVELOPES = ("response", "result", "body")
_FAILED = [Message(FAILED, "", {})]


def response_format(value: Any) -> str | None:
    """The API whose response this is, perhaps inside an envelope such as a batch result."""
    if not isinstance(value, dict):
        return None
    if _holds(value.get("choices"), ("message", "delta", "finish_reason")):
        return "OpenAI chat completions"
    if value.get("object") == "response" or _holds(value.get("output"), ("type",)):
        return "OpenAI Responses API"
    if value.get("type") == "message" and "stop_reason" in value:
        return "Anthropic messages"
    if _holds(value.get("candidates"), ("content",)):
        return "Gemini responses"
    if "stopReason" in value and isinstance(value.get("output"), dict):
        return "Bedrock Converse"
    if "custom_id" in value and isinstance(value.get("result"), dict):
        return "Anthropic batch output"
    if "custom_id" in value and "response" in value and not isinstance(value["response"], str):
        return "OpenAI batch output"
    return None


def read_call(
    request: Any, response: Any, fields: Fields, position: str, context: Context
) -> Replies:
    shared: Fields = {}
    history = _request_messages(request, shared, context)
    failed = has_failed(fields)
    answers = _FAILED if failed else _response_messages(structured(response), shared, context)
    shared |= inherited(fields, context)
    shared["id"] = name(fields.get("id")) or shared.get("id")
    if "turn" in fields:
        shared["turn"] = fields["turn"]
    for message in history:
        context.skipped["repeated history" if message.role == ASSISTANT else message.role] += 1
    prompt = fields.get("prompt")
    if not prompt or prompt is request or not isinstance(structured(prompt), str):
        prompt = next((m.text for m in reversed(history) if m.role == USER), None)
    texts = [answer.text for answer in answers if answer.role == ASSISTANT]
    # The steps of a trace hand the same reply upwards, each under an id of its own.
    if texts and (id := fields.get("trace") or shared["id"]):
        own = {} if fields.get("trace") else {"turn": len(history), "prompt": prompt} | shared
        if context.is_duplicate(id, "".join(texts), own):
            return
    turn = _place(history, answers, shared, position, context)
    for number, message in enumerate(answers, 1):
        where = f"{position}, message {number}" if len(answers) > 1 else position
        if message.role == UNREADABLE:
            yield Broken(where, NO_TEXT)
        elif message.role != ASSISTANT:
            skip(message, where, context)
        else:
            own = merged(shared, message, prompt)
            if shared["id"]:
                own["id"] = f"{shared['id']}/{number}" if len(texts) > 1 else shared["id"]
            yield context.reply(message.text, where, own, turn)


def _place(
    history: list[Message], answers: list[Message], shared: Fields, position: str, context: Context
) -> int | None:
    """The reply's turn. Names its conversation in `shared` if the log does not."""
    replies = [message for message in answers if message.role == ASSISTANT][:1]
    earlier = sum(message.role == ASSISTANT for message in history)
    if conversation_id := name(shared.get("conversation_id")):
        if earlier or not replies:
            shared.setdefault("turn", earlier + 1)  # The request itself says so.
            return earlier + 1
        return context.history.next_turn(conversation_id)
    if not history:
        return None
    persona = name(shared.get("persona"))
    thread, _ = context.history.follow(history + replies, persona, position)
    shared["conversation_id"] = thread.conversation_id
    return max(earlier, thread.replies) + 1


def _request_messages(request: Any, shared: Fields, context: Context) -> list[Message]:
    request = structured(request)
    if isinstance(request, dict):
        fields = context.columns.fields(request)
        shared |= inherited(fields, context)
        inner = fields.get("messages") or fields.get("request") or fields.get("prompt")
        if "role" in fields:
            inner = [request]
        elif isinstance(inner, dict) and "id" in inner:  # The Responses API's `conversation`.
            inner = fields.get("request")
        return _request_messages(inner, shared, context)
    if isinstance(request, list) and len(request) == 1 and isinstance(request[0], list):
        request = request[0]  # LangChain sends a batch of one.
    if items := message_list(request, context.columns):
        return [read_message(item, context.columns) for item in items]
    return [Message(USER, request, {})] if isinstance(request, str) and request else []


def _response_messages(response: Any, shared: Fields, context: Context) -> list[Message]:
    columns = context.columns
    if not isinstance(response, dict):
        return _output_messages(response, columns)
    fields = columns.fields(response)
    shared |= inherited(fields, context)
    shared["id"] = fields.get("id") or shared.get("id")
    if "role" in fields or "tool_calls" in response or "lc" in response:
        return [read_message(response, columns, ASSISTANT)]
    if isinstance(choices := response.get("choices") or response.get("candidates"), list):
        return [_choice(choice, columns) for choice in choices]
    if isinstance(batches := response.get("generations"), list):  # LangChain
        each = (one for batch in batches for one in (batch if type(batch) is list else [batch]))
        return [_choice(one, columns) for one in each]
    if isinstance(output := response.get("output"), dict):
        return _response_messages(output, shared, context)
    if output:
        return _output_messages(output, columns)
    if has_failed(fields) or response.get("type") in ("errored", "canceled", "expired"):
        return _FAILED
    # Beside an answer, a list of messages is the history that the chain was given.
    has_answer = any(value and normalize(key) in REPLY_KEYS for key, value in response.items())
    if not has_answer and (items := message_list(fields.get("messages"), columns)):
        return _output_messages(items, columns)
    for inner in (*map(response.get, _ENVELOPES), fields.get("text")):
        if isinstance(inner, dict) and response.get("object") != "response":
            return _response_messages(inner, shared, context)
    if "text" in fields:
        return [with_content(ASSISTANT, response, {"text": visible_text(fields["text"])})]
    return [inner_message(response, {})]


def _output_messages(output: Any, columns: Columns) -> list[Message]:
    items = message_list(output, columns)
    if not items or any(isinstance(item, dict) and item.get("type") == "text" for item in items):
        return [with_content(ASSISTANT, {}, {"text": output})]
    messages = [read_message(item, columns, ASSISTANT) for item in items]
    # Agent frameworks return the whole conversation; the new part follows the last prompt.
    asked = max((i for i, message in enumerate(messages) if message.role == USER), default=-1)
    return [
        message._replace(role="repeated history") if index < asked else message
        for index, message in enumerate(messages)
    ]


def _choice(choice: Any, columns: Columns) -> Message:
    if not isinstance(choice, dict):
        return Message(UNREADABLE, "", {})
    if "delta" in choice and not choice.get("message"):
        return Message("stream chunk", "", {})
    choice = langchain_fields(choice) or choice
    inner = (value for key in ("message", "content") if isinstance(value := choice.get(key), dict))
    return read_message(next(inner, choice), columns, ASSISTANT)


def _holds(items: Any, keys: tuple[str, ...]) -> bool:
    first = items[0] if isinstance(items, list) and items else None
    return isinstance(first, dict) and any(key in first for key in keys)
