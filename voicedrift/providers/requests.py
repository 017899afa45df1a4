"""Sending a request to any vendor: its key and address, the rate limit, and the one retry loop."""

import os
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from voicedrift.errors import BadSetting
from voicedrift.providers.failures import Failed

if TYPE_CHECKING:
    from tenacity import RetryCallState

#: Called with the estimated tokens before every request. Blocks to hold the rate, and may raise.
RateLimit = Callable[[int], None]

# Retries here ride out a blip. Longer waits belong to the sweep, where they hold no worker.
ATTEMPTS = 4
BUDGET_SECONDS = 5.0
FIRST_WAIT_SECONDS = 0.1

# English prose has four or five. Erring high keeps code and other scripts under the limits.
BYTES_PER_TOKEN = 3

T = TypeVar("T")


def read_key(variable: str) -> str:
    """The key in this environment variable, or an empty string. No message shows it."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadSetting(f"{variable} holds a character that no key has; copy the key again.")
    return key


def checked_url(variable: str, url: str | None) -> str | None:
    url = (url or "").strip().rstrip("/")
    if not url:
        return None
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise BadSetting(f"{variable} is not valid: it must look like http://host:8080/v1.")
    return url


def count_tokens(text: str) -> int:
    """An estimate: the vendors' own counters download a tokenizer."""
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def send(request: Callable[[], T], rate_limit: RateLimit, tokens: int) -> T:
    """Make the request, again after a temporary failure. Raises the last `Failed`."""
    # On first use, since it imports tornado, which a local embedder's cold start would pay for.
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_before_delay

    retrying = Retrying(
        before=lambda _: rate_limit(tokens),
        retry=retry_if_exception(lambda error: isinstance(error, Failed) and error.temporary),
        wait=_wait,
        stop=stop_after_attempt(ATTEMPTS) | stop_before_delay(BUDGET_SECONDS),
        reraise=True,
    )
    return retrying(request)


def _wait(state: "RetryCallState") -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, Failed) else 0.0
    return asked + FIRST_WAIT_SECONDS * 2.0 ** (state.attempt_number - 1) * random.uniform(1, 2)
