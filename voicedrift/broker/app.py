"""A Celery app that keeps to itself, even inside a host app that has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from celery import Celery
from celery.app.utils import Settings
from kombu import Exchange, Queue
from kombu.exceptions import KombuError
from kombu.pools import ProducerPool

from voicedrift.broker import queues
from voicedrift.errors import BrokerUnavailable

SOCKET_TIMEOUT = 5.0


class _OwnSettings(Settings):
    """Celery lets `CELERY_*` variables beat any setting, and those belong to the host app."""

    @property
    def broker_url(self) -> str:
        return str(self["broker_url"])

    broker_read_url = broker_write_url = broker_url

    @property
    def result_backend(self) -> str:
        return str(self["result_backend"])


def create_app(broker_url: str | None) -> Celery:
    """On Redis, or with no URL on the memory transport."""
    # Without this, kombu would accept any certificate.
    if broker_url and broker_url.startswith("rediss://") and "ssl_cert_reqs" not in broker_url:
        broker_url += f"{'&' if '?' in broker_url else '?'}ssl_cert_reqs=required"
    app = Celery(
        "voicedrift", set_as_current=False, fixups=[], loader="celery.loaders.app:AppLoader"
    )
    # Straight to `conf`, so that the host's CELERY_CONFIG_MODULE is not loaded either.
    app.loader._conf = {}
    app.conf.update(
        broker_url=broker_url or "memory://localhost/",  # With no host, kombu warns on each send.
        result_backend=_backend_url(broker_url),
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
    if not broker_url:
        app.conf.broker_transport = "voicedrift.broker.memory:Transport"
    # The first read makes the real settings object, and plain assignment would only add a key.
    app.conf.get("broker_url")
    object.__setattr__(app.conf, "__class__", _OwnSettings)
    # Celery's usual pools share one limit in a process, so ours would resize the host's.
    app._pool = app.connection_for_write().Pool(app.conf.broker_pool_limit)
    app.amqp._producer_pool = ProducerPool(app._pool, limit=app.conf.broker_pool_limit)
    app._ensure_after_fork()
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

        if not isinstance(error, RedisError | KombuError):
            raise
        address = urlsplit(broker_url or "").netloc.rpartition("@")[2]
        raise BrokerUnavailable(
            f"The broker at {address} cannot be used ({str(error).rstrip('.')}); "
            "start Redis or correct VOICEDRIFT_BROKER_URL."
        ) from error
