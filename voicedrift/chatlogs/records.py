"""What every reader yields."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class LoggedReply(NamedTuple):
    """Something the end user saw the assistant say."""

    text: str
    #: Where it stands in the log, such as "line 12" or "record 3, message 5".
    position: str
    id: str | None = None
    conversation_id: str | None = None
    #: The persona column, or the speaker's name.
    persona: str | None = None
    #: The user message that it answers.
    prompt: str | None = None
    #: ISO 8601, in UTC.
    timestamp: str | None = None
    #: True for in voice, False for off voice.
    label: bool | None = None
    #: The log's own number for it, or else its count among its conversation's replies, from 1.
    turn: int | None = None
    model: str | None = None


class Broken(NamedTuple):
    """A record that cannot be read. The rest of the log goes on."""

    position: str
    problem: str


class Record(NamedTuple):
    """A line, row or array item: parsed, but not yet understood."""

    position: str
    value: Any


Records = Iterator[Record | Broken]
Replies = Iterator[LoggedReply | Broken]
