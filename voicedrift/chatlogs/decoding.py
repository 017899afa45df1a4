"""Bytes to text. Unicode files say what they are; a code page is never guessed."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from voicedrift import limits
from voicedrift.chatlogs.sources import Source, unreadable
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable

#: Stands for bytes that did not decode. No valid input decodes to a lone surrogate.
UNDECODED = "\udcff"
codecs.register_error("voicedrift.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))

_ENCODING_FIX = "save it as UTF-8, or pass --encoding (cp1252 for Western European Windows)"
NOT_DECODED = f"it has bytes that are not in the file's encoding; {_ENCODING_FIX}"
TOO_LONG = f"it is larger than the limit of {limits.RECORD_BYTES // 2**20} MiB a record"
# Control codes, and the private-use letters that binary data turns into when read as UTF-16.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\ue300-\uf8ff]+")


def open_text(source: Source, encoding: str | None) -> tuple[TextIO, str]:
    """The source as text, and the head of that text."""
    head = _decoded(io.BytesIO(source.head), source.head, encoding).read()
    _refuse_binary(source.name, head)
    # One bad line is damage, and costs only its record. More are another encoding.
    bad = [number for number, line in enumerate(head.split("\n")[:-1], 1) if UNDECODED in line]
    if len(bad) > 1 and not encoding:
        raise InvalidInput(f"{source.name} is not UTF-8 (see line {bad[0]}); {_ENCODING_FIX}.")
    return _decoded(io.BufferedReader(source, 2**16), source.head, encoding), head


def lines(text: TextIO) -> Iterator[str | None]:
    """Each line, or None for one past the record limit, which is never held whole."""
    while line := text.readline(limits.RECORD_BYTES + 1):
        if len(line) <= limits.RECORD_BYTES:
            yield line
            del line  # Two long lines must not be held at once.
            continue
        while line and not line.endswith("\n"):
            line = text.readline(2**20)
        yield None


def read_text(path: str | Path) -> str:
    """The text of a prompt file, or with "-" of standard input."""
    most = 4 * (limits.PROMPT_CHARS + 1)  # UTF-32, with its byte-order mark.
    if path == "-":
        path, data = "standard input", sys.stdin.buffer.read(most + 1)
    else:
        data = read_start(path, most + 1)
    if len(data) > most or len(text := decode(data, path)) > limits.PROMPT_CHARS:
        raise TooLarge(
            f"{path} is longer than the limit of {limits.PROMPT_CHARS:,} characters; shorten it."
        )
    return storable(text)


def read_start(path: str | Path, size: int) -> bytes:
    try:
        with Path(path).open("rb") as stream:
            return stream.read(size)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error


def decode(data: bytes, name: str | Path) -> str:
    text = _decoded(io.BytesIO(data), data, None).read()
    _refuse_binary(name, text[: 2**16])
    if UNDECODED in text:
        line = text.count("\n", 0, text.index(UNDECODED)) + 1
        raise InvalidInput(f"{name} is not UTF-8 (see line {line}); save it as UTF-8.")
    return text


def _decoded(stream: io.BytesIO | io.BufferedReader, head: bytes, encoding: str | None) -> TextIO:
    stated = json.detect_encoding(head)  # UTF-8, -16 or -32, from a byte-order mark or zero bytes
    chosen = encoding if encoding and stated == "utf-8" else stated
    return io.TextIOWrapper(stream, chosen, errors="voicedrift.mark")


def _refuse_binary(name: str | Path, head: str) -> None:
    if len(_CONTROLS.findall(head)) > 3 + len(head) // 50 or head.startswith("%PDF-"):
        raise InvalidInput(
            f"{name} is binary, or text in an unmarked encoding such as UTF-16; "
            "export it as UTF-8 text."
        )
