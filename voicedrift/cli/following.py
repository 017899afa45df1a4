"""Feeding a run to the workers and following it to its end, with a progress bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from celery import Task

from voicedrift.broker.app import reaching
from voicedrift.broker.queues import BULK, give_way
from voicedrift.chatlogs import Broken
from voicedrift.cli.output import progress_bar, remark
from voicedrift.cli.run_summary import replies
from voicedrift.cli.waiting import Patience, reach_workers
from voicedrift.errors import BrokerUnavailable, WorkFailed
from voicedrift.runs import chunks
from voicedrift.runs import service as run_service
from voicedrift.runs.loader import Feeder
from voicedrift.runs.outages import outlast_outage
from voicedrift.runs.sources import Options, Source
from voicedrift.settings import settings
from voicedrift.tasks.rescore import rescore_chunk
from voicedrift.tasks.webhooks import deliver_webhooks

_REDRAW_SECONDS = 0.25
_WAKE_AGAIN_SECONDS = 2
_status = outlast_outage(run_service.status)


@contextmanager
def finished_run(
    name: str, source: Source, options: Options, on_broken: Callable[[Broken], None]
) -> Iterator[str]:
    """Yields the run's id. Until the block ends well, the same command resumes this run."""
    give_way()
    reach_workers()
    with Feeder(name) as feeder:
        try:
            with progress_bar("Rescoring") as update:
                follower = _Follower(source, update)
                fed = feeder.feed(source, options, follower.on_chunk, on_broken)
                follower.wait(fed.run_id)
                _wake(deliver_webhooks)
            if fed.resumed:
                remark(f"Resumed run {fed.run_id}, which had scored {replies(fed.resumed)}.")
            yield fed.run_id
        except KeyboardInterrupt:
            remark(f"\n{run_service.STOPPED}")
            raise


class _Follower:
    def __init__(self, source: Source, update: Any) -> None:
        self._source, self._update = source, update
        self._drawn = 0.0

    def on_chunk(self, run_id: str) -> None:
        _wake(rescore_chunk)
        if time.monotonic() > self._drawn + _REDRAW_SECONDS:
            run, read = _status(run_id), self._source.progress
            self._update(run.done, round(run.replies / read) if read else None)
            self._drawn = time.monotonic()

    def wait(self, run_id: str) -> None:
        patience = Patience(BULK, f"run {run_id} is stored")
        woken = last_busy = time.monotonic()
        while (run := _status(run_id)).state == "scoring":
            self._update(run.done, run.replies)
            patience.wait((run.done, last_busy))
            # The sweep does this too, but a deployment may run no schedule.
            if time.monotonic() > woken + _WAKE_AGAIN_SECONDS:
                outlast_outage(run_service.finish)(run_id)
                _wake(rescore_chunk)
                woken = time.monotonic()
                last_busy = woken if outlast_outage(chunks.any_in_hand)() else last_busy
        if run.error:
            raise WorkFailed(f"Run {run_id} failed. {run.error}")


def _wake(task: Task) -> None:
    """The work is on record, so a wake-up that is lost only delays it."""
    with suppress(BrokerUnavailable), reaching(settings().broker_url):
        task.delay()
