"""Reading and checking the vectors in an embeddings response. Both vendors use the same shape."""

from base64 import b64decode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voicedrift.providers.failures import Cause, Failed

Vector = NDArray[np.float32]


def read_vectors(response: Any, count: int) -> NDArray[np.float32]:
    """A row for each of the `count` texts, in the order they were sent."""
    try:
        items = sorted(response["data"], key=lambda item: item["index"])
        if [item["index"] for item in items] == list(range(count)):
            rows = np.array([_decode(item["embedding"]) for item in items], dtype=np.float32)
            if rows.ndim == 2 and rows.size:
                return rows
    except (KeyError, TypeError, ValueError, OverflowError):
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
