"""Many threads, one call: the way a task per reply still shares its embedding and its commit."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from voicedrift.settings import settings

Item = TypeVar("Item")
Result = TypeVar("Result")

FULL_BATCH = 48
_LULL_SECONDS = 0.002
_GATHER_SECONDS = 0.025


class Batcher(Generic[Item, Result]):
    """Wraps a function of a batch as a function of one item.

    A lone item starts at once. Items that arrive while a batch runs form the next one, which starts
    when that batch ends or, if it is slow, as soon as the embedder's request rate has room.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._forming: tuple[list[Item], Future[Sequence[Result]]] | None = None
        self._running = 0
        self._crowded = False
        self._last_start = 0.0

    def __call__(self, item: Item) -> Result:
        with self._changed:
            leads = self._forming is None
            items, results = self._forming = self._forming or ([], Future())
            place = len(items)
            items.append(item)
            if leads:
                self._wait_for_turn(items)
        if leads:
            self._run(items, results)
        return results.result()[place]

    def _wait_for_turn(self, items: list[Item]) -> None:
        spacing = max(75 / settings().embedding_rpm, 0.03)
        seconds_left = self._last_start + spacing - time.monotonic()
        self._changed.wait_for(lambda: not self._running, seconds_left)
        if len(items) > 1 or (self._crowded and seconds_left > 0):
            self._gather(items)
        self._forming, self._crowded = None, len(items) > 1
        self._running += 1
        self._last_start = time.monotonic()

    def _gather(self, items: list[Item]) -> None:
        """Under load, let the batch fill: a small one costs nearly as much as a large one."""
        seen, until = 0, time.monotonic() + _GATHER_SECONDS
        while seen < len(items) < FULL_BATCH and time.monotonic() < until:
            seen = len(items)
            self._changed.wait(_LULL_SECONDS)

    def _run(self, items: list[Item], results: Future[Sequence[Result]]) -> None:
        try:
            results.set_result(self._work(items))
        except BaseException as error:
            results.set_exception(error)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify()
