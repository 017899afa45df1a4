"""Room on disk for grouping and joining a run of any size in constant memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from voicedrift.errors import Unavailable


@contextmanager
def scratch(table: str) -> Iterator[sqlite3.Connection]:
    """A database of one table, which SQLite deletes however the process ends. Put no text in."""
    try:
        with closing(sqlite3.connect("")) as connection:
            connection.execute(f"CREATE TABLE {table} WITHOUT ROWID")
            yield connection
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"A temporary file cannot be written ({error}); make room or set TMPDIR."
        ) from None
