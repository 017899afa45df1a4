"""Parquet, a batch of rows at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from voicedrift import limits
from voicedrift.chatlogs.decoding import TOO_LONG
from voicedrift.chatlogs.records import Broken, Record, Records
from voicedrift.chatlogs.sources import Source, check_unpacked_size
from voicedrift.errors import InvalidInput

_BATCH_BYTES = 2**22


def read_parquet(source: Source, stack: ExitStack) -> Records:
    import pyarrow as pa
    import pyarrow.parquet as pq

    faults = (pa.ArrowException, OSError, ValueError, OverflowError)
    try:
        file = pq.ParquetFile(_seekable(source, stack), buffer_size=2**20, pre_buffer=False)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    except faults as error:
        raise InvalidInput(f"Cannot read {source.name} as Parquet: {_gist(error)}.") from error
    check_unpacked_size(source.name, sum(group.total_byte_size for group in groups))
    done = 0
    for index, group in enumerate(groups):
        end = done + group.num_rows
        try:
            for row in _rows(file, index):
                done += 1
                source.consumed = (source.size or 0) * done // max(file.metadata.num_rows, 1)
                yield Record(f"row {done}", row)
        except faults as error:
            yield Broken(f"rows {done + 1} to {end}", _gist(error))
        done = end


def _seekable(source: Source, stack: ExitStack) -> Any:
    """Parquet keeps its index at the end, so a pipe or an archive member goes to disk first."""
    if stream := source.seekable_stream():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    return copy


def _rows(file: Any, index: int) -> Iterator[dict[str, Any]]:
    group = file.metadata.row_group(index)
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1), 1)
    if row_bytes > limits.RECORD_BYTES:
        raise ValueError(TOO_LONG)
    size = min(max(_BATCH_BYTES // row_bytes, 1), 256)
    for batch in file.iter_batches(size, row_groups=[index], use_threads=False):
        for cells in zip(*map(_values, batch.columns), strict=True):
            yield dict(zip(batch.schema.names, cells, strict=True))


def _values(column: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):
        # Python's datetime holds no nanoseconds. Without its zone, a value is in UTC.
        column = column.cast(pa.timestamp("us"), safe=False)
    return list(column.to_pylist())


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(". ")[:200]
