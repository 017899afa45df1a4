"""Embedding through a vendor: texts packed into requests, and a bad text kept from the rest."""

import math
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voicedrift.errors import ProviderRejected, VoicedriftError
from voicedrift.providers.failures import Cause, Failed, Service
from voicedrift.providers.requests import BYTES_PER_TOKEN, RateLimit, count_tokens, send
from voicedrift.settings import settings

Vector = NDArray[np.float32]

# Any working embedder takes this text, so its failure shows that the replies are not to blame.
PLAIN_TEXT = "Good morning."
# Every model's context holds this many characters. A text is not shortened past it.
SHORTEST_CUT = 64


@dataclass(frozen=True)
class Vendor:
    service: Service
    default_model: str
    #: Raises `BadSetting` unless the key and the address are in order.
    access: Callable[[], object]
    request: Callable[[str, list[str]], Any]
    texts_per_request: int
    tokens_per_request: int
    tokens_per_text: int

    def truncate(self, text: str) -> str:
        return text.encode()[: self.tokens_per_text * BYTES_PER_TOKEN].decode(errors="ignore")

    def batches(self, texts: Iterable[str], most_tokens: float = math.inf) -> Iterator[list[str]]:
        # A request larger than a minute's allowance could never be sent.
        most_tokens = min(
            most_tokens, self.tokens_per_request, settings().embedding_tpm or math.inf
        )
        batch: list[str] = []
        total = 0
        for text in texts:
            tokens = count_tokens(text)
            if batch and (len(batch) == self.texts_per_request or total + tokens > most_tokens):
                yield batch
                batch, total = [], 0
            batch.append(text)
            total += tokens
        if batch:
            yield batch


@dataclass
class Call:
    """The requests behind one call of `embed`."""

    vendor: Vendor
    model: str
    rate_limit: RateLimit
    dimension: int | None
    _works: bool = False

    def embed(self, texts: list[str]) -> list[Vector | VoicedriftError]:
        try:
            return [entry for batch in self.vendor.batches(texts) for entry in self._batch(batch)]
        except Failed as failed:
            raise failed.explain(self.vendor.service) from None

    def _batch(self, texts: list[str]) -> list[Vector | VoicedriftError]:
        try:
            vectors = self._request(texts)
        except Failed as failed:
            if failed.cause not in (Cause.INVALID, Cause.FLAGGED, Cause.TOO_LONG):
                raise
            return self._narrow(texts, failed)
        if broken := [text for text in texts if text not in vectors]:
            vectors |= self._request(broken)
        if len(vectors) < len(texts):
            self._prove_it_works()
        return [
            vectors[text] if text in vectors else self._rejected("gave no usable vector for")
            for text in texts
        ]

    def _narrow(self, texts: list[str], failed: Failed) -> list[Vector | VoicedriftError]:
        """Halve a refused batch down to the text at fault, and that text if it is too long."""
        if half := len(texts) // 2:
            if not self._works:
                self._prove_it_works()
            return self._batch(texts[:half]) + self._batch(texts[half:])
        (text,) = texts
        if failed.cause is Cause.TOO_LONG and len(text) > SHORTEST_CUT:
            return self._batch([text[: len(text) // 2]])
        # Even if it worked a moment ago: a text gets the blame only on fresh proof.
        self._prove_it_works()
        return [self._rejected("refused")]

    def _prove_it_works(self) -> None:
        if not self._request([PLAIN_TEXT]):
            raise Failed(Cause.MALFORMED)
        self._works = True

    def _request(self, texts: list[str]) -> dict[str, Vector]:
        """The usable vectors, by text."""
        rows = send(
            lambda: _read_vectors(self.vendor.request(self.model, texts), len(texts)),
            self.rate_limit,
            sum(map(count_tokens, texts)),
        )
        self.dimension = self.dimension or rows.shape[1]
        if rows.shape[1] != self.dimension:
            service = self.vendor.service
            raise ProviderRejected(
                f"{service.title} gave vectors of {rows.shape[1]} dimensions, not {self.dimension};"
                f" check {service.prefix}_MODEL and {service.url}, or rebuild the persona."
            )
        return {text: row for text, row, ok in zip(texts, rows, usable(rows), strict=True) if ok}

    def _rejected(self, verb: str) -> ProviderRejected:
        title = self.vendor.service.title
        return ProviderRejected(f"{title} {verb} this text, though it takes others; reword it.")


def _read_vectors(response: Any, count: int) -> NDArray[np.float32]:
    """A row for each of the `count` texts, in the order they were sent."""
    try:
        # Gemini leaves out an index of 0.
        items = sorted(response["data"], key=lambda item: item.get("index", 0))
        if [item.get("index", 0) for item in items] == list(range(count)):
            rows = np.array([_decode(item["embedding"]) for item in items], dtype=np.float32)
            if rows.ndim == 2 and rows.size:
                return rows
    except (KeyError, AttributeError, TypeError, ValueError, OverflowError):
        pass
    raise Failed(Cause.MALFORMED)


def usable(rows: NDArray[np.float32]) -> list[bool]:
    """Whether each row has a direction: NaN, infinity and zero give no cosine."""
    squares = np.einsum("ij,ij->i", rows, rows)
    return list(np.isfinite(squares) & (squares > 0))


def _decode(embedding: Any) -> Any:
    # Some compatible servers send numbers although base64 was asked for.
    if isinstance(embedding, str):
        return np.frombuffer(b64decode(embedding, validate=True), dtype="<f4")
    return embedding
