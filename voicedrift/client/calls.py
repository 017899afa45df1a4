"""Calls that run on our threads, so that no socket can hold a caller past its timeout.

Code that waits for several calls is a generator of them, which `run` and `arun` both drive. So it
is written once for callers who block and callers who await.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from threading import Event
from typing import Any, Generic, TypeVar

from voicedrift.errors import Unavailable, VoicedriftError

T = TypeVar("T")

#: The longest that a chat which can go on without us waits for us.
GRACE_SECONDS = 0.25


@dataclass(frozen=True)
class Call:
    future: Future[Any]
    timeout: float
    late: VoicedriftError
    #: Set when the caller stops waiting, so that its thread does too. None: the work goes on.
    gone: Event | None = None

    def result(self) -> Any:
        try:
            wait([self.future], self.timeout)
        finally:
            self._leave()
        return self._outcome()

    async def aresult(self) -> Any:
        awaited = asyncio.wrap_future(self.future)
        awaited.add_done_callback(lambda done: done.cancelled() or done.exception())  # As seen.
        try:
            await asyncio.wait([awaited], timeout=self.timeout)
        finally:
            self._leave()
        return self._outcome()

    def _leave(self) -> None:
        if self.gone:
            self.gone.set()
            self.future.cancel()

    def _outcome(self) -> Any:
        if self.future.cancelled() or not self.future.done():
            raise self.late
        if (result := self.future.result()) is None:
            raise self.late
        return result


#: Yields each call that it waits for, and gets the call's result or error back.
Steps = Generator[Call, Any, T]


def run(steps: Steps[T]) -> T:
    try:
        call = next(steps)
        while True:
            try:
                result = call.result()
            except VoicedriftError as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def arun(steps: Steps[T]) -> T:
    try:
        call = next(steps)
        while True:
            try:
                result = await call.aresult()
            except VoicedriftError as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


@dataclass
class LastKnown(Generic[T]):
    """Values that are read afresh for each use. In an outage, the last one read may stand in."""

    may_stand_in: Callable[[T], bool] = lambda _: True
    #: One that has not been used for this many seconds does not stand in.
    max_idle: float = math.inf
    _values: dict[Hashable, tuple[T, float]] = field(default_factory=dict)
    _reads: dict[Hashable, tuple[Future[T], float]] = field(default_factory=dict)

    def read(
        self, key: Hashable, load: Callable[[], T], timeout: float, late: Unavailable
    ) -> Steps[T]:
        now = time.monotonic()
        last, used = self._values.get(key, (None, -math.inf))
        if last is None or now - used > self.max_idle or not self.may_stand_in(last):
            return (yield Call(in_thread(self._load, key, load), timeout, late))  # type: ignore[no-any-return]
        self._values[key] = last, now
        # Callers share a read, so one that hangs takes one thread, and delays them only once.
        future, began = self._reads.get(key, (None, now))
        if not future or future.done() or now - began > timeout:
            future, began = self._reads[key] = in_thread(self._load, key, load), now
        try:
            return (yield Call(future, max(began + GRACE_SECONDS - now, 0), late))  # type: ignore[no-any-return]
        except Unavailable:
            return last

    def _load(self, key: Hashable, load: Callable[[], T]) -> T:
        try:
            value = load()
        except VoicedriftError as error:
            if not error.temporary:
                self._values.pop(key, None)
            raise
        return self.keep(key, value)

    def keep(self, key: Hashable, value: T) -> T:
        self._values[key] = value, time.monotonic()
        return value


def start(work: Callable[[float, Event], object], timeout: float, late: VoicedriftError) -> Call:
    """`work` gets the deadline, and returns None if it ran out of time."""
    gone = Event()
    return Call(in_thread(work, time.monotonic() + timeout, gone), timeout, late, gone)


def in_thread(work: Callable[..., object], *arguments: object) -> Future[Any]:
    """On one of our threads or, once the interpreter is exiting and allows none, on this one."""
    with suppress(RuntimeError):
        return _threads().submit(work, *arguments)
    done: Future[Any] = Future()
    try:
        done.set_result(work(*arguments))
    except VoicedriftError as error:
        done.set_exception(error)
    return done


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(512, "voicedrift-client")


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_threads.cache_clear)
