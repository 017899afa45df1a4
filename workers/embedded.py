"""A real Celery worker, and its schedule, on threads of this process."""

import os
import threading
import time
from typing import Any

from celery import Celery, beat, signals
from celery.utils.dispatch.signal import NO_RECEIVERS
from celery.worker import WorkController

from voicedrift import providers, voice
from voicedrift.broker import memory
from voicedrift.broker.queues import LIVE, LLM, UPKEEP, WEBHOOKS
from voicedrift.errors import BadSetting, Unavailable
from voicedrift.models.database import database
from voicedrift.replies import service as reply_service
from voicedrift.schemas import Submission
from voicedrift.tasks.sweep import watch_slow_drift
from voicedrift.workers import app

_starting = threading.Lock()
_owner: int | None = None


def start(*, schedule: bool = True) -> Celery:
    """Once per process. A command that ends at once needs no schedule."""
    global _owner
    if _owner not in (None, os.getpid()):
        raise BadSetting(
            "The embedded workers do not survive a fork; make the first call after forking, "
            "or set VOICEDRIFT_BROKER_URL."
        )
    if exiting():
        raise Unavailable(
            "The embedded workers have stopped, because the process is exiting; "
            "call before it ends, or use `submit`."
        )
    with _starting:
        if _owner is None:
            _start_worker()
            if schedule:
                threading.Thread(target=_keep_time, name="voicedrift-beat", daemon=True).start()
            # Before the thread pools refuse new work, which is earlier than `atexit`.
            threading._register_atexit(stop)  # type: ignore[attr-defined]
            _owner = os.getpid()
    return app


def exiting() -> bool:
    return not threading.main_thread().is_alive()


def _keep_time() -> None:
    """Beat's own service would write files to the working folder and run the host's `beat_init`."""
    scheduler = beat.Scheduler(app, max_interval=2)
    while True:
        time.sleep(max(scheduler.tick(), 0))


class _Worker(WorkController):
    def on_before_init(self, **_: Any) -> None:
        # Signals are global, and a host app's handlers would take its web process for a worker.
        for signal in (signals.worker_init, signals.worker_shutdown):
            signal.sender_receivers_cache[self] = NO_RECEIVERS


def _start_worker() -> None:
    ready = threading.Event()
    app.conf.worker_enable_remote_control = False
    worker = _Worker(
        app=app,
        hostname="embedded@voicedrift",
        pool_cls=memory.Pool,
        prefetch_multiplier=0,
        ready_callback=lambda _: ready.set(),
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    threading.Thread(target=worker.start, name="voicedrift-worker", daemon=True).start()
    if not ready.wait(30):
        raise RuntimeError("The embedded worker did not start.")


def accept(reply: Submission) -> None:
    reply_service.accept([reply])


def prepare_to_build() -> None:
    """Load the SDKs now, and what the reducer needs while the LLM is answering."""
    providers.warm_up()
    threading.Thread(target=voice.warm_up, daemon=True).start()


def stop(seconds: float = 15) -> None:
    """Before the process ends, let verdicts and their webhooks go out. The rest stays on record."""
    if _owner == os.getpid():  # A forked child has no workers to wait for.
        watch_slow_drift.delay(wait=False)  # The schedule may not come round again.
        memory.wait_until_idle([LIVE, LLM, UPKEEP, WEBHOOKS], seconds)
        database().engine.dispose()
