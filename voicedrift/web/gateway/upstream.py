"""The server that the gateway forwards to. Only the settings choose it, and its key."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from voicedrift import limits
from voicedrift.errors import ProviderUnavailable
from voicedrift.providers import openai_api

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

#: Marks our requests, so that a gateway which is its own upstream can tell.
VIA = "1.1 voicedrift"

_CONNECT_SECONDS = 10
# As long as OpenAI's SDK waits. A caller with less patience hangs up, which ends the request.
_SILENT_SECONDS = 600
# What clients act on. The rest describe the connection, or the account that pays.
_PASSED_HEADERS = ("content-type", "retry-after", "x-should-retry", "x-request-id", "x-ratelimit-")


class UpstreamFailed(ProviderUnavailable):
    code = "upstream_failed"
    status = 502


class Answer:
    def __init__(self, response: "ClientResponse", key: str) -> None:
        self._response, self._key = response, key
        self.status = response.status
        self.is_json = response.content_type == "application/json"
        self.headers = {
            name.lower(): value
            for name, value in response.headers.items()
            if name.lower().startswith(_PASSED_HEADERS) and value.isascii()
        }

    def chunks(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    def close(self) -> None:
        self._response.close()

    async def whole(self) -> bytes:
        body = bytearray()
        async for chunk in self.chunks():
            body += chunk
            require_room(len(body))
        # Some servers quote a key that they refuse. A short one is a placeholder, and a word.
        hides = self.status != 200 and len(self._key) > 10
        return bytes(body.replace(self._key.encode(), b"***") if hides else body)


def require_room(size: int) -> None:
    if size > limits.HELD_BYTES:
        raise UpstreamFailed(f"The LLM's answer is over the limit of {limits.HELD_BYTES:,} bytes.")


@asynccontextmanager
async def request(method: str, path: str, body: bytes | None = None) -> AsyncIterator[Answer]:
    """Leaving the block early closes the connection, which stops the generation."""
    from aiohttp import ClientError

    key, url = openai_api.access()
    url = url or openai_api.OPENAI_URL
    headers = {"Content-Type": "application/json", "Via": VIA}
    if "@" not in urlsplit(url).netloc:  # As in the SDK, a login in the address comes first.
        headers["Authorization"] = f"Bearer {key}"
    try:
        async with _session().request(
            method, url + path, data=body, headers=headers, proxy=_proxy(url), allow_redirects=False
        ) as response:
            yield Answer(response, key)
    except ClientError as error:
        raise UpstreamFailed(
            f"The LLM's server cannot be reached, or broke off ({type(error).__name__}); "
            f"try again, or check {openai_api.URL} on the gateway."
        ) from None


@cache
def _proxy(url: str) -> str | None:
    """Looked up once: aiohttp would do it on a thread for every request."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


@cache
def _session() -> "ClientSession":
    """aiohttp, which costs far less than the SDK for each chunk and each open connection."""
    from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector

    return ClientSession(
        connector=TCPConnector(limit=0),
        cookie_jar=DummyCookieJar(),
        timeout=ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
    )


async def close() -> None:
    if _session.cache_info().currsize:
        await _session().close()
        _session.cache_clear()
