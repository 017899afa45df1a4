"""Handing a reply to the live workers."""

from celery import Celery

from voicedrift.broker import queues
from voicedrift.broker.app import reaching
from voicedrift.broker.inbox import inbox_at
from voicedrift.schemas import Submission


def send(app: Celery, broker_url: str | None, reply: Submission, ticket: str) -> None:
    inbox_at(broker_url).put(ticket, reply.model_dump_json(exclude_defaults=True))
    with reaching(broker_url):
        app.send_task(
            queues.SCORE_TASK,
            (ticket,),
            queue=queues.LIVE,
            argsrepr=about(reply.persona, reply.id),
            ignore_result=True,
            add_to_parent=False,
            declare=[],  # A list needs no declaring, and the check takes a tenth of the time.
        )


def about(persona: str, key: str) -> str:
    """What Flower shows as a task's arguments."""
    return f"persona={persona!r}, id={key!r}"
