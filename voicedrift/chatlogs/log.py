"""A chat log: its files, the format of each, and the stream of their replies."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self

from voicedrift.chatlogs import plain_text, tables
from voicedrift.chatlogs.context import Context, UnknownLabel, UnknownSide
from voicedrift.chatlogs.fields import Columns, DateOrder, quoted
from voicedrift.chatlogs.files import ByteStream, File, list_files, open_bytes, open_text
from voicedrift.chatlogs.json_records import JsonDocument, read_json_lines
from voicedrift.chatlogs.records import Broken, Record, Records, Replies
from voicedrift.chatlogs.rows import no_such_column
from voicedrift.chatlogs.shapes import Shapes, as_chats, is_one_chat, unwrap
from voicedrift.errors import InvalidInput
from voicedrift.text import storable

# The first records of a file settle its columns and date order.
_HEAD_RECORDS = 1_000
_HEAD_BYTES = 2**21


def open_log(
    source: str | Path,
    *,
    columns: Mapping[str, str] = {},
    assistants: Iterable[str] = (),
    format: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    labelled: bool = False,
    by_name: bool = False,
) -> "Log":
    """Open a file, a folder, a zip archive, or "-" for standard input.

    `columns` maps a field to the user's column or dotted key, and `assistants` are the speakers
    or roles that mean the assistant. With `labelled`, a label that is not understood is an error.
    With `by_name`, the caller picks among the speakers, so none need be known as the assistant.
    Raises InvalidInput or TooLarge.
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
    context = Context(Columns(columns, assistants), date_order, labelled, by_name)
    return Log(source, context, format, encoding)


class Log:
    """A context manager that is iterated once, for replies and broken records in order."""

    def __init__(
        self, source: str | Path, context: Context, format: str | None, encoding: str | None
    ) -> None:
        self._name, self._context = str(source), context
        self._format, self._encoding = format, encoding
        self._containers: dict[str, None] = {}
        self._source: ByteStream | None = None
        self._size = self._bytes_done = 0
        self._finished = False
        with ExitStack() as stack:
            self._files = list_files(source, stack, context.skipped, any_suffix=bool(format))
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
        shapes, containers = ", ".join(self._context.formats), ", ".join(self._containers)
        return f"{shapes} ({containers})" if shapes else containers or "unknown"

    @property
    def skipped(self) -> Counter[str]:
        """How many messages or records were not replies, by reason."""
        return self._context.skipped

    @property
    def notes(self) -> list[str]:
        """Sentences for the user about what was left out of replies that were still read."""
        return self._context.notes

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
        context = self._context
        context.file = storable(file.name)
        context.prefix = f"{context.file}, " if self._several else ""
        try:
            source = open_bytes(file, self._file_stack)
            self._source, self._size = source, file.size or 0
            return self._open(source)
        except InvalidInput as error:
            if not self._several or isinstance(error, UnknownLabel):
                raise
            return iter([Broken(context.file, storable(str(error)).removesuffix("."))])

    def _open(self, source: ByteStream) -> Replies:
        context = self._context
        if not source.head:
            if not self._several:
                raise InvalidInput(f"{source.name} is empty.")
            context.skipped["empty file"] += 1
            return iter(())
        container, records = read_records(
            source, self._format, self._encoding, context, self._file_stack
        )
        if (
            self._several
            and source.suffix == ".md"
            and container == "plain text"
            and not self._format
        ):
            context.skipped["other file"] += 1
            return iter(())
        records = unwrap(records, context, document=container == "JSON")
        head, whole = _take_head(records, source)
        head = as_chats(head, whole, context)
        shapes = Shapes(head, context)
        self._check_head(head, shapes)
        self._containers[container] = None
        # A chain would keep the list to its end; the list's iterator lets go of it.
        return self._read(chain(iter(head), records), shapes, source)

    def _check_head(self, head: list[Record | Broken], shapes: Shapes) -> None:
        """Read the head on trial, to fail early and to learn its formats, dates and order."""
        context = self._context
        columns = Columns(context.columns.chosen, context.columns.assistants)
        trial = Context(columns, context.date_order, context.labelled, context.by_name)
        trial.file, trial.prefix, trial.formats = context.file, context.prefix, context.formats
        replies = [reply for record in head for reply in shapes.read(record, trial)]
        context.dates, context.order.disorder = trial.dates, trial.order.disorder
        context.roots_reply = trial.roots_reply
        values = [record.value for record in head if isinstance(record, Record)]
        keys = {key: None for value in values if isinstance(value, dict) for key in value}
        for field, column in context.columns.chosen.items():
            if replies and keys and column and field not in trial.columns.found:
                raise no_such_column(field, column, context.file, keys)

    def _read(self, records: Records, shapes: Shapes, source: ByteStream) -> Replies:
        context = self._context
        for record in records:
            try:
                yield from shapes.read(record, context)
            except UnknownSide as error:  # In the head, it has refused the file.
                yield Broken(context.prefix + record.position, str(error).removesuffix("."))
            del record  # Two large records must not be held at once.
        if source.damage:
            yield Broken(f"{context.prefix}end of file", source.damage)


