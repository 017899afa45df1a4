"""The three embedders, and the one that the settings choose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from voicedrift import voice
from voicedrift.errors import ProviderRejected, VoicedriftError
from voicedrift.providers import openai_api, voyage_api
from voicedrift.providers.batches import Call, Vector, Vendor, usable
from voicedrift.providers.failures import Service
from voicedrift.providers.requests import RateLimit, count_tokens
from voicedrift.settings import settings
from voicedrift.text import storable

_PREFIX = "VOICEDRIFT_EMBEDDING"

VENDORS = {
    "voyage": Vendor(
        Service("The Voyage embedder", voyage_api.KEY, voyage_api.URL, _PREFIX),
        default_model="voyage-3-large",
        access=voyage_api.access,
        request=voyage_api.embeddings,
        texts_per_request=1_000,
        tokens_per_request=120_000,
        tokens_per_text=32_000,
    ),
    "openai": Vendor(
        Service("The OpenAI embedder", openai_api.KEY, openai_api.URL, _PREFIX),
        default_model="text-embedding-3-large",
        access=openai_api.access,
        request=openai_api.embeddings,
        texts_per_request=2_048,
        tokens_per_request=300_000,
        tokens_per_text=8_192,
    ),
}


@dataclass(frozen=True)
class Embedder:
    #: Stored with each fingerprint, so that vectors of different embedders are never compared.
    name: str
    vendor: Vendor | None = None
    model: str = ""

    @property
    def remote(self) -> bool:
        return self.vendor is not None

    def embed(
        self, texts: Sequence[str], rate_limit: RateLimit, *, dimension: int | None = None
    ) -> list[Vector | VoicedriftError]:
        """For each text, its vector or why it has none. Raises a failure that is not one text's."""
        inputs = list(self._inputs(texts))
        distinct = list(dict.fromkeys(filter(None, inputs)))
        if self.vendor:
            entries = Call(self.vendor, self.model, rate_limit, dimension).embed(distinct)
        else:
            entries = _embed_locally(distinct, dimension)
        found = dict(zip(distinct, entries, strict=True))
        return [found[text] if text else _nothing_to_embed() for text in inputs]

    def estimate(self, texts: Iterable[str]) -> tuple[int, int]:
        """Requests and tokens that these texts take, erring high: repeats count each time."""
        requests = tokens = 0
        if self.vendor:
            for batch in self.vendor.batches(filter(None, self._inputs(texts))):
                requests += 1
                tokens += sum(map(count_tokens, batch))
        return requests, tokens

    def _inputs(self, texts: Iterable[str]) -> Iterator[str]:
        """Each text as the embedder gets it; empty if there is nothing to embed."""
        for text in map(storable, texts):
            kept = self.vendor.truncate(text) if self.vendor else text
            yield "" if kept.isspace() else kept


def embedder() -> Embedder:
    """The configured embedder. Raises `BadSetting` if it lacks its key."""
    chosen = _chosen()
    if chosen.vendor:
        chosen.vendor.access()
    return chosen


def embedder_name() -> str:
    return _chosen().name


def embed(
    texts: Sequence[str], rate_limit: RateLimit, *, dimension: int | None = None
) -> list[Vector | VoicedriftError]:
    return embedder().embed(texts, rate_limit, dimension=dimension)


def estimate(texts: Iterable[str]) -> tuple[int, int]:
    """`Embedder.estimate` for a dry run, which needs no key."""
    return _chosen().estimate(texts)


def _chosen() -> Embedder:
    kind = settings().embedder
    if kind == "local":
        return Embedder(voice.LOCAL_EMBEDDER)
    model = settings().embedding_model or VENDORS[kind].default_model
    return Embedder(f"{kind}:{model}", VENDORS[kind], model)


def _embed_locally(texts: list[str], dimension: int | None) -> list[Vector | VoicedriftError]:
    if not texts:
        return []
    rows = np.asarray(voice.embed_locally(texts), dtype=np.float32)
    if dimension not in (None, rows.shape[1]):
        raise ProviderRejected(
            f"The local embedder gives vectors of {rows.shape[1]} dimensions, not {dimension};"
            " rebuild the persona."
        )
    return [row if ok else _nothing_to_embed() for row, ok in zip(rows, usable(rows), strict=True)]


def _nothing_to_embed() -> ProviderRejected:
    return ProviderRejected("This text is empty, so it has no vector; leave it out.")
