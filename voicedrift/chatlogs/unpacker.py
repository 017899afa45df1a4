"""A script: a binary table on standard input, JSON Lines on standard output, with capped memory.

A few kilobytes can unpack to gigabytes at once. The file's metadata does not show it, and neither
library takes a cap on its memory, so the cap is set on a process that does nothing else.

For `parquet`, the first line is the file's size in rows and bytes, or its problem. Each later line
is a row, or `[count, problem]` for rows that could not be read.

For `xlsx`, a line is `[sheet, number, cells, share of the file done]`. The last is an object, with
the problem if there was one.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

_MEMORY_BYTES = 420 * 2**20
_BATCH_BYTES = 2**22
_SHEET_ROWS = 2**20
_TOO_LARGE = (
    f"it takes more than {_MEMORY_BYTES // 2**20} MiB of memory to unpack; "
    "write it in smaller row groups or files, or without its largest column"
)


def main() -> None:
    # The cap counts reserved memory, of which thread pools and Arrow's own allocator take much.
    os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", OPENBLAS_NUM_THREADS="1")
    with suppress(ImportError, ValueError):  # Windows has no cap; a lower one may be in force.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    with os.fdopen(sys.stdout.fileno(), "wb", buffering=2**16) as output:
        output.writelines(_workbook() if sys.argv[1] == "xlsx" else _parquet())


def _workbook() -> Iterator[bytes]:
    try:
        sys.modules["numpy"] = None  # type: ignore[assignment]  # openpyxl would load it in vain.
        from openpyxl import load_workbook
        from openpyxl.utils.escape import unescape

        book: Any = load_workbook(
            sys.stdin.buffer, read_only=True, data_only=True, keep_links=False
        )
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for index, sheet in enumerate(sheets):
            stated = sheet.max_row or _SHEET_ROWS
            sheet.reset_dimensions()  # Some writers state too few rows or columns.
            for number, row in enumerate(sheet.iter_rows(max_row=_SHEET_ROWS, values_only=True), 1):
                if row.count(None) < len(row):
                    cells = ["" if cell is None else unescape(str(cell)) for cell in row]
                    share = (index + min(number / stated, 1)) / len(sheets)
                    yield _line([sheet.title, number, cells, share])
    except Exception as error:
        yield _line({"problem": _problem(error)})
    else:
        yield _line({})


def _parquet() -> Iterator[bytes]:
    try:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(sys.stdin.buffer, buffer_size=2**20, pre_buffer=False)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    except Exception as error:
        yield _line({"problem": _problem(error)})
        return
    size = sum(group.total_byte_size for group in groups)
    yield _line({"rows": file.metadata.num_rows, "bytes": size})
    for index in range(len(groups)):
        yield from _group_lines(file, index)


def _group_lines(file: Any, index: int) -> Iterator[bytes]:
    group, done = file.metadata.row_group(index), 0
    fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
    # Rows can be far larger than the index says. If a batch fails, go on a row at a time.
    for batch_rows in (min(max(fitting, 1), 256), 1):
        try:
            for row in islice(_rows(file, index, batch_rows), done, None):
                yield _line(row)
                done += 1
            return
        except Exception as error:
            problem = _problem(error)
    yield _line([group.num_rows - done, problem])


def _rows(file: Any, index: int, batch_rows: int) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(batch_rows, row_groups=[index], use_threads=False):
        names = batch.schema.names
        for cells in zip(*map(_values, batch.columns), strict=True):
            yield dict(zip(names, cells, strict=True))


def _values(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):
        # Python's datetime holds no nanoseconds. Without its zone, a value is in UTC.
        column = column.cast(pa.timestamp("us"), safe=False)
    return column.to_pylist()


def _line(value: Any) -> bytes:
    return orjson.dumps(value, _as_text, orjson.OPT_APPEND_NEWLINE)


def _as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _problem(error: Exception) -> str:
    if isinstance(error, MemoryError) or "alloc" in str(error):
        return _TOO_LARGE
    return str(error).partition("\n")[0].rstrip(". ")[:200]


if __name__ == "__main__":
    main()
