"""The databases as they are deployed: behind a pooler, beside a frozen process, or old."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.support import voices
from tests.support.servers import PgBouncer, eventually
from tests.support.services import answer, rows
from voicedrift.errors import DatabaseUnavailable
from voicedrift.models import Tally, database, schema
from voicedrift.models.database import reading, writing

HOLD_TALLY = "UPDATE voicedrift_tally SET replies = replies + 100"

on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


@pytest.fixture
def short_timeouts(monkeypatch):
    def shorten():
        monkeypatch.setattr(database, "IDLE_SECONDS", 0.3)
        monkeypatch.setattr(database, "LOCK_SECONDS", 0.45)

    return shorten


def test_scoring_works_through_pgbouncer_in_transaction_mode(postgres, configure, add_persona):
    with PgBouncer(postgres) as pooler:
        configure(VOICEDRIFT_DATABASE_URL=pooler.url)
        add_persona()
        with ThreadPoolExecutor(6) as threads:
            verdicts = list(threads.map(answer, [voices.DRAFT] * 60))
        assert {verdict.outcome for verdict in verdicts} == {"warned"}
        assert sum(tally.replies for tally in rows(Tally)) == 60
        database.database().engine.dispose()


@on_postgresql
def test_a_direct_connection_still_prepares_its_statements(db, add_persona):
    add_persona()
    for _ in range(8):
        answer("Aye.")
    with reading() as session:
        assert session.scalar(text("SELECT count(*) FROM pg_prepared_statements"))


@on_postgresql
@pytest.mark.parametrize("where", ["between statements", "in a pipeline", "after a flush"])
def test_a_writer_that_falls_silent_loses_its_locks(db, add_persona, short_timeouts, where):
    add_persona()
    answer("Aye.")
    short_timeouts()
    with pytest.raises(DatabaseUnavailable), writing() as frozen:
        wire = frozen.connection().connection.driver_connection.pgconn
        if where == "in a pipeline":
            wire.enter_pipeline_mode()
            wire.send_query_params(HOLD_TALLY.encode(), None)
            wire.send_flush_request()
            wire.flush()
            assert wire.get_result().command_tuples == 1
        else:
            frozen.exec(text(HOLD_TALLY))
        if where == "after a flush":  # Which is how psycopg ends a pipeline.
            wire.send_flush_request()
            wire.flush()
        assert eventually(lambda: answer("Aye."), 30, DatabaseUnavailable).outcome == "shipped"
    assert sum(tally.replies for tally in rows(Tally)) == 2


@on_postgresql
def test_another_programs_transaction_is_never_ended(db, add_persona, short_timeouts):
    add_persona()
    answer("Aye.")
    short_timeouts()
    with database.database().engine.connect() as other:
        other.exec_driver_sql(f"BEGIN; {HOLD_TALLY}")
        with pytest.raises(DatabaseUnavailable), writing() as session:
            session.exec(text(HOLD_TALLY))
        other.exec_driver_sql("COMMIT")
    assert sum(tally.replies for tally in rows(Tally)) == 101


@on_postgresql
def test_migrations_long_statements_and_reads_have_no_time_limit(db, short_timeouts, monkeypatch):
    upgrade = schema.upgrade
    monkeypatch.setattr(schema, "upgrade", lambda to: (upgrade(to), time.sleep(0.6)))
    short_timeouts()
    with writing() as session:
        session.exec(text("SELECT pg_sleep(0.6)"))
    with reading() as session:
        time.sleep(0.6)
        assert schema.is_current(session.connection())


def test_an_old_sqlite_gets_a_sentence(system):
    script = """
import sqlite3
sqlite3.sqlite_version, sqlite3.sqlite_version_info = "3.34.1", (3, 34, 1)
from voicedrift.cli import main
main()
"""
    error = system.error("-c", script, "demo", program="python")
    assert "SQLite 3.34.1" in error and "3.35 or later" in error
