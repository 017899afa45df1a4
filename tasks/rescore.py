"""stream the log ─ chunks ─ summary"""

import logging
import time
from collections.abc import Callable, Iterator

from celery import Task

from voicedrift.broker.queues import BULK
from voicedrift.broker.sending import or_leave_to_sweep
from voicedrift.chatlogs import Broken
from voicedrift.errors import WorkFailed
from voicedrift.runs import queries as run_queries
from voicedrift.runs import scorer
from voicedrift.runs import service as run_service
from voicedrift.runs.loader import Loaded, Loader
from voicedrift.runs.queries import RunStatus, outlast_outage
from voicedrift.runs.sources import Options, ReplySource
from voicedrift.tasks.app import task
from voicedrift.tasks.webhooks import deliver_webhooks

_RESEND_SECONDS = 2


@task(BULK, expires=60)
def rescore_chunk() -> str:
    """Takes whichever chunk is next, so a backfill never queues up in front of a build."""
    taken = scorer.score_next()
    if taken is None:
        return "nothing to take"
    if taken.ended_run:
        deliver_webhooks.delay()
    # Two, so that the work spreads to every worker with room. The spare ones end at once.
    rescore_chunk.delay()
    rescore_chunk.delay()
    if taken.error:
        raise type(taken.error)(f"Chunk {taken.id}: {taken.error}")
    return f"scored chunk {taken.id}"


def start_run(
    loader: Loader,
    source: ReplySource,
    options: Options,
    on_chunk: Callable[[str], None],
    on_broken: Callable[[Broken], None] = lambda _: None,
) -> Loaded:
    """Load a source in the calling process, and send a task for each chunk as it is stored."""

    def stored(run_id: str) -> None:
        on_chunk(run_id)
        _send(rescore_chunk)

    loaded = loader.load(source, options, stored, on_broken)
    _send(deliver_webhooks)  # If the workers kept up, the last step of loading ended the run.
    return loaded


def follow_run(run_id: str) -> Iterator[RunStatus]:
    """A loaded run's status, each time it is asked for, until the run ends. Raises if it fails."""
    sent = time.monotonic()
    while (run := outlast_outage(run_queries.status)(run_id)).state == "scoring":
        yield run
        # The sweep does this too, but a deployment may run no schedule.
        if time.monotonic() > sent + _RESEND_SECONDS:
            outlast_outage(run_service.finish)(run_id)
            _send(rescore_chunk)
            sent = time.monotonic()
    if run.error:
        raise WorkFailed(f"Run {run_id} failed. {run.error}")
    _send(deliver_webhooks)


def _send(work: Task) -> None:
    with or_leave_to_sweep(logging.INFO):  # A warning for each chunk would bury all else.
        work.delay()
