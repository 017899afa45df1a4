"""Parquet, unpacked by a child process.

A few kilobytes can unpack to gigabytes at once. The file's index does not show it, and Arrow takes
no cap on its memory, so the cap is set on a process that does nothing else.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO, cast

from voicedrift import limits
from voicedrift.chatlogs.decoding import TOO_LONG, lines
from voicedrift.chatlogs.json_values import parse
from voicedrift.chatlogs.records import Broken, Record, Records
from voicedrift.chatlogs.sources import Source, check_unpacked_size
from voicedrift.errors import InvalidInput

_CRASHED = "the Parquet library stopped without a reason"


def read_parquet(source: Source, stack: ExitStack) -> Records:
    output = _unpack(_seekable(source, stack), stack)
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
        yield _row(f"row {done}", line)
    if done < index["rows"]:
        yield Broken(f"rows {done + 1} to {total}", _CRASHED)


def _seekable(source: Source, stack: ExitStack) -> Any:
    """Parquet keeps its index at the end, so a pipe or an archive member goes to disk first."""
    if stream := source.seekable_stream():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    copy.flush()
    return copy


def _unpack(file: Any, stack: ExitStack) -> Iterator[str | None]:
    child = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("parquet_child.py"))],
        stdin=file,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # Ctrl-C is for the command, which then ends its child.
    )
    stack.enter_context(child)
    stack.callback(child.kill)
    return lines(cast(TextIO, child.stdout))


def _row(position: str, line: str | None) -> Record | Broken:
    try:
        return Record(position, parse(line)) if line else Broken(position, TOO_LONG)
    except ValueError as error:
        return Broken(position, str(error))
