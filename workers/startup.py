"""What a worker does before its first task, so that the first task is as quick as the rest."""

import gc
import sys
from typing import Any

from celery import bootsteps

from voicedrift import providers, voice
from voicedrift.broker.queues import BULK, LIVE, LLM, give_way
from voicedrift.settings import settings, workspace


class WarmUp(bootsteps.Step):
    def __init__(self, worker: Any, **options: Any) -> None:
        workspace()  # A bad file stops the worker here rather than failing each reply.
        if not settings().broker_url:
            return  # An embedded worker often lives for one command, and loads what that needs.
        served = set(worker.app.amqp.queues.consume_from)
        if served == {BULK}:
            give_way()
        if served & {LIVE, LLM, BULK}:
            providers.warm_up()
            voice.warm_up_scoring()
        if LIVE in served:
            sys.setswitchinterval(0.0005)  # Or a backlog would hold each `check` up at every step.
        if BULK in served:
            voice.warm_up()
        gc.freeze()
