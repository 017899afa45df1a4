"""Sessions on SQLite or PostgreSQL. The first use in a process brings the schema up to date."""

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url
from sqlmodel import Session, select

from voicedrift.errors import BadSetting, DatabaseUnavailable, InvalidInput
from voicedrift.models import schema
from voicedrift.models.base import Base, table_of
from voicedrift.settings import settings

_WAIT_SECONDS = 30
_TRUSTED_SECONDS = 0.25
_NO_PRIVILEGE, _LOCK_TIMEOUT = "42501", "55P03"
# For RETURNING.
_OLDEST_SQLITE = (3, 35)

#: PostgreSQL ends a transaction that is silent this long, so a frozen process frees its locks.
IDLE_SECONDS = 10
#: A write gives up on a lock after this long. No statement, read or migration has a time limit.
LOCK_SECONDS = 15
# PostgreSQL's timeout misses a process frozen in a pipeline of statements or at its end, so a
# writer that has waited in vain ends it. A shared advisory lock tells our writes from others'.
_OUR_WRITE = 0x766F6963
_END_STALLED = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => %(seconds)s)
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = {_OUR_WRITE})
"""


class _Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = url.database if self.is_sqlite else url.set(query={}).render_as_string()
        self.engine = _sqlite(url) if self.is_sqlite else _postgresql(url)
        # SQLite has one writer, and makes the others poll. A lock hands over at once.
        self.writer: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        self._migrating = threading.Lock()
        self._migrated = False

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[Connection]:
        try:
            if not self._migrated:
                self._migrate()
            with self.writer if write else nullcontext(), self.engine.connect() as connection:
                if write:
                    self._begin(connection, limited=True)
                yield connection
                if write:
                    connection.commit()
        except UnicodeEncodeError:
            raise InvalidInput("A name or id holds bytes that are not valid UTF-8.") from None
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError) as error:
            if getattr(error.orig, "sqlstate", None) != _NO_PRIVILEGE:
                raise
            raise BadSetting(
                f"The database at {self.name} refuses this user "
                f"({str(error.orig).splitlines()[0]}); make the user its owner."
            ) from None
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _LOCK_TIMEOUT:
                with suppress(exc.SQLAlchemyError), self.engine.connect() as connection:
                    connection.exec_driver_sql(_END_STALLED, {"seconds": IDLE_SECONDS})
            cause = str(getattr(error, "orig", "no free connection")).splitlines()[0]
            raise DatabaseUnavailable(
                f"The database at {self.name} cannot be used ({cause}); "
                "bring it back or correct VOICEDRIFT_DATABASE_URL."
            ) from error

    def _begin(self, connection: Connection, *, limited: bool) -> None:
        """Start a transaction, with or without time limits on PostgreSQL."""
        # The drivers are in autocommit, so a read costs one round trip and holds no snapshot.
        # A transaction left open by an error is rolled back when its connection is returned.
        # The timeouts are local because a pooler shares sessions, and cost no round trip.
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        idle, lock = (IDLE_SECONDS, LOCK_SECONDS) if limited else (0, 0)
        mark = f"SELECT pg_advisory_xact_lock_shared({_OUR_WRITE})" if limited else ""
        connection.exec_driver_sql(
            f"BEGIN; SET LOCAL lock_timeout = '{lock}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{idle}s'; {mark}"
        )

    def _migrate(self) -> None:
        with self._migrating, self.engine.connect() as connection:
            if not self._migrated and not schema.is_current(connection):
                if self.is_sqlite:
                    # SQLite alters a table by copying and dropping it, and a drop would cascade.
                    connection.detach()  # So that nothing else gets this connection.
                    connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                self._begin(connection, limited=False)
                schema.upgrade(connection)
                connection.exec_driver_sql("COMMIT")
            self._migrated = True


def _sqlite(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise BadSetting(
            f"This Python has SQLite {sqlite3.sqlite_version}, and voicedrift needs 3.35 or later; "
            "use a newer Python build, or set VOICEDRIFT_DATABASE_URL to PostgreSQL."
        )
    path = Path(url.database or "")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # It holds transcripts and webhook secrets.
    except OSError as error:
        raise BadSetting(
            f"The database cannot be created at {path} ({error.strerror}); "
            "set VOICEDRIFT_HOME to a folder you can write to."
        ) from None
    engine = _engine(url, {"timeout": _WAIT_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        # Two processes that switch a new file to WAL at once get "locked" without any wait.
        for tries_left in reversed(range(50)):
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if not tries_left or error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                time.sleep(0.05)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgresql(url: URL) -> Engine:
    options = {"autocommit": True, "connect_timeout": 5, "tcp_user_timeout": _WAIT_SECONDS * 1000}
    engine = _engine(url, options)

    # A pooler such as PgBouncer makes up the process id that it greets with. Behind one, the next
    # transaction may run in another session, which lacks this one's prepared statements.
    @event.listens_for(engine, "connect", insert=True)
    def prepare_only_if_direct(connection: Any, _: object) -> None:
        [backend] = connection.execute("SELECT pg_backend_pid()").fetchone()
        if backend != connection.info.backend_pid:
            connection.prepare_threshold = None

    # In a result that is text, as by default, bytes come as hexadecimal.
    @event.listens_for(engine, "do_execute")
    def answer_in_binary(cursor: Any, _statement: str, _parameters: Any, context: Any) -> None:
        if context.execution_options.get("binary"):
            cursor.format = engine.dialect.loaded_dbapi.pq.Format.BINARY

    # A pre-ping, but not on a connection that has only just worked: it would slow every reply.
    @event.listens_for(engine, "checkout")
    def ping_if_idle(connection: Any, record: Any, _: object) -> None:
        now = time.monotonic()
        if now - record.info.get("used", now) > _TRUSTED_SECONDS:
            try:
                connection.execute("")
            except engine.dialect.loaded_dbapi.Error as error:
                raise exc.InvalidatePoolError from error
        record.info["used"] = now

    return engine


def _engine(url: URL, connect_args: dict[str, Any], **options: Any) -> Engine:
    return create_engine(
        url,
        connect_args=connect_args,
        pool_size=6,
        max_overflow=0,
        pool_timeout=_WAIT_SECONDS,
        pool_use_lifo=True,
        hide_parameters=True,
        **options,
    )


@cache
def _open(database_url: str | None, home: Path, pid: int) -> _Database:
    """Cached per process id: a forked child must not share its parent's connections."""
    try:
        url = make_url(database_url) if database_url else None
    except (exc.ArgumentError, ValueError):
        raise BadSetting(
            "VOICEDRIFT_DATABASE_URL is not valid: it must look like postgresql://user@host/name."
        ) from None
    if url and "@" in (url.host or ""):  # The rest of the password would be shown as the host.
        raise BadSetting("VOICEDRIFT_DATABASE_URL is not valid: write @ in a password as %40.")
    return _Database(url or URL.create("sqlite", database=str(home / "voicedrift.db")))


_opening = threading.Lock()


def database() -> _Database:
    with _opening:
        return _open(settings().database_url, settings().home, os.getpid())


@contextmanager
def reading() -> Iterator[Session]:
    with database().connect(write=False) as connection, _session(connection) as session:
        yield session


@contextmanager
def writing() -> Iterator[Session]:
    """One transaction, committed when the block ends. Never open one inside another."""
    with database().connect(write=True) as connection, _session(connection) as session:
        yield session
        session.flush()


def _session(connection: Connection) -> Session:
    return Session(connection, expire_on_commit=False, join_transaction_mode="rollback_only")


def lock_existing(db: Session, column: Any, keys: Collection[str]) -> set[str]:
    """The keys whose rows exist. None of them can be deleted until the transaction ends."""
    found = select(column).where(column.in_(keys))
    return set(db.exec(found.with_for_update(read=True, key_share=True)))


def insert(model: type[Base]) -> Any:
    """An INSERT that can take ON CONFLICT, which the two dialects spell alike."""
    if database().is_sqlite:
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table_of(model))
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table_of(model))
