"""Where the bytes come from: a file, standard input, a folder or a zip archive, gzipped or not."""

import gzip
import io
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge

HEAD_BYTES = 2**18
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".txt", ".log"}
_EXPORTED_CHATS = re.compile(r"conversations(-\d+)?\.json")
_EXPORTED_EXTRAS = {"user.json", "users.json", "chat.html"}
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)


class File(NamedTuple):
    name: str
    size: int | None
    open: Callable[[], Any]


class Source(io.RawIOBase):
    """A stream of bytes that is read once, and whose head can be looked at first."""

    def __init__(self, name: str, stream: Any, size: int | None, packed: "Source | None" = None):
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
        except _DAMAGE as error:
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


def open_source(file: File, stack: ExitStack) -> Source:
    try:
        stream = stack.enter_context(file.open())
    except (*_DAMAGE, RuntimeError, ValueError) as error:  # zipfile: encrypted, unknown method
        raise unreadable(file.name, error) from error
    source = Source(file.name, stream, file.size)
    if source.head.startswith(b"\x1f\x8b"):
        unpacked = stack.enter_context(gzip.GzipFile(fileobj=io.BufferedReader(source)))
        source = Source(file.name, unpacked, None, packed=source)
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
        elif path.is_file() and _is_zip(path):
            files = _archived(path, stack)
        else:
            return [_on_disk(path, str(path))]
    except (*_DAMAGE, NotImplementedError, ValueError) as error:
        raise unreadable(path, error) from error
    logs = _logs_among(files, any_suffix)
    if not path.is_dir():
        check_unpacked_size(str(path), sum(file.size or 0 for file in logs))
    if not logs:
        raise InvalidInput(f"{path} holds no {', '.join(sorted(_SUFFIXES))} file to read.")
    skipped.update("other file" for _ in range(len(files) - len(logs)))
    return sorted(logs, key=lambda file: file.name)


def _on_disk(path: Path, name: str) -> File:
    return File(name, path.stat().st_size or None, partial(path.open, "rb"))


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _archived(path: Path, stack: ExitStack) -> list[File]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise ValueError("it is a workbook or a document, so save it as CSV UTF-8 first")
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
        and not re.search(r"(^|/)(\.|__MACOSX/|(readme|licen[cs]e)\b)", file.name, re.I)
    ]
