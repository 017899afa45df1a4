"""The doctor's checks on Redis, the workers and the schedule, and how a worker answers them."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from celery.worker import state
from celery.worker.control import inspect_command

from voicedrift.broker import depth
from voicedrift.broker.app import reaching
from voicedrift.broker.queues import ROLES, UPKEEP
from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.operations import checks
from voicedrift.operations.checks import Finding
from voicedrift.settings import settings
from voicedrift.tasks.app import app
from voicedrift.tasks.sweep import sweep_overdue

_ANSWER_SECONDS = 3
# The sweep is sent every two seconds.
_SWEEP_SECONDS = 6


@inspect_command()  # type: ignore[untyped-decorator]
def voicedrift_report(worker: Any) -> dict[str, Any]:
    """Runs in each worker, on the thread that takes its tasks, so it waits only briefly."""
    database = None
    with suppress(VoicedriftError, TimeoutError):
        database = checks.in_background(checks.database_identity).result(_ANSWER_SECONDS / 2)
    return {
        "queues": [queue.name for queue in worker.consumer.task_consumer.queues],
        "settings": checks.shared_settings(),
        "database": database,
        "sweeps": state.total_count[sweep_overdue.name],
    }


def check_broker() -> Iterator[Finding]:
    from redis import ResponseError

    waiting = sum(depth.waiting(app).values())
    depth.check_channels(app)
    yield Finding("ok", f"Redis answers. Tasks waiting: {waiting:,}.")
    # INFO rather than CONFIG, which hosted Redis forbids. Some forbid both.
    info = {}
    with (
        reaching(settings().broker_url),
        suppress(ResponseError),
        app.connection_for_read() as connection,
    ):
        info = connection.default_channel.client.info()
    if info.get("aof_enabled") == 0:
        yield Finding(
            "advice",
            "A restart of Redis would lose submitted replies that no worker has taken yet; "
            "set `appendonly yes`.",
        )
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        yield Finding(
            "advice",
            "Redis may evict a verdict before its caller reads it when memory is full; "
            "set `maxmemory-policy noeviction`.",
        )


def check_workers() -> Iterator[Finding]:
    reports = _reports()
    served = {queue for report in reports.values() for queue in report["queues"]}
    unserved = [role for role, queues in ROLES.items() if not served.issuperset(queues)]
    if not reports:
        yield Finding("problem", "No worker answers; start `voicedrift worker`.")
    elif unserved:
        options = " ".join(f"--queue {role}" for role in unserved)
        names = ", ".join(q for role in unserved for q in ROLES[role] if q not in served)
        yield Finding("problem", f"No worker serves {names}; start `voicedrift worker {options}`.")
    else:
        yield Finding("ok", f"Every queue is served, by {', '.join(sorted(reports))}.")
    yield from _compare(reports)
    if UPKEEP in served:
        yield _check_schedule(reports)


def _reports(*names: str) -> dict[str, dict[str, Any]]:
    """From the named workers, or from all."""
    with reaching(settings().broker_url):
        answers = app.control.broadcast(
            "voicedrift_report", destination=names or None, reply=True, timeout=_ANSWER_SECONDS
        )
    # One that does not know the command answers with an error.
    return {name: told for answer in answers for name, told in answer.items() if "queues" in told}


def _compare(reports: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    own, database = checks.shared_settings(), None
    with suppress(DatabaseUnavailable):  # The database's own check says so.
        database = checks.database_identity()
    workers: dict[str, list[str]] = defaultdict(list)
    for name, report in sorted(reports.items()):
        if report["database"] is None:
            workers["the database does not answer; check VOICEDRIFT_DATABASE_URL"].append(name)
        elif database and report["database"] != database:
            workers["the database differs; set the same VOICEDRIFT_DATABASE_URL"].append(name)
        for what, value in own.items():
            if (theirs := report["settings"].get(what)) != value:
                workers[f"{what} is {theirs}, but here it is {value}; make them agree"].append(name)
    for difference, names in workers.items():
        yield Finding("problem", f"On {', '.join(names)}, {difference} and restart.")


def _check_schedule(before: dict[str, dict[str, Any]]) -> Finding:
    sweepers = [name for name, report in before.items() if UPKEEP in report["queues"]]
    deadline = time.monotonic() + _SWEEP_SECONDS - _ANSWER_SECONDS
    while True:
        now = _reports(*sweepers)
        if any(now[name]["sweeps"] != before[name]["sweeps"] for name in now):
            return Finding("ok", "The schedule is running.")
        if time.monotonic() > deadline:
            return Finding(
                "problem",
                "No sweep arrives, so retries and lost work wait; start `voicedrift schedule`.",
            )
        time.sleep(0.5)
