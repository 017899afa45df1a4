"""The local embedder: the mean of wordllama's static token vectors."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Regex, Tokenizer, pre_tokenizers

from voicedrift.errors import BadSetting
from voicedrift.text import storable
from voicedrift.voice.typography import tidy

LOCAL_EMBEDDER = "local:wordllama-l2-supercat-256"
DIMENSION = 256


def _wordllama_file(name: str) -> Path:
    # Found, not imported: importing wordllama configures root logging.
    package = find_spec("wordllama")
    if package is None or package.origin is None:
        raise BadSetting("The wordllama package is missing; reinstall voicedrift.")
    return Path(package.origin).parent / name


@cache
def _tokenizer() -> CompiledTokenizer:
    path = _wordllama_file("tokenizers/l2_supercat_tokenizer_config.json")
    tokenizer = Tokenizer.from_file(path)
    # No token spans two words, so cutting between them gives the same tokens in half the time.
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("▁+"), "merged_with_next")
    return tokenizer.compile()


@cache
def token_table() -> NDArray[np.float32]:
    (table,) = load_file(_wordllama_file("weights/l2_supercat_256.safetensors")).values()
    return table.astype(np.float32)


def tokenize(text: str) -> NDArray[np.int64]:
    encoded = _tokenizer().encode(text, add_special_tokens=False, encode_special_tokens=True)
    return cast("NDArray[np.int64]", np.from_dlpack(encoded.ids_dlpack))


def embed_locally(texts: Sequence[str]) -> NDArray[np.float32]:
    """One vector of unit length for each text; zeros for an empty one."""
    table, sums = token_table(), np.empty((len(texts), DIMENSION), np.float32)
    for row, text in zip(sums, texts, strict=True):
        ids = tokenize(tidy(storable(text)))
        # A product for each text: three times as quick as `sum`, and the same in any batch.
        np.dot(np.ones(len(ids), np.float32), table.take(ids, axis=0), out=row)
    return unit(sums)


def unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.vecdot(rows, rows))[..., None]
    scaled: NDArray[np.float32] = rows / np.maximum(lengths, 1e-12)
    return scaled
