"""Tables as records: CSV, TSV and workbooks as spreadsheets save them, and Parquet."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

from voicedrift import limits
from voicedrift.chatlogs.fields import Columns, listed
from voicedrift.chatlogs.files import (
    NOT_DECODED,
    TOO_LONG,
    UNDECODED,
    ByteStream,
    check_unpacked_size,
    lines,
)
from voicedrift.chatlogs.json_records import TOO_DENSE, line_record
from voicedrift.chatlogs.records import Broken, Record, Records
from voicedrift.errors import InvalidInput

SEPARATORS = ",\t;|"
_NAME = re.compile(r"\w[\w.-]{0,30}( \w+){0,2}")


class Header(NamedTuple):
    """A row that may be the header. The fields rank candidates, in this order."""

    names_text: bool
    known_names: int
    #: The share of the rows below that are as wide.
    fit: float
    width: int
    #: Minus the number of rows above, so that the earliest wins a tie.
    height: int
    separator: str
    reads_as_names: bool

    @property
    def convincing(self) -> bool:
        """Whether to take this for a table although the file's name does not say so."""
        if self.names_text and (self.known_names > 1 or (self.height == 0 and self.fit == 1)):
            return True
        return self.height == 0 and self.fit == 1 and self.width > 1 and self.reads_as_names


def find_header(head: str, columns: Columns, separators: str = SEPARATORS) -> Header:
    candidates = [Header(False, 0, 0, 0, 0, separators[0], False)]
    for separator in separators:
        rows = list(islice(_reader(io.StringIO(head[: 2**16]), separator, strict=False), 50))
        if len(head) > 2**16 and 1 < len(rows) < 50:
            rows.pop()  # It was cut in two.
        prose = f"{separator} " in head.partition("\n")[0]  # As in "Well, hello".
        for above, row in enumerate(rows[:20]):
            if _blank(row):
                continue
            known = columns.known(row)
            below = [len(other) == len(row) for other in rows[above + 1 :] if not _blank(other)]
            fit = sum(below) / len(below) if below else 0
            named = not prose and all(_NAME.fullmatch(cell) for cell in row)
            if not known and len(row) == 1:
                fit = 0  # Any text fits a separator that it does not contain.
            has_text = bool(known & {"text", "messages"})
            candidates.append(Header(has_text, len(known), fit, len(row), -above, separator, named))
    return max(candidates, key=lambda header: header[:5])


def read_table(text: TextIO, header: Header, skipped: Counter[str]) -> Records:
    # The csv module keeps four bytes a character, and its limit is global: only ever raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES // 4))
    return _records(enumerate(_rows(text, header), 1), 1 - header.height, "", skipped)


def _records(
    rows: Iterator[tuple[int, list[str] | str]], header: int, sheet: str, skipped: Counter[str]
) -> Records:
    """The numbered rows below the header's number. A row that is a string is a problem."""
    titles: list[str] = []
    for number, row in rows:
        if number >= header and isinstance(row, list):
            titles = row
            break
        if not _blank(row):
            skipped["row above the header"] += 1
    names = _column_names(titles)
    for number, row in rows:
        if sheet and isinstance(row, list):  # A sheet stores no empty cells, and needs no quotes.
            row = (row + [""] * len(titles))[: len(titles)]
        if isinstance(row, str):
            yield Broken(f"{sheet}row {number}", row)
        elif row == titles:
            skipped["repeated header"] += 1
        elif _blank(row):
            continue
        elif len(row) < len(names) or (len(row) > len(titles) and not _blank(row[len(titles) :])):
            problem = f"it has {len(row)} cells and the header has {len(names)}; check its quotes"
            yield Broken(f"row {number}", problem)
        else:
            yield Record(f"{sheet}row {number}", dict(zip(names, row, strict=False)))


def _reader(source: Iterable[str], separator: str, *, strict: bool) -> Any:
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(text: TextIO, header: Header) -> Iterator[list[str] | str]:
    """Each row's cells, or its problem. Lines that an unclosed quote swallowed are read again."""
    feed = _Feed(text, header.separator)
    reader = _reader(feed, header.separator, strict=True)
    while True:
        feed.start_row()
        try:
            row = next(reader)
        except StopIteration:
            return
        except _Oversize as error:
            feed.give_back()
            yield str(error)
        except csv.Error as error:
            cells = feed.taken[0].rstrip("\n").split("\t")
            lost = feed.give_back()
            if header.separator == "\t" and len(cells) == header.width and not lost:
                yield _decoded(cells)  # Many TSV writers never quote, so a quote is just text.
            else:
                extent = f", which cost the next {lost} lines too" if lost else ""
                yield f"a quote is unclosed or misplaced, or a cell is too long ({error}){extent}"
        else:
            yield _decoded(row)


def _decoded(row: list[str]) -> list[str] | str:
    return NOT_DECODED if UNDECODED in "".join(row) else row


class _Oversize(Exception):
    pass


