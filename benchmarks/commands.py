"""Commands from a cold start, and a build against an LLM that takes a second a call."""

import time
from itertools import count

from benchmarks.replies import distinct
from benchmarks.stage import Stage
from benchmarks.timing import median, seconds, table
from tests.support import voices

IMPORTS = "from celery import Celery; import sqlmodel, numpy"


def build_seconds(stage, numbers):
    """From the first LLM call to the command's end, with no plain answer cached."""
    stage.scalar("DELETE FROM voicedrift_plain_reply")
    stage.vendors.chat_latency = 1
    stage.vendors.requests.clear()
    prompt = stage.system.write("prompt.txt", voices.PROMPT)
    stage.system.run("persona", "add", f"built{next(numbers)}", "--prompt", prompt)
    return time.monotonic() - stage.vendors.requests[0].time


def main():
    numbers = count()
    with Stage(embedded=True) as stage:
        run, texts = stage.system.run, iter(distinct(7))
        commands = {
            f'`python -c "{IMPORTS}"`': lambda: run("-c", IMPORTS, program="python"),
            "`voicedrift --help`": lambda: run("--help"),
            "`voicedrift score`, embedded": lambda: run("score", "moss", next(texts)),
        }
        rows = [
            [name, median(lambda work=work: seconds(work), 7)] for name, work in commands.items()
        ]
        rows.append(["build, embedded", median(lambda: build_seconds(stage, numbers))])
    with Stage() as stage, stage.workers("bulk"):
        rows.append(["build, Redis and PostgreSQL", median(lambda: build_seconds(stage, numbers))])
    table("Seconds", ["", "median"], rows)
