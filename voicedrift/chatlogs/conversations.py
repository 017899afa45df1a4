"""A record that holds a list of messages: OpenAI chat, Anthropic, ShareGPT and their kin."""

from collections.abc import Iterable, Sequence
from typing import Any

from voicedrift.chatlogs.columns import Fields
from voicedrift.chatlogs.json_values import structured
from voicedrift.chatlogs.messages import ASSISTANT, OTHER, UNREADABLE, USER, Message, read_message
from voicedrift.chatlogs.reading import Reading, name
from voicedrift.chatlogs.records import Broken, Replies

NO_TEXT = "the message has no text under a known key; pass --column text=KEY"
UNKNOWN_SPEAKER = "Messages whose role is neither the assistant's nor the user's were skipped"
_INHERITED = ("conversation_id", "persona", "timestamp", "label", "drift", "model")


def read_conversation(items: list[Any], fields: Fields, position: str, reading: Reading) -> Replies:
    shared = inherited(fields, reading)
    messages = _with_named_speakers([read_message(item, reading.columns) for item in items])
    sharegpt = isinstance(items[0], dict) and "from" in items[0]
    reading.formats["ShareGPT" if sharegpt else "chat messages"] = None
    replies = [index for index, message in enumerate(messages) if message.role == ASSISTANT]
    if len(replies) == 1:
        shared["id"] = fields.get("id")
    if conversation_id := name(shared.get("conversation_id")):
        repeated = reading.history.repeats(conversation_id, messages)
        turns = {
            i: reading.history.next_turn(conversation_id) for i in replies if i not in repeated
        }
    else:
        new_id = name(fields.get("id")) or position
        thread, start = reading.history.follow(messages, name(shared.get("persona")), new_id)
        shared["conversation_id"] = thread.conversation_id
        news = [index for index in replies if index >= start]
        turns = {index: turn for turn, index in enumerate(news, thread.replies + 1)}
    yield from replies_among(enumerate(messages), shared, position, reading, turns)


def replies_among(
    messages: Iterable[tuple[int, Message]],
    shared: Fields,
    position: str,
    reading: Reading,
    turns: dict[int, int] | None = None,
) -> Replies:
    """The replies among indexed messages. If `turns` is given, those not in it are repeats."""
    prompt, turn = None, 0
    for index, message in messages:
        where = f"{position}, message {index + 1}"
        if message.role == UNREADABLE:
            yield Broken(where, NO_TEXT)
        elif message.role != ASSISTANT:
            prompt = message.text if message.role == USER else prompt
            skip(message, where, reading)
        elif turns is not None and index not in turns:
            reading.skipped["repeated history"] += 1
        else:
            turn = turns[index] if turns else turn + 1
            yield reading.reply(message.text, where, merged(shared, message, prompt), turn)


def skip(message: Message, position: str, reading: Reading) -> None:
    reading.skipped[message.role] += 1
    if message.role == OTHER and message.text:
        reading.note(UNKNOWN_SPEAKER, position, message.fields.get("role"))


def merged(shared: Fields, message: Message, prompt: Any) -> Fields:
    own = {field: value for field, value in message.fields.items() if value not in (None, "")}
    return {"persona": own.get("name"), **shared, **own, "prompt": prompt}


def inherited(fields: Fields, reading: Reading) -> Fields:
    """The fields of a record, or of its metadata, that hold for each message in it."""
    metadata = structured(fields.get("metadata"))
    scopes: Sequence[Fields] = [fields]
    if isinstance(metadata, dict):
        scopes = [reading.columns.fields(metadata), fields]
    return {
        field: scope[field]
        for scope in scopes
        for field in _INHERITED
        if scope.get(field) not in (None, "")
        # A column called "conversation" may be the messages themselves.
        and not (field == "conversation_id" and isinstance(structured(scope[field]), list))
    }


def _with_named_speakers(messages: list[Message]) -> list[Message]:
    """Where nobody is called the assistant, the characters speak under their own names."""
    if any(message.role == ASSISTANT for message in messages):
        return messages
    return [
        Message(ASSISTANT, message.text, {**message.fields, "persona": message.fields["role"]})
        if message.role == OTHER and message.text.strip() and message.fields.get("role")
        else message
        for message in messages
    ]
