"""A fingerprint as bytes: named arrays and one JSON document, in a safetensors container."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from voicedrift.errors import InvalidInput

#: Raise this whenever units, terms or habits change: stored weights mean nothing without them.
FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]


def pack(document: dict[str, Any], arrays: Arrays) -> bytes:
    encoded = orjson.dumps({"format": FORMAT_VERSION, **document})
    return save({"document": np.frombuffer(encoded, np.uint8), **arrays})


def unpack(data: bytes) -> tuple[dict[str, Any], Arrays]:
    try:
        arrays = load(bytes(data))
        document = orjson.loads(arrays.pop("document").tobytes())
        version = document.pop("format")
    except (SafetensorError, KeyError, ValueError) as error:
        raise InvalidInput("These bytes are not a fingerprint; rebuild the persona.") from error
    if version > FORMAT_VERSION:
        raise InvalidInput(
            f"This fingerprint has format {version}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade voicedrift."
        )
    return document, arrays
