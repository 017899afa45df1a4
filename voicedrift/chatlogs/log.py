"""Open a chat log and stream its replies."""

import io
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self

from voicedrift.chatlogs.containers import FORMATS, read_records
from voicedrift.chatlogs.dates import DateOrder
from voicedrift.chatlogs.reading import Reading, UnknownLabel, quoted
from voicedrift.chatlogs.records import Broken, LoggedReply, Record, Records, Replies
from voicedrift.chatlogs.rows import no_such_column
from voicedrift.chatlogs.shapes import Shapes
from voicedrift.chatlogs.sources import File, Source, list_files, open_source
from voicedrift.chatlogs.wrappers import unwrap
from voicedrift.errors import InvalidInput
from voicedrift.text import storable

# The first records of a file settle its columns and date order.
_HEAD_RECORDS = 1_000
_HEAD_BYTES = 2**21


def open_log(
    source: str | Path,
    *,
    columns: Mapping[str, str] = {},
    format: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    labelled: bool = False,
) -> "Log":
    """Open a file, a folder, a zip archive, or "-" for standard input.

    `columns` maps a field to the user's column or dotted key. With `labelled`, a label that is
    not understood is an error. Raises InvalidInput or TooLarge.
    """
    if format not in (None, *FORMATS):
        raise InvalidInput(f"--format {quoted(format)} is not one of {', '.join(FORMATS)}.")
    if date_order not in (None, "dmy", "mdy"):
        raise InvalidInput(f"--date-order {quoted(date_order)} is neither dmy nor mdy.")
    try:
        io.TextIOWrapper(io.BytesIO(b"\x80abc"), encoding or "utf-8", "replace").read()
    except (LookupError, ValueError) as error:
        raise InvalidInput(
            f"--encoding {quoted(encoding)} is not usable; try cp1252, cp1251 or utf-16-le."
        ) from error
    return Log(source, Reading(columns, date_order, labelled), format, encoding)


class Log:
    """A context manager that is iterated once, for replies and broken records in order."""

    def __init__(
        self, source: str | Path, reading: Reading, format: str | None, encoding: str | None
    ) -> None:
        self._name, self._reading = str(source), reading
        self._format, self._encoding = format, encoding
        self._containers: dict[str, None] = {}
        self._source: Source | None = None
        self._size = self._bytes_done = 0
        self._finished = False
        with ExitStack() as stack:
            self._files = list_files(source, stack, reading.skipped, any_suffix=bool(format))
            self._total = sum(file.size or 0 for file in self._files)
            self._several = self._files[0].name not in (str(Path(source)), "standard input")
            self._file_stack = stack.enter_context(ExitStack())
            self._replies = self._read_all(self._start(self._files[0]))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Replies:
        return self._replies

    @property
    def format(self) -> str:
        """What was detected so far, in words."""
        shapes, containers = ", ".join(self._reading.formats), ", ".join(self._containers)
        return f"{shapes} ({containers})" if shapes else containers or "unknown"

    @property
    def skipped(self) -> Counter[str]:
        """How many messages or records were not replies, by reason."""
        return self._reading.skipped

    @property
    def notes(self) -> list[str]:
        """Sentences for the user about what was left out of replies that were still read."""
        return self._reading.notes

    @property
    def progress(self) -> float | None:
        """The share of the input's bytes consumed; None when its size is unknown."""
        if not self._total:
            return None
        current = self._size * (self._source.progress or 0) if self._source else 0
        return 1.0 if self._finished else min((self._bytes_done + current) / self._total, 1.0)

    def _read_all(self, first: Replies) -> Replies:
        for number, file in enumerate(self._files):
            yield from self._start(file) if number else first
            self._file_stack.close()
            self._source = None
            self._bytes_done += file.size or 0
        self._finished = True

    def _start(self, file: File) -> Replies:
        """Check a file's head now. In a folder, a file that fails is one broken record."""
        reading = self._reading
        reading.file = storable(file.name)
        reading.prefix = f"{reading.file}, " if self._several else ""
        try:
            source = open_source(file, self._file_stack)
            self._source, self._size = source, file.size or 0
            return self._open(source)
        except InvalidInput as error:
            if not self._several or isinstance(error, UnknownLabel):
                raise
            return iter([Broken(reading.file, storable(str(error)).removesuffix("."))])

    def _open(self, source: Source) -> Replies:
        reading = self._reading
        if not source.head:
            if not self._several:
                raise InvalidInput(f"{source.name} is empty.")
            reading.skipped["empty file"] += 1
            return iter(())
        container, records = read_records(
            source, self._format, self._encoding, reading, self._file_stack
        )
        records = unwrap(records, reading, document=container == "JSON")
        head = _take_head(records, source)
        shapes = Shapes(head, reading)
        self._rehearse(head, shapes)
        self._containers[container] = None
        # A chain would keep the list to its end; the list's iterator lets go of it.
        return self._read(chain(iter(head), records), shapes, source)

    def _rehearse(self, head: list[Record | Broken], shapes: Shapes) -> None:
        """Read the head on trial, to fail early and to learn the formats and the date order."""
        reading = self._reading
        trial = Reading(reading.columns.chosen, reading.date_order, reading.labelled)
        trial.file, trial.prefix, trial.formats = reading.file, reading.prefix, reading.formats
        replies = [reply for record in head for reply in shapes.read(record, trial)]
        reading.dates, reading.newest_first = trial.dates, _runs_backwards(replies)
        values = [record.value for record in head if isinstance(record, Record)]
        keys = {key: None for value in values if isinstance(value, dict) for key in value}
        for field, column in reading.columns.chosen.items():
            if replies and keys and field not in trial.columns.found:
                raise no_such_column(field, column, reading.file, keys)

    def _read(self, records: Records, shapes: Shapes, source: Source) -> Replies:
        reading = self._reading
        for record in records:
            yield from shapes.read(record, reading)
            del record  # Two large records must not be held at once.
        if source.damage:
            yield Broken(f"{reading.prefix}end of file", source.damage)


def _runs_backwards(replies: list[LoggedReply | Broken]) -> bool:
    """Whether time mostly falls from one reply of a conversation to the next."""
    latest: dict[str, str] = {}
    balance = 0
    for reply in replies:
        if isinstance(reply, LoggedReply) and reply.conversation_id and reply.timestamp:
            before = latest.get(reply.conversation_id, reply.timestamp)
            balance += (reply.timestamp < before) - (reply.timestamp > before)
            latest[reply.conversation_id] = reply.timestamp
    return balance > 0


def _take_head(records: Records, source: Source) -> list[Record | Broken]:
    head = []
    for record in records:
        head.append(record)
        if len(head) == _HEAD_RECORDS or source.consumed > _HEAD_BYTES:
            break
    return head
