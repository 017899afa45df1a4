"""Clearing deleted text out of SQLite's files, with no VACUUM for writers to wait for.

`secure_delete` zeroes a deleted row. But when SQLite moves rows between pages, it can leave stray
copies in a page's unused space. We find such pages by reading the file, whose format is at
https://www.sqlite.org/fileformat2.html, and fill each for a moment by padding one of its rows.
Only SQLite ever writes.
"""

import os
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO, NamedTuple

from sqlalchemy import Connection
from sqlmodel import Session
from tenacity import retry, retry_if_result, stop_after_delay, wait_fixed

from voicedrift.models import Chunk, Event, Reply
from voicedrift.models.base import table_of
from voicedrift.models.database import database, reading, writing

#: The tables that hold what users sent, each with a column of text that is in no index.
_PADDED = {
    table_of(Reply).name: "digest",
    table_of(Chunk).name: "digest",
    table_of(Event).name: "data",
}
_LEAF = 13
# No row can be stretched over a page's first bytes, and no row's text ever lay in them.
_PAGE_HEAD = 32
# A padded row's lengths can take a few more bytes to write down.
_MARGIN = 4
# Unused space also holds old two-byte offsets, which never make such a run.
_TEXT = re.compile(rb"[^\x00-\x0f]{6,}")

_patiently = retry(
    retry=retry_if_result(lambda done: not done),
    stop=stop_after_delay(30),
    wait=wait_fixed(0.2),
    retry_error_callback=lambda _: False,
)


class Stray(NamedTuple):
    """Text in a page's unused space, and the row whose padding would cover it."""

    texts: list[bytes]
    table: str
    rowid: int
    padding: int


def strays() -> list[Stray] | None:
    """None if another program's long read keeps the file behind its journal."""
    with reading() as db:
        if not _freeze_file(db.connection()):
            return None
        listed = db.connection().exec_driver_sql("SELECT name, rootpage FROM sqlite_master")
        roots = {row.name: row.rootpage for row in listed}
        with open(_descriptor(database().name), "rb", buffering=0, closefd=False) as file:
            found = (_stray(page, name) for name in _PADDED for page in _leaves(file, roots[name]))
            return list(filter(None, found))


def overwrite(db: Session, stray: Stray) -> None:
    """The row ends as it was, and SQLite zeroes the room that it took meanwhile."""
    column = _PADDED[stray.table]
    for value, argument in (
        (f"{column} || ?", " " * stray.padding),
        (f"substr({column}, 1, length({column}) - ?)", stray.padding),
    ):
        statement = f"UPDATE {stray.table} SET {column} = {value} WHERE rowid = ?"
        db.connection().exec_driver_sql(statement, (argument, stray.rowid))


@_patiently
def empty_journal() -> bool:
    """Writers wait while this waits for readers, so it tries often and briefly."""
    with reading() as db:
        run = db.connection().exec_driver_sql
        usual = run("PRAGMA busy_timeout").scalar()
        run("PRAGMA busy_timeout = 50")
        try:
            return not run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        finally:
            run(f"PRAGMA busy_timeout = {usual}")


@_patiently
def _freeze_file(reader: Connection) -> bool:
    """While a read that began on an up-to-date file lasts, writers change only the journal."""
    with writing():
        busy, written, copied = reader.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
        if busy or copied < written:
            return False
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT count(*) FROM sqlite_master").one()
    return True


@cache
def _descriptor(path: str) -> int:
    """Never closed: that would drop every lock that SQLite holds on the file in this process."""
    return os.open(path, os.O_RDONLY)


def _leaves(file: BinaryIO, root: int) -> Iterator[bytes]:
    """The pages that hold a table's rows."""
    file.seek(16)
    size, reserved = struct.unpack(">HxxB", file.read(5))
    numbers = [root]
    while numbers:
        file.seek((numbers.pop() - 1) * size)
        page = file.read(size - reserved)
        if page[0] == _LEAF:
            yield page
        else:
            cells = struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, 12)
            numbers += (int.from_bytes(page[at : at + 4]) for at in (8, *reversed(cells)))


def _stray(page: bytes, table: str) -> Stray | None:
    hole, rows, rows_start, fragments, first_row = struct.unpack_from(">xHHHBH", page)
    unused_start = 8 + 2 * rows
    texts = _TEXT.findall(page, max(unused_start, _PAGE_HEAD), rows_start)
    if not texts:
        return None
    if not rows:
        return Stray(texts, table, rowid=0, padding=0)
    free = rows_start - unused_start + fragments
    while hole:
        hole, size = struct.unpack_from(">HH", page, hole)
        free += size
    length, after = _varint(page, first_row)
    rowid, _ = _varint(page, after)
    return Stray(texts, table, rowid, _padding(length, free, len(page)))


def _padding(length: int, free: int, page_size: int) -> int:
    """What makes a row take all its page's free bytes. A long one spills whole pages elsewhere."""
    least, most, spill = (page_size - 12) * 32 // 255 - 23, page_size - 35, page_size - 4
    on_page = length if length <= most else least + (length - least) % spill
    on_page = on_page if on_page <= most else least
    return (min(on_page + free, most) - _MARGIN - length) % spill


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    while page[at] & 0x80:
        number, at = number << 7 | page[at] & 0x7F, at + 1
    return number << 7 | page[at], at + 1
