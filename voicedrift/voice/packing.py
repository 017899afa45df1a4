"""A fingerprint as bytes: named arrays and one JSON document, in a safetensors container."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from voicedrift.errors import InvalidInput

#: Raise this whenever units, terms, habits or the register weights change: what a fingerprint
#: stores means nothing without them. An older one is fitted again from its replies.
FORMAT_VERSION = 2

Arrays = dict[str, NDArray[Any]]


def pack(document: dict[str, Any], arrays: Arrays) -> bytes:
    encoded = orjson.dumps({"format": FORMAT_VERSION, **document})
    return save({"document": np.frombuffer(encoded, np.uint8), **arrays})


@contextmanager
def unpacked(data: bytes) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The document and arrays. A part that the block finds missing or malformed is refused too."""
    try:
        arrays = load(bytes(data))
        document = orjson.loads(arrays.pop("document").tobytes())
        version = document["format"]
        if version <= FORMAT_VERSION:
            yield document, arrays
            return
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InvalidInput("These bytes are not a fingerprint; rebuild the persona.") from error
    raise InvalidInput(
        f"This fingerprint has format {version}, but this release reads up to "
        f"{FORMAT_VERSION}; upgrade voicedrift."
    )
