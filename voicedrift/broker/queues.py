"""Each kind of work has a queue and threads of its own, so slow work never delays live scoring."""

import os
import sys
from contextlib import suppress

LIVE = "voicedrift.live"
LLM = "voicedrift.llm"
WEBHOOKS = "voicedrift.webhooks"
UPKEEP = "voicedrift.upkeep"
BULK = "voicedrift.bulk"

# Most threads only wait: live ones for their shared batch, bulk ones for a build's 100 LLM calls.
THREADS = {LIVE: 128, LLM: 64, WEBHOOKS: 64, UPKEEP: 4, BULK: 128}

#: The worker processes that `voicedrift worker` starts, and the queues each serves.
ROLES = {"live": [LIVE], "llm": [LLM], "webhooks": [WEBHOOKS, UPKEEP], "bulk": [BULK]}

#: The tasks that callers send by name.
SCORE_TASK, PREVIEW_TASK = "voicedrift.score_reply", "voicedrift.preview_reply"


def give_way() -> None:
    """On a shared machine, bulk work leaves the CPU to live scoring. New threads inherit this."""
    if hasattr(os, "nice"):
        os.nice(10)
    if sys.platform == "linux":  # A batch thread that wakes lets the running one finish its turn.
        with suppress(OSError):  # Some sandboxes refuse.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
