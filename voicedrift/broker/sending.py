"""Handing replies to the live workers, and publishing work that is already stored."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from celery import Celery

from voicedrift.broker import queues
from voicedrift.broker.app import reaching
from voicedrift.broker.inbox import Place, inbox_at
from voicedrift.errors import Unavailable
from voicedrift.schemas import Submission
from voicedrift.settings import settings

_log = logging.getLogger(__name__)


def put(
    app: Celery, broker_url: str | None, replies: Sequence[Submission], ticket: str
) -> Callable[[], None]:
    """Put them in the inbox, from where they get a verdict. Call the result to wake a worker."""
    lines = "\n".join(reply.model_dump_json(exclude_defaults=True) for reply in replies)
    place = inbox_at(broker_url).put(ticket, lines.encode())
    return partial(_wake, app, broker_url, place, ticket, replies)


def _wake(
    app: Celery, broker_url: str | None, place: Place, ticket: str, replies: Sequence[Submission]
) -> None:
    with reaching(broker_url):
        if replies[0].unfinished:
            _send(app, (ticket,), f"persona={replies[0].persona!r}", queues.PREVIEW_TASK)
        elif place is Place.OWN_TASK:
            shown = about(replies[0].persona, replies[0].id)
            if len(replies) == 1:
                _send(app, (ticket,), shown)
            else:
                _send(app, (ticket, len(replies)), f"{shown} and {len(replies) - 1} more")
        elif place is Place.FIRST_IN_BACKLOG:
            send_backlog_task(app)


def send_backlog_task(app: Celery) -> None:
    _send(app, (), "the backlog")


def _send(
    app: Celery, arguments: tuple[Any, ...], shown: str, task: str = queues.SCORE_TASK
) -> None:
    app.send_task(
        task,
        arguments,
        queue=queues.LIVE,
        argsrepr=shown,
        ignore_result=True,
        add_to_parent=False,
        declare=[],  # A list needs no declaring, and the check takes a tenth of the time.
    )


def about(persona: str, key: str) -> str:
    """What Flower shows as a task's arguments."""
    return f"persona={persona!r}, id={key!r}"


@contextmanager
def or_leave_to_sweep(level: int = logging.WARNING) -> Iterator[None]:
    """Log a broker's failure in place of raising it, since stored work is only delayed by it."""
    try:
        with reaching(settings().broker_url):
            yield
    except Unavailable as error:
        _log.log(level, "%s", error)
