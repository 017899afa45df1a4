"""Reaching the workers from a command, and waiting for them."""

import time
from contextlib import suppress

from voicedrift.broker import depth
from voicedrift.errors import BrokerUnavailable, Unavailable
from voicedrift.settings import settings, workspace
from voicedrift.tasks.app import app

_LOOK_FOR_WORKERS_AFTER = 4
_TIMES_UNSERVED = 2


def reach_workers(*, schedule: bool = True, builds: bool = False) -> None:
    """Start the embedded ones, or make sure of the broker before anything is stored."""
    workspace()
    if settings().broker_url:
        depth.waiting(app)
    else:
        from voicedrift.workers import embedded

        embedded.start(schedule=schedule)
        if builds:
            embedded.prepare_to_build()


class Patience:
    """Paces a polling loop, and ends it if nobody serves the queue it waits on."""

    def __init__(self, queue: str, kept: str) -> None:
        """`kept` tells the user what is safe if the wait ends, such as "the build is stored"."""
        self._queue, self._kept = queue, kept
        self._progress: object = None
        self._began = self._changed = time.monotonic()
        self._unserved = 0

    def wait(self, progress: object = None) -> None:
        now = time.monotonic()
        if progress != self._progress:
            self._progress, self._changed, self._unserved = progress, now, 0
        elif settings().broker_url and now - self._changed > _LOOK_FOR_WORKERS_AFTER:
            # Work outlives a broker's restart, so only an answered look counts.
            with suppress(BrokerUnavailable):
                self._unserved = 0 if depth.workers(app)[self._queue] else self._unserved + 1
            self._changed = time.monotonic()
            if self._unserved >= _TIMES_UNSERVED:
                raise Unavailable(
                    f"No worker serves the {self._queue} queue; {self._kept} "
                    "and goes on when you start `voicedrift worker`."
                )
        time.sleep(min(0.02 + (now - self._began) / 50, 0.3))
