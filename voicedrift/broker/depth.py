"""How long the queues are, and who serves them."""

import glob
import socket
from collections import Counter

from celery import Celery

from voicedrift.broker import memory
from voicedrift.broker.app import SOCKET_TIMEOUT, reaching
from voicedrift.broker.inbox import inbox_at
from voicedrift.broker.queues import LIVE, THREADS
from voicedrift.settings import settings


def waiting(app: Celery) -> dict[str, int]:
    """Messages that no worker has taken yet, by queue. The backlog's tickets count as live ones."""
    lengths = _queue_lengths(app)
    return lengths | {LIVE: lengths[LIVE] + inbox_at(settings().broker_url).backlog()}


def _queue_lengths(app: Celery) -> dict[str, int]:
    if not settings().broker_url:
        return {queue: memory.waiting(queue) for queue in THREADS}
    with reaching(settings().broker_url), app.pool.acquire(block=True) as connection:
        connection.ensure_connection(max_retries=0)
        redis = connection.default_channel.client
        return {queue: redis.llen(queue) for queue in THREADS}


def check_channels(app: Celery) -> None:
    """Raise unless Redis lets this user subscribe, as a worker must. A new ACL user may not."""
    with reaching(settings().broker_url), app.connection_for_read() as connection:
        connection.ensure_connection(max_retries=0)
        channel = connection.default_channel
        with channel.client.pubsub() as subscription:
            subscription.psubscribe(channel.keyprefix_fanout + app.control.mailbox.exchange.name)
            subscription.get_message(timeout=SOCKET_TIMEOUT)


def workers(app: Celery, seconds: float = 1.5) -> Counter[str]:
    """How many workers on Redis answer for each queue."""
    with reaching(settings().broker_url):
        answers = app.control.inspect(timeout=seconds).active_queues() or {}
    return Counter(queue["name"] for queues in answers.values() for queue in queues)


def local_process(app: Celery, role: str, seconds: float) -> str | None:
    """The name of a process that `voicedrift worker` or `schedule` runs here, if one answers."""
    pattern = f"{role}-*@{glob.escape(socket.gethostname())}"
    with reaching(settings().broker_url):
        asked = app.control.inspect(timeout=seconds, limit=1, pattern=pattern, matcher="glob")
        return next(iter(asked.ping() or ()), None)
