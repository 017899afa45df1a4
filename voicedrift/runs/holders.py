"""Whether the process that holds a run is still there.

A holder names its process, so that a command on the same machine need not wait for a killed one's
lease to run out.
"""

import os
import socket
import time
from pathlib import Path

from voicedrift.models import Run
from voicedrift.schemas import new_id


def new() -> str:
    return f"{_machine()}/{os.getpid()}/{new_id()}"


def is_free(run: Run, grace: float = 0) -> bool:
    if run.holder is None or run.leased_until + grace <= time.time():
        return True
    machine, process, _ = run.holder.rsplit("/", 2)
    return machine == _machine() and not _is_alive(int(process))


def _machine() -> str:
    # Containers may share a host name, and each numbers its processes by itself.
    numbering = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {numbering.readlink() if numbering.is_symlink() else ''}"


def _is_alive(process: int) -> bool:
    try:
        if os.name == "posix":  # Elsewhere, signal 0 is not a mere question.
            os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
