"""A host app's web process. It prints what it sees after using voicedrift."""

import json
import logging
import os
import signal
import sys
from pathlib import Path

from celery import current_app, signals
from kombu import pools
from sqlmodel import SQLModel

import models
import tasks
from voicedrift import Client

heard = []
for name in ("worker_init", "beat_init", "setup_logging", "before_task_publish"):
    getattr(signals, name).connect(
        lambda signal, sender, **_: heard.append([signal.name, str(sender)]), weak=False
    )


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    files = {path.name for path in Path().iterdir()} - {"__pycache__"}
    celery = {name: value for name, value in os.environ.items() if name.startswith("CELERY")}
    return handlers, files, celery, logging.root.handlers[:], logging.root.level, sys.stdout


before = process_state()
first = tasks.add.delay(1, 1)
outcome = Client().check("moss", sys.argv[1], timeout=60).outcome
vetted = tasks.vet.delay(sys.argv[1]).get(timeout=120)
print(
    json.dumps(
        {
            "outcome": outcome,
            "sums": [first.get(60), tasks.app.AsyncResult(vetted.pop("sum")).get(60)],
            "vetted": vetted,
            "app": [current_app.main, tasks.add.app.main],
            "ours": [name for name in tasks.app.tasks if "voicedrift" in name],
            "pool": [pools.get_limit(), tasks.app.pool.limit],
            "tables": sorted(SQLModel.metadata.tables),
            "models": models.Reply.__module__,
            "heard": [each for each in heard if not each[1].startswith("voicedrift.")],
            "unchanged": process_state() == before,
        }
    )
)
