"""Bulk work's calls to the LLM and the embedder: within the rate limits, and tried again."""

import random
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from voicedrift import providers
from voicedrift.coordination import rate_limits
from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.personas.scenarios import Messages
from voicedrift.voice import voice_text

Result = TypeVar("Result")

_TRIES = 3
# Longer than it takes the pauses after a refusal to outlast a rate limit's minute.
_STALL_SECONDS = 150
# Voyage's free tier allows 10,000 tokens a minute, and would never take a larger request.
_SMALL_REQUEST_TOKENS = 9_000
_MAX_TOKENS = 1200


def retrying(call: Callable[[], Result], progress: Callable[[], int] = lambda: 0) -> Result:
    """A slow provider is waited for while `progress`, the count of others' good calls, rises."""
    tries = good = 0
    moved = time.monotonic()
    while True:
        try:
            return call()
        except DatabaseUnavailable:
            raise
        except VoicedriftError as error:
            tries += 1
            if not error.temporary:
                if isinstance(error, providers.UnusableAnswer) and tries < _TRIES:
                    continue
                raise
            if (count := progress()) > good:
                good, moved = count, time.monotonic()
            stalled = time.monotonic() - moved > _STALL_SECONDS
            if isinstance(error, providers.RateLimited):  # The rate limit does the waiting.
                if stalled:
                    raise
            elif tries >= _TRIES and (stalled or not good):
                raise
            else:
                time.sleep(min(2 ** (tries - 1), 10) * random.uniform(0.5, 1.5))


def generate(messages: Messages, model: str | None = None) -> str:
    with rate_limits.rate_limited("llm", live=False) as rate_limit:
        text = providers.complete(messages, rate_limit, max_tokens=_MAX_TOKENS, model=model)
    if not voice_text(text).strip():
        raise providers.UnusableAnswer(
            "The LLM answered with no prose; check the persona's prompt."
        )
    return text


def embed(texts: list[str]) -> list[NDArray[np.float32] | VoicedriftError]:
    vendor, batches = providers.embedder().vendor, [texts]
    if vendor and rate_limits.recently_refused("embedder"):
        batches = list(vendor.batches(texts, _SMALL_REQUEST_TOKENS))
    vectors: list[NDArray[np.float32] | VoicedriftError] = []
    try:
        for batch in batches:
            with rate_limits.rate_limited("embedder", live=False) as rate_limit:
                vectors += providers.embed(batch, rate_limit)
    except providers.RateLimited as error:
        vectors += [error] * (len(texts) - len(vectors))
    return vectors


def vectors_of(replies: Sequence[str]) -> NDArray[np.float32]:
    """A row for each reply, of zeros if it has no word. Any other failure is raised."""
    prose = [voice_text(reply) for reply in replies]
    wanted = [text for text in dict.fromkeys(prose) if any(map(str.isalpha, text))]
    found: dict[str, NDArray[np.float32]] = {}

    def embed_the_rest() -> None:
        rest = [text for text in wanted if text not in found]
        for text, vector in zip(rest, embed(rest), strict=True):
            if isinstance(vector, VoicedriftError):
                raise vector
            found[text] = vector

    retrying(embed_the_rest, lambda: len(found))
    nothing = np.zeros_like(next(iter(found.values()), np.zeros(1, np.float32)))
    return np.array([found.get(text, nothing) for text in prose])
