"""A logged API call: OpenAI chat completions, Responses and batches, Anthropic messages.

The reply is the response. The request only tells its prompt, turn and conversation.
"""

from typing import Any

from voicedrift.chatlogs.columns import Columns, Fields
from voicedrift.chatlogs.conversations import NO_TEXT, inherited, merged, skip
from voicedrift.chatlogs.json_values import structured
from voicedrift.chatlogs.messages import (
    ASSISTANT,
    UNREADABLE,
    USER,
    Message,
    message_list,
    read_message,
    visible_text,
    with_content,
)
from voicedrift.chatlogs.reading import Reading, name
from voicedrift.chatlogs.records import Broken, Replies

_ENVELOPES = ("response", "result", "body")
_FAILED = [Message("failed request", "", {})]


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
    if "custom_id" in value and isinstance(value.get("result"), dict):
        return "Anthropic batch output"
    if "custom_id" in value and "response" in value and not isinstance(value["response"], str):
        return "OpenAI batch output"
    return None


def read_call(
    request: Any, response: Any, fields: Fields, position: str, reading: Reading
) -> Replies:
    shared: Fields = {}
    history = _request_messages(request, shared, reading)
    answers = _response_messages(structured(response), shared, reading)
    shared |= inherited(fields, reading)
    shared["id"] = name(fields.get("id")) or shared.get("id")
    for message in history:
        reading.skipped["repeated history" if message.role == ASSISTANT else message.role] += 1
    prompt = fields.get("prompt")
    if not prompt or prompt is request or not isinstance(structured(prompt), str):
        prompt = next((m.text for m in reversed(history) if m.role == USER), None)
    turn = _place(history, answers, shared, position, reading)
    for number, message in enumerate(answers, 1):
        where = f"{position}, message {number}" if len(answers) > 1 else position
        if message.role == UNREADABLE:
            yield Broken(where, NO_TEXT)
        elif message.role != ASSISTANT:
            skip(message, where, reading)
        else:
            own = merged(shared, message, prompt)
            if shared["id"]:
                several = sum(answer.role == ASSISTANT for answer in answers[:1000]) > 1
                own["id"] = f"{shared['id']}/{number}" if several else shared["id"]
            yield reading.reply(message.text, where, own, turn)


def _place(
    history: list[Message], answers: list[Message], shared: Fields, position: str, reading: Reading
) -> int | None:
    """The reply's turn. Names its conversation in `shared` if the log does not."""
    replies = [message for message in answers if message.role == ASSISTANT][:1]
    earlier = sum(message.role == ASSISTANT for message in history)
    if conversation_id := name(shared.get("conversation_id")):
        if earlier or not replies or reading.newest_first:
            return earlier + 1
        return reading.history.next_turn(conversation_id)
    if not history:
        return None
    persona = name(shared.get("persona"))
    thread, _ = reading.history.follow(history + replies, persona, position)
    shared["conversation_id"] = thread.conversation_id
    return max(earlier, thread.replies) + 1


def _request_messages(request: Any, shared: Fields, reading: Reading) -> list[Message]:
    request = structured(request)
    if isinstance(request, dict):
        fields = reading.columns.fields(request)
        shared |= inherited(fields, reading)
        inner = fields.get("messages") or fields.get("request") or fields.get("prompt")
        if "role" in fields:
            inner = [request]
        elif isinstance(inner, dict) and "id" in inner:  # The Responses API's `conversation`.
            inner = fields.get("request")
        return _request_messages(inner, shared, reading)
    if items := message_list(request, reading.columns):
        return [read_message(item, reading.columns) for item in items]
    return [Message(USER, request, {})] if isinstance(request, str) and request else []


def _response_messages(response: Any, shared: Fields, reading: Reading) -> list[Message]:
    columns = reading.columns
    if not isinstance(response, dict):
        return _output_messages(response, columns)
    fields = columns.fields(response)
    shared |= inherited(fields, reading)
    shared["id"] = fields.get("id") or shared.get("id")
    if "role" in fields or "tool_calls" in response:
        return [read_message(response, columns, ASSISTANT)]
    if isinstance(choices := response.get("choices") or response.get("candidates"), list):
        return [_choice(choice, columns) for choice in choices]
    if response.get("output"):
        return _output_messages(response["output"], columns)
    if response.get("error") or response.get("type") in ("errored", "canceled", "expired"):
        return _FAILED
    if items := message_list(fields.get("messages"), columns):
        return _output_messages(items, columns)
    for inner in (*map(response.get, _ENVELOPES), fields.get("text")):
        if isinstance(inner, dict) and response.get("object") != "response":
            return _response_messages(inner, shared, reading)
    if "text" in fields:
        return [with_content(ASSISTANT, response, {"text": visible_text(fields["text"])})]
    return [Message("structured output", "", {})]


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
    return read_message(
        choice.get("message") or choice.get("content") or choice, columns, ASSISTANT
    )


def _holds(items: Any, keys: tuple[str, ...]) -> bool:
    first = items[0] if isinstance(items, list) and items else None
    return isinstance(first, dict) and any(key in first for key in keys)
