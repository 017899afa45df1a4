"""Which conversation a request belongs to, told from its history.

A conversation is named after its first exchange, so every server gives it the same id. An app that
drops old turns opens with a later exchange; this process remembers whose those were.
"""

from collections import OrderedDict
from collections.abc import Sequence

from voicedrift.replies.store import hashed
from voicedrift.schemas import Message
from voicedrift.text import storable
from voicedrift.voice.prose import without_thoughts

_REMEMBERED = 100_000
_conversations: OrderedDict[str, str] = OrderedDict()


def of(caller: Sequence[str], history: Sequence[Message], reply: str) -> str:
    """`caller` is whatever else tells conversations apart. `history` holds only spoken turns."""
    turns = [*history, Message(role="assistant", content=reply)]
    # A greeting that comes before the user's first words is the same for everyone.
    answers = (at for at in range(1, len(turns)) if turns[at - 1].role != turns[at].role != "user")
    first = next(answers, len(turns) - 1)
    opening = _exchange(caller, turns[:first], turns[first].content)
    return _conversations.get(opening, opening)


def remember(
    caller: Sequence[str], history: Sequence[Message], shown: str, conversation_id: str
) -> None:
    _conversations.setdefault(_exchange(caller, history, shown), conversation_id)
    if len(_conversations) > _REMEMBERED:
        _conversations.popitem(last=False)


def _exchange(caller: Sequence[str], before: Sequence[Message], reply: str) -> str:
    # Apps send a reply back trimmed, and without its reasoning.
    said = (before[-1].content.strip() if before else ""), without_thoughts(reply)
    return "chat-" + hashed(*map(storable, (*caller, *said)))
