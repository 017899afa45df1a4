"""A real Celery worker, and its schedule, on threads of this process."""

import os
import threading

from celery import Celery, _state, beat
from celery.worker import WorkController

from voicedrift import providers, voice
from voicedrift.broker import memory
from voicedrift.broker.queues import LIVE, LLM, UPKEEP, WEBHOOKS
from voicedrift.errors import BadSetting
from voicedrift.models.database import database
from voicedrift.schemas import Submission
from voicedrift.services.live import replies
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
    with _starting:
        if _owner is None:
            _start_worker()
            if schedule:
                service = beat.Service(app, max_interval=2)
                threading.Thread(target=service.start, name="voicedrift-beat", daemon=True).start()
            # Before the thread pools refuse new work, which is earlier than `atexit`.
            threading._register_atexit(stop)  # type: ignore[attr-defined]
            _owner = os.getpid()
    return app


def _start_worker() -> None:
    ready, host_may_not_wait = threading.Event(), _state.task_join_will_block()
    app.conf.worker_enable_remote_control = False
    worker = WorkController(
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
    # A worker forbids `AsyncResult.get()` in its whole process, which is the host app's too.
    _state._set_task_join_will_block(host_may_not_wait)


def accept(reply: Submission) -> None:
    replies.accept([reply])


def prepare_to_build() -> None:
    """Load the SDKs now, and what the reducer needs while the LLM is answering."""
    providers.warm_up()
    threading.Thread(target=voice.warm_up, daemon=True).start()


def stop(seconds: float = 15) -> None:
    """Before the process ends, let verdicts and their webhooks go out. The rest stays on record."""
    if _owner:
        memory.wait_until_idle([LIVE, LLM, UPKEEP, WEBHOOKS], seconds)
        database().engine.dispose()