class _Feed:
    """Lines for the csv module, keeping those of the current row."""

    def __init__(self, text: TextIO, separator: str) -> None:
        self._lines, self._separator = lines(text), separator
        self._returned: deque[str] = deque()
        #: How many lines may yet be read again. It grows with the lines read.
        self._allowance = 1_000
        self.start_row()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        if self._returned:
            line: str | None = self._returned.popleft()
        else:
            line = next(self._lines)
            self._allowance += 4
        if line is None:
            raise _Oversize(TOO_LONG)
        self.taken.append(line)
        self._size += len(line) + 64  # A short line costs more memory than its characters.
        if self._size > limits.RECORD_BYTES:
            raise _Oversize(TOO_LONG)
        self._cells += line.count(self._separator)
        if self._cells > limits.RECORD_VALUES:
            raise _Oversize(TOO_DENSE)
        return line

    def start_row(self) -> None:
        self.taken: list[str] = []
        self._size = self._cells = 0

    def give_back(self) -> int:
        """Return all but the row's first line, unless that turns quadratic. Counts lines lost."""
        rest = self.taken[1:]
        if len(rest) > self._allowance:
            return len(rest)
        self._allowance -= len(rest)
        self._returned.extendleft(reversed(rest))
        return 0


def _column_names(titles: list[str]) -> list[str]:
    names = [title.strip() for title in titles]
    while names and not names[-1]:
        names.pop()
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1 or not name:
            names[index] = f"{name or 'column'} ({index + 1})"
    return names


def _blank(row: Iterable[str]) -> bool:
    return not "".join(row).strip()


_CRASHED = "the library that unpacks it stopped without a reason"


def read_parquet(source: ByteStream, stack: ExitStack) -> Records:
    if not find_spec("pyarrow"):
        raise InvalidInput(
            f"{source.name} is Parquet, which needs an extra: pip install 'voicedrift[parquet]'."
        )
    output = _unpack("parquet", source, stack)
    index = json.loads(next(output, None) or "{}")
    if "rows" not in index:
        problem = index.get("problem", _CRASHED)
        raise InvalidInput(f"Cannot read {source.name} as Parquet: {problem}.")
    check_unpacked_size(source.name, index["bytes"])
    total, done, unpacked = max(index["rows"], 1), 0, 0
    for line in output:
        if line and line.startswith("["):
            lost, problem = json.loads(line)
            yield Broken(f"rows {done + 1} to {done + lost}", problem)
            done += lost
            continue
        done += 1
        unpacked += len(line) if line else limits.RECORD_BYTES
        # The index counts a repeated string once, so the true size is projected from the rows.
        source.consumed, source.size = unpacked, unpacked * total // done
        if unpacked > 8 * limits.RECORD_BYTES:
            check_unpacked_size(source.name, source.size)
        yield line_record(f"row {done}", line)
    if done < index["rows"]:
        yield Broken(f"rows {done + 1} to {total}", _CRASHED)


def read_workbook(
    source: ByteStream, stack: ExitStack, columns: Columns, skipped: Counter[str]
) -> Records:
    """The rows of each sheet that has a column of text or messages."""
    titles, any_read = None, False
    for sheet, lines_of_sheet in groupby(_sheet_rows(source, stack), key=itemgetter(0)):
        rows = ((number, row) for _, number, row in lines_of_sheet)
        top = list(islice(rows, 20))
        known = {number: columns.known(row) for number, row in top if isinstance(row, list)}
        headers = [number for number in known if known[number] & {"text", "messages"}]
        if headers:
            any_read, header = True, max(headers, key=lambda number: len(known[number]))
            yield from _records(chain(top, rows), header, f"{sheet}, ", skipped)
        elif known:
            skipped["other sheet"] += 1
            titles = titles or max((row for n, row in top if n in known), key=len)
        else:
            yield Broken(sheet, str(top[0][1]))
    if titles and not any_read:
        raise InvalidInput(
            f"The replies in {source.name} are not under a usual name; its columns are "
            f"{listed(titles)}, so pass --column text=NAME."
        )


def _sheet_rows(source: ByteStream, stack: ExitStack) -> Iterator[tuple[str, int, Any]]:
    """Each row's sheet, number, and cells or problem."""
    sheet, number, unpacked = "", 0, 0
    for line in _unpack("xlsx", source, stack):
        unpacked += len(line) if line else limits.RECORD_BYTES
        check_unpacked_size(source.name, unpacked)
        row: Any = json.loads(line) if line else [sheet, number + 1, TOO_LONG, 0]
        if isinstance(row, dict):
            if "problem" not in row:
                return
            if not sheet:
                raise InvalidInput(f"Cannot read {source.name} as .xlsx: {row['problem']}.")
            yield sheet, number + 1, f"{row['problem']}, so nothing after it could be read"
            return
        sheet, number, cells, share = row
        source.consumed, source.size = unpacked, int(unpacked / share) if share else None
        yield sheet, number, cells
    yield sheet or source.name, number + 1, _CRASHED


def _seekable(source: ByteStream, stack: ExitStack) -> Any:
    """Both formats end with their index, so a pipe or an archive member goes to disk first."""
    if stream := source.seekable_stream():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    copy.flush()
    return copy


def _unpack(kind: str, source: ByteStream, stack: ExitStack) -> Iterator[str | None]:
    child = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("unpacker.py")), kind],
        stdin=_seekable(source, stack),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # Ctrl-C is for the command, which then ends its child.
    )
    stack.enter_context(child)
    stack.callback(child.kill)
    return lines(cast(TextIO, child.stdout))
