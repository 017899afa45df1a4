"""The embedded broker: kombu's memory transport, a chord counter, and threads for each queue."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty
from typing import Any, ClassVar

from celery.backends.base import BaseBackend
from celery.concurrency.base import BasePool, apply_target
from celery.result import assert_will_not_block
from kombu.transport import memory

from voicedrift.broker.queues import THREADS

_arrived = threading.Event()
_changed = threading.Condition()
#: Tasks published and not yet finished, by queue.
_unfinished: Counter[str] = Counter()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        if queue in THREADS:
            with _changed:
                _unfinished[queue] += 1
        message["headers"]["expires"] = None  # A dropped message would never count as finished.
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    """Woken by each message: polling would cost either latency or idle CPU."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        while True:
            _arrived.clear()
            try:
                self.cycle.get(self._deliver, timeout=timeout)
            except Empty:
                if not _arrived.wait(timeout):
                    raise TimeoutError from None
            else:
                return


class Backend(BaseBackend):
    """Counts a chord's members. Celery's memory backend rereads the whole group for each one."""

    # Shared, since threads that ask the app for its backend at the same moment each make one.
    _returned: ClassVar[dict[str, set[str]]] = defaultdict(set)
    _sizes: ClassVar[dict[str, int]] = {}
    _counting = threading.Lock()

    def apply_chord(self, header_result_args: Any, body: Any, **_: Any) -> None:
        group_id, members = header_result_args
        self._sizes[group_id] = len(members)

    def on_chord_part_return(self, request: Any, *_: Any, **__: Any) -> None:
        with self._counting:
            if request.group not in self._sizes:
                return
            self._returned[request.group].add(request.id)
            if len(self._returned[request.group]) < self._sizes[request.group]:
                return
            del self._returned[request.group], self._sizes[request.group]
        self.app.signature(request.chord).delay()

    def store_result(self, *_: Any, **__: Any) -> None:
        """Members keep their results in the database."""


class Pool(BasePool):
    """What separate worker processes do on Redis: a backlog in one queue holds up no other."""

    body_can_be_buffer = True
    signal_safe = False

    @property
    def task_join_will_block(self) -> bool:
        """Left as it is: true forbids `AsyncResult.get()` in the host app's whole process."""
        try:
            assert_will_not_block()
        except RuntimeError:
            return True
        return False

    def on_start(self) -> None:
        self._executors = {
            queue: ThreadPoolExecutor(threads, queue, self.app.set_current)
            for queue, threads in THREADS.items()
        }

    def on_apply(
        self,
        target: Any,
        args: Any,
        kwargs: Any,
        callback: Any = None,
        accept_callback: Any = None,
        **_: Any,
    ) -> None:
        queue = self.app.tasks[args[0]].own_queue
        # After the interpreter has begun to exit, the work is left to the next start's sweep.
        with suppress(RuntimeError):
            running = self._executors[queue].submit(
                apply_target, target, args, kwargs, callback, accept_callback
            )
            running.add_done_callback(lambda _: _finish(queue))


def _finish(queue: str) -> None:
    with _changed:
        _unfinished[queue] -= 1
        _changed.notify_all()


def waiting(queue: str) -> int:
    return max(_unfinished[queue] - THREADS[queue], 0)


def wait_until_idle(queues: Iterable[str], seconds: float) -> bool:
    with _changed:
        return _changed.wait_for(lambda: not any(_unfinished[name] for name in queues), seconds)
