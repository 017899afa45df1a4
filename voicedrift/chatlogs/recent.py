"""A mapping that forgets, so that memory stays flat however long the log is."""

from collections.abc import Hashable
from typing import Generic, TypeVar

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

    def pop(self, key: Hashable) -> Value | None:
        older = self._old.pop(key, None)
        return self._new.pop(key, older)
