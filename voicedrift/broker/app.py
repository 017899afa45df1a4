"""A Celery app that keeps to itself, even inside a host app that has its own."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from celery.app.amqp import AMQP
from celery.loaders.app import AppLoader
from kombu import Exchange, Queue
from kombu.exceptions import KombuError
from kombu.pools import ProducerPool

from voicedrift.broker import queues
from voicedrift.errors import BrokerUnavailable

SOCKET_TIMEOUT = 5.0


class _Loader(AppLoader):
    def read_configuration(self, *_: Any, **__: Any) -> None:
        """CELERY_CONFIG_MODULE is the host app's."""


class _Messaging(AMQP):
    """With a pool for each process. Celery's pools share one limit, so ours would resize the
    host's."""

    def __init__(self, app: Celery) -> None:
        super().__init__(app)
        self._pools: dict[int, ProducerPool] = {}

    @property
    def producer_pool(self) -> ProducerPool:
        if (pid := os.getpid()) not in self._pools:
            limit = self.app.conf.broker_pool_limit
            connections = self.app.connection_for_write().Pool(limit)
            self._pools.setdefault(pid, ProducerPool(connections, limit=limit))
        return self._pools[pid]


class _App(Celery):
    """Celery lets `CELERY_BROKER_URL` and its like beat any setting, and those are the host's."""

    #: Not a setting, since Flower shows those, and this may hold a password.
    own_broker_url: str

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(self.own_broker_url, **options)

    connection_for_read = connection_for_write

    @property
    def pool(self) -> Any:
        return self.amqp.producer_pool.connections


def standard_url(broker_url: str) -> str:
    """With TLS options that redis-py and kombu read alike, and verified unless they say not."""
    if broker_url.startswith("rediss://") and "ssl_cert_reqs" not in broker_url:
        broker_url += f"{'&' if '?' in broker_url else '?'}ssl_cert_reqs=required"
    return re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda found: found[1].lower(), broker_url)


def create_app(broker_url: str | None) -> Celery:
    """On Redis, or with no URL on the memory transport."""
    broker_url = broker_url and standard_url(broker_url)
    app = _App("voicedrift", set_as_current=False, fixups=[], loader=_Loader, amqp=_Messaging)
    app.own_broker_url = broker_url or "memory://localhost/"  # With no host, kombu warns.
    app.backend_cls = _backend_url(broker_url)
    app.conf.update(
        task_queues=[Queue(name, Exchange(name), name) for name in queues.THREADS],
        task_default_queue=queues.LIVE,
        control_exchange="voicedrift",
        event_exchange="voicedrift.events",
        broker_pool_limit=None if not broker_url else 32,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            # The inbox and the database are the record of work, and the sweep sends again what a
            # dead worker held, counting its crashes. Acknowledging too would only cost round trips.
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
            "socket_keepalive": True,
        },
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0, "interval_step": 0},
        worker_cancel_long_running_tasks_on_connection_loss=True,
        task_ignore_result=True,
        result_expires=3600,
        result_chord_expires=86400,
        result_backend_thread_safe=True,
        result_backend_transport_options={"retry_policy": {"max_retries": 2}},
        redis_socket_timeout=SOCKET_TIMEOUT,
        redis_socket_connect_timeout=SOCKET_TIMEOUT,
        worker_pool="threads",
        worker_concurrency=queues.THREADS[queues.LIVE],
        worker_prefetch_multiplier=1,
        worker_disable_rate_limits=True,
        beat_scheduler="celery.beat:Scheduler",
    )
    if broker_url:
        from voicedrift.broker.connections import BrokerConnection

        app.amqp.Connection = BrokerConnection
    else:
        app.conf.broker_transport = "voicedrift.broker.memory:Transport"
    return app


def _backend_url(broker_url: str | None) -> str:
    if not broker_url:
        return "voicedrift.broker.memory:Backend"
    return f"voicedrift.broker.chords:ChordBackend+{broker_url}"


@contextmanager
def reaching(broker_url: str | None) -> Iterator[None]:
    """Turn Redis's and kombu's failures into ours."""
    try:
        yield
    except Exception as error:
        from redis import RedisError

        from voicedrift.broker.connections import explain

        if not isinstance(error, RedisError | KombuError):
            raise
        address = urlsplit(broker_url or "").netloc.rpartition("@")[2]
        raise BrokerUnavailable(f"The broker at {address} {explain(error)}.") from error