def _take_head(records: Records, source: ByteStream) -> tuple[list[Record | Broken], bool]:
    """The first records, and whether they are all."""
    head = []
    for record in records:
        head.append(record)
        if len(head) == _HEAD_RECORDS or source.consumed > _HEAD_BYTES:
            return head, False
    return head, True


FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet", "text")

_PREAMBLE = re.compile(r"(?:\s++|(?://|```).*+)*+")
_JSON_START = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[{\]]|"(?:[^"\\\n]|\\.)*+"\s*[,\]])""")
_JSON_LINE = re.compile(r'\{\s*".*\}|\[\s*(\{|"\w+",).*\]')
_MARKUP = re.compile(r"\s*(<(!doctype|html|\?xml)|\{\\rtf)", re.IGNORECASE)


def read_records(
    source: ByteStream, format: str | None, encoding: str | None, context: Context, stack: ExitStack
) -> tuple[str, Records]:
    """The container's name in words, and its records."""
    if format == "parquet" or (not format and source.head.startswith(b"PAR1")):
        return "Parquet", tables.read_parquet(source, stack)
    if format == "xlsx" or (not format and source.head.startswith(b"PK\x03\x04")):
        return "Excel", tables.read_workbook(source, stack, context.columns, context.skipped)
    text, head = open_text(source, encoding)
    if not format and _MARKUP.match(head):
        raise InvalidInput(f"{source.name} is HTML, XML or RTF; export the log as JSON or CSV.")
    found = format or _detect(head, source.suffix, context.columns)
    if found == "jsonl":
        return "JSON Lines", read_json_lines(text)
    if found == "json":
        return "JSON", iter(JsonDocument(text, is_one_chat))
    if found in ("csv", "tsv"):
        separators = "\t" if found == "tsv" else tables.SEPARATORS
        header = tables.find_header(head, context.columns, separators)
        name = "TSV" if header.separator == "\t" and header.width > 1 else found.upper()
        return name, tables.read_table(text, header, context.skipped)
    if (
        not format
        and (transcript := plain_text.Transcript(source.name, head, context.columns)).style
    ):
        return "plain text transcript", transcript.read(text)
    return "plain text", plain_text.read_plain_text(text)


def _detect(head: str, suffix: str, columns: Columns) -> str:
    preamble = _PREAMBLE.match(head)
    body = head[preamble.end() if preamble else 0 :]
    rows = [row.rstrip() for row in body.split("\n", 50)[:50] if not _PREAMBLE.fullmatch(row)]
    whole = [bool(_JSON_LINE.fullmatch(row)) for row in rows]
    opens_document = bool(rows) and not whole[0] and re.fullmatch(r"\[.*|\{|\{.*[\[{]", rows[0])
    if len(rows) > 1 and 2 * sum(whole) >= len(rows) and not opens_document:
        return "jsonl"
    if suffix in (".jsonl", ".ndjson"):
        alone = len(rows) == 1 and body.startswith("[")
        return "json" if alone or (opens_document and not any(whole[1:3])) else "jsonl"
    if suffix == ".json" or _JSON_START.match(body):
        return "json"
    if suffix in (".csv", ".tsv"):
        return "csv"
    header = tables.find_header(head, columns)
    # A transcript's title, such as "Chat" or "## Assistant", reads like the header of one column.
    is_titled = header.width == 1 and not columns.known(rows[:1]) - {"messages", "conversation_id"}
    is_titled |= header.width == 1 and bool(re.match(r"[#*\[<=]|.*:$", "".join(rows[:1])))
    return "csv" if header.convincing and not is_titled else "text"
