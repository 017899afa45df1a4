"""`voicedrift worker` on Redis: a Celery process for each role, restarted if it dies."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from voicedrift.broker import depth
from voicedrift.broker.queues import ROLES, THREADS
from voicedrift.tasks.app import app

CELERY = [sys.executable, "-P", "-m", "celery", "--quiet", "-A", "voicedrift.workers"]
#: The role that sends the periodic tasks.
SCHEDULE = "schedule"
#: Two for rescoring, since the threads of one keep each other waiting for the GIL.
EVERY_ROLE = [*ROLES, "bulk", SCHEDULE]
# By default glibc gives each thread a heap, and returns a batch's arrays to the system once they
# are freed. Fetching that memory again for the next batch takes nearly as long as scoring it.
_ONE_KEPT_HEAP = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}


def command(role: str, number: int, loglevel: str) -> list[str]:
    shared = [f"--hostname={role}-{os.getpid()}-{number}@%h", f"--loglevel={loglevel}"]
    if role == SCHEDULE:
        return [*CELERY, "beat", "--enable-remote-control", *shared]
    return [
        *CELERY,
        "worker",
        f"--queues={','.join(ROLES[role])}",
        f"--concurrency={sum(THREADS[queue] for queue in ROLES[role])}",
        *shared,
        "--without-mingle",
        "--without-gossip",
    ]


def run(roles: Sequence[str], loglevel: str) -> None:
    """Until SIGINT or SIGTERM. With one role, this process becomes it."""
    # Celery reads any option from these, such as CELERY_BEAT_SCHEDULER. They are a host app's.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    os.environ.update(_ONE_KEPT_HEAP | os.environ)
    depth.check_channels(app)
    commands = [command(role, number, loglevel) for number, role in enumerate(roles, 1)]
    if len(roles) == 1:
        os.execv(sys.executable, commands[0])
    children = list(map(subprocess.Popen, commands))

    def restart_the_dead() -> None:
        for place, role in enumerate(roles):
            if children[place].poll() is not None:
                print(f"The {role} process ended; starting it again.", file=sys.stderr, flush=True)
                children[place] = subprocess.Popen(commands[place])

    try:
        wait_for_signal(restart_the_dead)
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.wait()


def wait_for_signal(every_second: Callable[[], None] = lambda: None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)
            every_second()
