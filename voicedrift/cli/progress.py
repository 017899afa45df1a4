"""Reaching the workers from a command, and following a build, a trial or a run to its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from voicedrift.broker import depth
from voicedrift.broker.app import reaching
from voicedrift.broker.queues import BULK, give_way
from voicedrift.broker.sending import about
from voicedrift.cli.output import progress_bar, remark
from voicedrift.cli.results import replies
from voicedrift.errors import BrokerUnavailable, Unavailable, WorkFailed
from voicedrift.settings import settings, workspace
from voicedrift.tasks.app import app

if TYPE_CHECKING:
    from voicedrift.chatlogs import Broken
    from voicedrift.personas.builds import BuildStatus
    from voicedrift.runs.findings import Findings as RunFindings
    from voicedrift.runs.sources import Options, ReplySource
    from voicedrift.trials.findings import Findings
    from voicedrift.trials.plan import Plan

_REDRAW_SECONDS = 0.25
_LOOK_FOR_WORKERS_AFTER = 4
_TIMES_UNSERVED = 2
_CHUNKS_A_POLL = 16


def reach_workers(*, schedule: bool = True, builds: bool = False) -> None:
    """Start the embedded workers, or make sure of the broker before anything is stored."""
    workspace()
    if settings().broker_url:
        depth.waiting(app)
    else:
        from voicedrift.workers import embedded

        embedded.start(schedule=schedule)
        if builds:
            embedded.prepare_to_build()


class Poller:
    """Paces a polling loop, and ends it if nobody serves the queue it waits on."""

    def __init__(
        self, queue: str, kept: str | None, is_busy: Callable[[], bool] = lambda: False
    ) -> None:
        """`kept` tells the user what is safe if the wait ends, such as "the build is stored".

        `is_busy` tells of a worker that may be too busy to answer a ping.
        """
        self._queue, self._kept, self._is_busy = queue, kept, is_busy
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
                served = self._is_busy() or depth.workers(app)[self._queue]
                self._unserved = 0 if served else self._unserved + 1
            self._changed = time.monotonic()
            if self._unserved >= _TIMES_UNSERVED:
                then = f"{self._kept} and goes on when you " if self._kept else ""
                raise Unavailable(
                    f"No worker serves the {self._queue} queue; {then}start `voicedrift worker`."
                )
        time.sleep(min(0.02 + (now - self._began) / 50, 0.3))


def run_build(build_id: str) -> "BuildStatus":
    """Publish a stored build and wait for it."""
    from voicedrift.personas import builds
    from voicedrift.tasks.fingerprint import build_fingerprint

    build = builds.status(build_id)
    with reaching(settings().broker_url):
        build_fingerprint.apply_async((build_id,), argsrepr=about(build.persona, build_id))
    poller = Poller(BULK, "the build is stored")
    with progress_bar(f"Building {build.persona}") as update:
        while (build := builds.status(build_id)).state == "building":
            update(build.done, build.members)
            poller.wait(build.done)
    if build.error:
        raise WorkFailed(f"The build failed. {build.error}")
    return build


def finished_trial(plan: "Plan") -> "Findings":
    """Run a trial. However that ends, its rows are deleted."""
    from voicedrift import providers
    from voicedrift.tasks.trials import run_trial
    from voicedrift.trials import service

    reach_workers()
    providers.warm_up()
    name, trial_id = plan.snapshot.persona, service.start(plan)
    try:
        with reaching(settings().broker_url):
            run_trial.apply_async((trial_id,), argsrepr=about(name, trial_id))
        poller = Poller(BULK, None)
        with progress_bar(f"Testing {name}") as update:
            while (progress := service.follow(trial_id)).findings is None:
                update(progress.done, progress.replies)
                poller.wait(progress.done)
        return progress.findings
    finally:
        service.remove(trial_id)


@contextmanager
def finished_run(
    name: str, source: "ReplySource", options: "Options", on_broken: "Callable[[Broken], None]"
) -> Iterator["RunFindings"]:
    """Rescore a source and yield the findings. Until the block ends well, the run can resume."""
    from voicedrift.runs import queries, scorer, service
    from voicedrift.runs.findings import Gatherer
    from voicedrift.runs.loader import Loader
    from voicedrift.tasks.rescore import follow_run, start_run

    drawn, gatherer = 0.0, Gatherer()

    def draw(run_id: str) -> None:
        nonlocal drawn
        if time.monotonic() > drawn + _REDRAW_SECONDS:
            run, read = queries.outlast_outage(queries.status)(run_id), source.progress
            update(run.done, round(run.replies / read) if read else None)
            drawn = time.monotonic()

    give_way()
    reach_workers()
    with Loader(name) as loader:
        try:
            with progress_bar("Rescoring") as update:
                run_id, resumed = start_run(loader, source, options, draw, on_broken)
                is_busy = queries.outlast_outage(scorer.any_leased)
                poller = Poller(BULK, f"run {run_id} is stored", is_busy)
                for run in follow_run(run_id):
                    update(run.done, run.replies)
                    if not scorer.is_crowded():
                        gatherer.read_on(run_id, _CHUNKS_A_POLL)
                    poller.wait(run.done)
            if resumed:
                remark(f"Resumed run {run_id}, which had scored {replies(resumed)}.")
            yield gatherer.findings(run_id)
        except KeyboardInterrupt:
            remark(f"\n{service.STOPPED}")
            raise
