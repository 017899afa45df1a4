"""The workers' Celery app, and the way tasks are declared on it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from celery import Task
from celery.exceptions import Retry
from celery.utils.log import get_task_logger

from voicedrift.broker.app import create_app, reaching
from voicedrift.errors import VoicedriftError
from voicedrift.settings import settings

Arguments = ParamSpec("Arguments")

app = create_app(settings().broker_url)
app.conf.task_routes = [lambda name, *_, **__: app.tasks[name].own_queue]
log = get_task_logger("voicedrift.tasks")


def task(queue: str, **options: Any) -> Callable[[Callable[Arguments, str | None]], Task]:
    """A task named after its function. What it returns shows in Flower, so never any text.

    One that fails for now shows as RETRY, but Celery does not send it again: its work is on record,
    and the sweep does. Any other error of ours is a FAILURE.
    """

    def declare(function: Callable[Arguments, str | None]) -> Task:
        @wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str | None:
            try:
                with reaching(settings().broker_url):
                    return function(*args, **kwargs)
            except VoicedriftError as error:
                log.warning("%s", error)
                if error.temporary:
                    raise Retry(exc=error) from None
                raise error from None

        name = f"voicedrift.{function.__name__}"
        usual = {"own_queue": queue, "shared": False, "lazy": False, "throws": (VoicedriftError,)}
        return app.task(name=name, **usual, **options)(run)

    return declare
