"""Connections to Redis that follow a failover, and refuse a server that would lose replies."""
# mypy: disable-error-code="no-untyped-call"

import time
from contextlib import suppress
from typing import Any

import kombu
import redis
from kombu.transport import redis as kombu_redis

# How Redis tells a writer, and a client that was blocked, that it has become a replica.
_DEMOTED = ("READONLY", "UNBLOCKED")


class UnfitServer(redis.ConnectionError):
    """Redis answers, but cannot be used. The message names the cause and the fix."""


class Replica(UnfitServer):
    """The command was refused, so it is safe to send again on a new connection."""

    def __init__(self) -> None:
        super().__init__(
            "is a read-only replica; point VOICEDRIFT_BROKER_URL at the address that follows "
            "the primary"
        )


class Connection(redis.Connection):
    #: When a connection of this process last found its server demoted. The others would go on
    #: reading stale data there, so each connects again before its next use.
    _failover = 0.0

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._checked = time.monotonic()
        self.register_connect_callback(self._check_server)

    def connect(self) -> None:
        if self._checked < Connection._failover:
            self.disconnect()
        super().connect()

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.ResponseError as error:
            if isinstance(error, redis.ReadOnlyError) or any(w in str(error) for w in _DEMOTED):
                Connection._failover = time.monotonic()
                self.disconnect()
                raise Replica from None
            raise

    def _check_server(self, _: object) -> None:
        self._checked, info = time.monotonic(), ""
        # INFO rather than CONFIG, which hosted Redis forbids. Some forbid both.
        with suppress(redis.ResponseError):
            self.send_command("INFO", check_health=False)
            info = redis.utils.str_if_bytes(self.read_response())
        if unfit := _why_unfit(info):
            self.disconnect()
            raise unfit


class TLSConnection(Connection, redis.SSLConnection):
    pass


def connection_class(url: str) -> type[Connection]:
    return TLSConnection if url.startswith("rediss://") else Connection


def _why_unfit(info: str) -> UnfitServer | None:
    if "cluster_enabled:1" in info:
        return UnfitServer("runs in cluster mode, which Celery cannot use; turn cluster mode off")
    if "role:slave" in info:
        return Replica()
    # The volatile-* policies evict only keys that expire, and a waiting reply does not.
    if "maxmemory_policy:allkeys" in info:
        return UnfitServer(
            "would evict waiting replies when its memory is full; set `maxmemory-policy noeviction`"
        )
    return None


class _Channel(kombu_redis.Channel):
    connection_class = Connection
    connection_class_ssl = TLSConnection


class _Transport(kombu_redis.Transport):
    Channel = _Channel


class BrokerConnection(kombu.Connection):
    """Celery's connection, on the classes above. Its URL stays `redis://`, which Flower reads."""

    def get_transport_cls(self) -> type:
        return _Transport

    def Pool(self, *args: Any, **options: Any) -> Any:
        # A pool's connections are of kombu's own class, and copy only the settings.
        return kombu.Connection.Pool(self.clone(transport=_Transport), *args, **options)


def explain(error: BaseException) -> str:
    """What follows "The broker at … " in a message about a failure of Redis or kombu."""
    cause = error.__cause__ if isinstance(error, kombu.exceptions.KombuError) else error
    if isinstance(cause, UnfitServer):
        return str(cause)
    words = str(error).rstrip(".")
    if isinstance(cause, redis.exceptions.NoPermissionError):
        return (
            f"has an ACL that refuses this user ({words}); "
            "grant it `allkeys allchannels allcommands`"
        )
    return f"cannot be used ({words}); start Redis or correct VOICEDRIFT_BROKER_URL"
