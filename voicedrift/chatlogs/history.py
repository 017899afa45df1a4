"""What earlier records said, for logs whose records repeat or continue each other."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from voicedrift import limits
from voicedrift.chatlogs.messages import ASSISTANT, USER, Message

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Keeps at least the last `room` keys set, and at most twice as many."""

    def __init__(self, room: int = 100_000) -> None:
        self._room = room
        self._used = 0
        self._new: dict[Hashable, Value] = {}
        self._old: dict[Hashable, Value] = {}

    def get(self, key: Hashable) -> Value | None:
        return self._new.get(key) if key in self._new else self._old.get(key)

    def set(self, key: Hashable, value: Value, extra_room: int = 0) -> None:
        self._used += (key not in self._new) + extra_room
        if self._used > self._room:
            self._old, self._new, self._used = self._new, {}, 1 + extra_room
        self._new[key] = value

    def add(self, key: Hashable, value: Value) -> bool:
        """Set a key that is not there. Returns whether it was new."""
        if key in self._new or key in self._old:
            return False
        self.set(key, value)
        return True

    def pop(self, key: Hashable) -> Value | None:
        older = self._old.pop(key, None)
        return self._new.pop(key, older)


class Order:
    """Whether each conversation's replies come oldest first, as counting turns assumes."""

    def __init__(self) -> None:
        self._latest: Recent[str] = Recent()
        #: Over zero once more than one reply in four has come before the one above it.
        self.disorder = 0

    def holds(self, conversation_id: str, mark: str) -> bool:
        """`mark` is the reply's turn or time, as text that sorts."""
        key = hash(conversation_id)
        before = self._latest.get(key) or mark
        self._latest.set(key, mark)
        self.disorder += 3 * (mark < before) - (mark > before)
        return mark >= before and self.disorder <= 0


class Thread(NamedTuple):
    conversation_id: str
    #: How many replies it has had.
    replies: int


class History:
    def __init__(self) -> None:
        # The conversations whose latest record had these words. Several may share them.
        self._ends: Recent[list[Thread]] = Recent()
        # Per exchange of a named conversation: whether it has yet ended a record of its own.
        self._exchanges: Recent[bool] = Recent()
        self._turns: Recent[int] = Recent()
        self._prompts: Recent[str] = Recent()

    def asked(self, conversation_id: str, prompt: str) -> None:
        kept = prompt[: limits.PROMPT_CHARS + 1]
        self._prompts.set(hash(conversation_id), kept, extra_room=len(kept) // 100)

    def prompt(self, conversation_id: str) -> str | None:
        return self._prompts.get(hash(conversation_id))

    def next_turn(self, conversation_id: str) -> int:
        key = hash(conversation_id)
        turn = (self._turns.get(key) or 0) + 1
        self._turns.set(key, turn)
        return turn

    def repeats(self, conversation_id: str, messages: Sequence[Message]) -> set[int]:
        """The indexes of the replies that a named conversation has already had."""
        said = _said(messages)
        replies = [index for index in said if messages[index].role == ASSISTANT]
        # A lone exchange carries no history: if it comes again, it was said again.
        lone = len(replies) == 1 and replies[0] == said[-1]
        times: Counter[int] = Counter()
        repeated, prompt = set(), ""
        for index in said:
            message = messages[index]
            if message.role == USER:
                prompt = message.text.strip()
                continue
            exchange = hash((conversation_id, prompt, message.text.strip()))
            times[exchange] += 1
            key = hash((exchange, times[exchange]))
            stood_alone = self._exchanges.get(key)
            if stood_alone is not None and not (lone and stood_alone):
                repeated.add(index)
            self._exchanges.set(key, lone or bool(stood_alone))
        return repeated

    def follow(
        self, messages: Sequence[Message], persona: str | None, new_id: str
    ) -> tuple[Thread, int]:
        """Place a record without a conversation id: its thread so far, and where it is new.

        It continues an earlier record only if it starts with the whole of that record, and each
        record is continued once. So conversations that merely open alike stay apart.
        """
        said = _said(messages)
        words = [hash((messages[i].role, messages[i].text.strip())) for i in said]
        starts = _running_hashes(words, persona)
        thread, known = Thread(new_id, 0), 0
        for length in range(len(said) - 1, 0, -1):
            if waiting := self._ends.get(starts[length]):
                thread, known = waiting[-1], length
                # Two shared replies are no accident: a regenerated reply may branch off here.
                if len(waiting) > 1 or thread.replies < 2:
                    waiting.pop()
                break
        added = sum(messages[index].role == ASSISTANT for index in said[known:])
        now = Thread(thread.conversation_id, thread.replies + added)
        self._wait(starts[-1], now)
        if known and len(said) > 3:
            # An app with a sliding window drops its oldest message or exchange each time.
            for dropped in (1, 2):
                self._wait(_running_hashes(words[dropped:], persona)[-1], now)
        return thread, said[known] if known else 0

    def _wait(self, key: int, thread: Thread) -> None:
        waiting = self._ends.pop(key) or []
        waiting.append(thread)
        if len(waiting) > 20_000:
            del waiting[:10_000]
        self._ends.set(key, waiting)


def _said(messages: Sequence[Message]) -> list[int]:
    # System prompts are left out, as apps rewrite them for each request.
    return [index for index, message in enumerate(messages) if message.role in (USER, ASSISTANT)]


def _running_hashes(words: list[int], persona: str | None) -> list[int]:
    return list(accumulate(words, lambda before, word: hash((before, word)), initial=hash(persona)))
