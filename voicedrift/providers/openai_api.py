"""Requests through the `openai` SDK, to OpenAI or to a compatible server."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from voicedrift.errors import BadSetting
from voicedrift.providers.failures import Cause, Failed, from_body, from_response
from voicedrift.providers.requests import checked_url, read_key
from voicedrift.settings import settings

if TYPE_CHECKING:
    from openai import OpenAI

KEY = "OPENAI_API_KEY"
URL = "OPENAI_BASE_URL"
OPENAI_URL = "https://api.openai.com/v1"

_building = threading.Lock()


def access() -> tuple[str, str | None]:
    """The key and the address; no address means OpenAI itself."""
    key, url = read_key(KEY), checked_url(URL, os.environ.get(URL))
    if not key and not url:
        raise BadSetting(f"{KEY} is not set; set it, or set {URL} to a compatible server.")
    # The SDK insists on a key, which local servers ignore.
    return key or "none", url


def load() -> None:
    import_module("openai.resources.chat")
    import_module("openai.resources.embeddings")


def embeddings(model: str, texts: list[str]) -> Any:
    create = _client().embeddings.with_streaming_response.create
    timeout = settings().embedding_timeout
    return _json(create, model=model, input=texts, encoding_format="base64", timeout=timeout)


def chat(**body: Any) -> Any:
    create = _client().chat.completions.with_streaming_response.create
    return _json(create, **body, timeout=settings().llm_timeout)


def _json(create: Callable[..., Any], timeout: float, **arguments: Any) -> Any:
    # The raw body: the SDK's models validate nothing, and building them costs time.
    import httpx2
    import openai

    deadline = time.monotonic() + timeout
    try:
        with create(**arguments, timeout=timeout) as response:
            body = json.loads(b"".join(_until(deadline, response.iter_bytes())))
    except openai.APIStatusError as error:
        raise from_response(error.status_code, error.response.headers, error.body) from None
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise Failed(Cause.TIMEOUT) from None
    except (openai.APIConnectionError, httpx2.RequestError):
        raise Failed(Cause.UNREACHABLE) from None
    except ValueError:
        raise Failed(Cause.MALFORMED) from None
    if isinstance(body, dict) and body.get("error"):
        raise from_body(body["error"])
    return body


def _until(deadline: float, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The SDK times each read, and some busy servers send blank lines for many minutes."""
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise Failed(Cause.TIMEOUT)
        yield chunk


def _client() -> "OpenAI":
    with _building:
        return _build(*access(), os.getpid())


@cache
def _build(key: str, url: str | None, _process: int) -> "OpenAI":
    """One client for each process: a forked child must not share its parent's connections."""
    from openai import OpenAI

    load()
    return OpenAI(api_key=key, base_url=url or OPENAI_URL, max_retries=0)


def _after_fork() -> None:
    global _building
    _building = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
