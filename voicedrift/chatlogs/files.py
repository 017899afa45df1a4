"""A log's files, as bytes and as text: a file, standard input, a folder or a zip archive."""

import codecs
import gzip
import io
import json
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self, TextIO

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable

HEAD_BYTES = 2**18
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx"}
_SUFFIXES |= {".txt", ".log", ".md", ".transcript"}
_EXPORTED_CHATS = re.compile(r"conversations(-\d+)?\.json")
_EXPORTED_EXTRAS = {"user.json", "users.json", "chat.html"}
DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)


class File(NamedTuple):
    name: str
    size: int | None
    open: Callable[[], Any]


class ByteStream(io.RawIOBase):
    """A stream of bytes that is read once, and whose head can be looked at first."""

    def __init__(self, name: str, stream: Any, size: int | None, packed: Self | None = None):
        self.name = name
        self.suffix = suffix(name)
        self.size = size
        self.consumed = 0
        #: Why the bytes ended early, if they did.
        self.damage: str | None = None
        self._stream = stream
        self._packed = packed
        self.head = b""
        while len(self.head) < HEAD_BYTES and (more := self._read(HEAD_BYTES)):
            self.head += more
        self._unread = io.BytesIO(self.head)

    @property
    def progress(self) -> float | None:
        if self._packed:
            return self._packed.progress
        return min(self.consumed / self.size, 1.0) if self.size else None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        self.consumed += len(data)
        if self._packed:
            # A bomb shows in its ratio long before it reaches the limit.
            share = self.progress if self.consumed > limits.RECORD_BYTES else None
            check_unpacked_size(self.name, self.consumed / (share or 1))
        return len(data)

    def seekable_stream(self) -> Any:
        """The file underneath, if it allows cheap random access."""
        plain = isinstance(self._stream, io.BufferedReader) and self._stream.seekable()
        return self._stream if plain else None

    def _read(self, size: int) -> bytes:
        try:
            return b"" if self.damage else bytes(self._stream.read1(size))
        except DAMAGE as error:
            self.damage = f"the file is cut off or damaged ({error}), so its end was not read"
            return b""


def suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def check_unpacked_size(name: str, size: float) -> None:
    if size > limits.DECOMPRESSED_BYTES:
        raise TooLarge(
            f"{name} unpacks to more than the limit of "
            f"{limits.DECOMPRESSED_BYTES / 2**30:g} GiB; split it into smaller logs."
        )


def open_bytes(file: File, stack: ExitStack) -> ByteStream:
    try:
        stream = stack.enter_context(file.open())
    except (*DAMAGE, RuntimeError, ValueError) as error:  # zipfile: encrypted, unknown method
        raise unreadable(file.name, error) from error
    source = ByteStream(file.name, stream, file.size)
    if source.head.startswith(b"\x1f\x8b"):
        unpacked = stack.enter_context(gzip.GzipFile(fileobj=io.BufferedReader(source)))
        source = ByteStream(file.name, unpacked, None, packed=source)
    if source.damage and not source.head:
        raise InvalidInput(f"Cannot read {file.name}: {source.damage}.")
    return source


def unreadable(name: str | Path, error: Exception) -> InvalidInput:
    return InvalidInput(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.")


def list_files(
    source: str | Path, stack: ExitStack, skipped: Counter[str], *, any_suffix: bool
) -> list[File]:
    """The files of a log, in order. Those of a folder or archive are named relative to it."""
    if str(source) == "-":
        return [File("standard input", None, partial(nullcontext, sys.stdin.buffer))]
    path = Path(source)
    try:
        if path.is_dir():
            paths = (inner for inner in path.rglob("*") if inner.is_file())
            files = [_on_disk(inner, inner.relative_to(path).as_posix()) for inner in paths]
        elif path.is_file() and _is_archive(path):
            files = _archived(path, stack)
        else:
            return [_on_disk(path, str(path))]
    except (*DAMAGE, NotImplementedError, ValueError) as error:
        raise unreadable(path, error) from error
    logs = _logs_among(files, any_suffix)
    if not path.is_dir():
        check_unpacked_size(str(path), sum(file.size or 0 for file in logs))
    if not logs:
        kinds = ", ".join(sorted(_SUFFIXES))
        raise InvalidInput(f"{path} holds no {kinds} file; --format reads files of any name.")
    skipped.update("other file" for _ in range(len(files) - len(logs)))
    return sorted(logs, key=lambda file: file.name)


def _on_disk(path: Path, name: str) -> File:
    return File(name, path.stat().st_size or None, partial(path.open, "rb"))


def _is_archive(path: Path) -> bool:
    with path.open("rb") as stream:
        if stream.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return False
        return "xl/workbook.xml" not in zipfile.ZipFile(stream).namelist()


def _archived(path: Path, stack: ExitStack) -> list[File]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise ValueError("it is an office document, so save it as .xlsx, CSV or text first")
    members = [member for member in archive.infolist() if member.filename[-1:] != "/"]
    return [File(m.filename, m.file_size, partial(archive.open, m)) for m in members]


def _logs_among(files: list[File], any_suffix: bool) -> list[File]:
    chats = [file for file in files if _EXPORTED_CHATS.fullmatch(PurePath(file.name).name)]
    if chats and any(PurePath(file.name).name in _EXPORTED_EXTRAS for file in files):
        return chats  # The rest of a ChatGPT or Claude export is account data and attachments.
    # A Langfuse export repeats its replies under traces/, and in both kinds of observation.
    for folder in ("observations_v2", "observations"):
        if observations := [file for file in files if folder in PurePath(file.name).parts]:
            files = observations
    return [
        file
        for file in files
        if (any_suffix or suffix(file.name) in _SUFFIXES)
        and not re.search(r"(^|/)(\.|~\$|__MACOSX/|(readme|licen[cs]e)\b)", file.name, re.I)
    ]


#: Stands for bytes that did not decode. No valid input decodes to a lone surrogate.
UNDECODED = "\udcff"
codecs.register_error("voicedrift.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))

_ENCODING_FIX = "save it as UTF-8, or pass --encoding (cp1252 for Western European Windows)"
NOT_DECODED = f"it has bytes that are not in the file's encoding; {_ENCODING_FIX}"
TOO_LONG = f"it is larger than the limit of {limits.RECORD_BYTES // 2**20} MiB a record"
# Control codes, and the private-use letters that binary data turns into when read as UTF-16.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\ue300-\uf8ff]+")


def open_text(source: ByteStream, encoding: str | None) -> tuple[TextIO, str]:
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
