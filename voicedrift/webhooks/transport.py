"""One signed POST, by the Standard Webhooks scheme, to a public address unless told otherwise."""

import base64
import ipaddress
import json
import logging
import socket
import time
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import urllib3
from standardwebhooks.webhooks import Webhook
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import parse_url
from urllib3.util.connection import create_connection

from voicedrift.errors import InvalidInput
from voicedrift.models import Endpoint

# The Standard Webhooks specification advises 15 to 30.
TIMEOUT_SECONDS = 20
PARALLEL = 8
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_PRIVATE = "is not a public address; add the endpoint with --allow-private if it is yours"

# urllib3 logs each URL, and a Slack URL is a secret. A host app's own requests are still logged.
_posting = ContextVar("posting", default=False)
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(lambda _: not _posting.get())


class Posted(NamedTuple):
    status: int | None
    #: None on success.
    error: str | None
    seconds: float
    #: Seconds that the endpoint asked us to wait before trying again.
    retry_after: float = 0


class _NotPublic(Exception):
    pass


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        nat64 = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        if inner := ip.ipv4_mapped or ip.sixtofour or nat64:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def check_url(url: str, *, allow_private: bool) -> None:
    """Catches plain mistakes early. What a name resolves to is checked on every connection."""
    try:
        parts = parse_url(url)
    except ValueError:
        parts = None
    if not (parts and parts.scheme in ("http", "https") and parts.host and url.isprintable()):
        raise InvalidInput("A webhook's URL must look like https://example.com/hook.")
    host = parts.host.strip("[]")
    try:
        private = host == "localhost" or not is_public(host)
    except ValueError:
        private = False
    if private and not allow_private:
        raise InvalidInput(f"{host} {_PRIVATE}.")


class _PublicConnection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        # Connects to the very addresses it checked, so a name cannot change in between.
        found = socket.getaddrinfo(self.host.strip("[]"), self.port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not all(map(is_public, addresses)):
            raise _NotPublic
        failure = OSError("the name has no address")
        for address in addresses:
            try:
                return create_connection(
                    (address, self.port), self.timeout, socket_options=self.socket_options
                )
            except OSError as error:
                failure = error
        raise failure


class _PublicTLSConnection(_PublicConnection, HTTPSConnection):
    pass


class _PublicPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _PublicConnection


class _PublicTLSPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _PublicTLSConnection


@cache
def _pools(allow_private: bool) -> urllib3.PoolManager:
    pools = urllib3.PoolManager(64, maxsize=PARALLEL, retries=False, timeout=TIMEOUT_SECONDS)
    if not allow_private:
        guarded: Any = {"http": _PublicPool, "https": _PublicTLSPool}
        pools.pool_classes_by_scheme = guarded
    return pools


def post(endpoint: Endpoint, webhook_id: str, payload: dict[str, Any]) -> Posted:
    body, began = json.dumps(payload).encode(), time.monotonic()
    retry_after = 0.0
    unlogged = _posting.set(True)
    try:
        response = _pools(endpoint.allow_private).request(
            "POST",
            endpoint.url,
            body=body,
            headers=_headers(endpoint, webhook_id, body),
            redirect=False,
            preload_content=False,
        )
        status: int | None = response.status
        error = None if 200 <= response.status < 300 else f"The endpoint answered {status}."
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            retry_after = urllib3.Retry().get_retry_after(response) or 0.0
        _finish(response)
    except _NotPublic:
        status, error = None, f"The endpoint's host {_PRIVATE}."
    except (urllib3.exceptions.HTTPError, OSError, UnicodeError) as failure:
        # Only the kind: the text can hold the URL, and a Slack URL is a secret.
        status, error = None, f"The endpoint was not reached ({type(failure).__name__})."
    finally:
        _posting.reset(unlogged)
    return Posted(status, error, time.monotonic() - began, retry_after)


def _finish(response: Any) -> None:
    """Keep the connection if the body is short. A long or endless one is not worth reading."""
    if response.length_remaining is not None and response.length_remaining <= 4096:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _headers(endpoint: Endpoint, webhook_id: str, body: bytes) -> dict[str, str]:
    now = datetime.now(UTC)
    secrets = [endpoint.secret]
    if endpoint.old_secret and endpoint.old_secret_until > now.timestamp():
        secrets.append(endpoint.old_secret)
    signatures = [Webhook(secret).sign(webhook_id, now, body.decode()) for secret in secrets]
    headers = {
        "content-type": "application/json",
        "user-agent": "voicedrift",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
    if login := parse_url(endpoint.url).auth:
        # In UTF-8, and with the colon even if there is no password, as curl sends it.
        user, _, password = login.partition(":")
        encoded = base64.b64encode(unquote_to_bytes(f"{user}:{password}"))
        headers["authorization"] = f"Basic {encoded.decode()}"
    return headers
