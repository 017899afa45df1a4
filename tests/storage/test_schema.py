import os

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from tests.support.servers import PostgresServer, eventually
from tests.support.system import System
from voicedrift.errors import BadSetting
from voicedrift.models import database, schema
from voicedrift.models.base import Base
from voicedrift.models.database import reading, writing


def test_the_migrations_give_exactly_the_tables(db):
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.VERSION
    with reading() as session:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(session.connection(), opts=options)
        assert compare_metadata(context, Base.metadata) == []


def test_a_database_newer_than_the_code_is_refused(db):
    with writing() as session:
        session.exec(text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    with reading() as session, pytest.raises(BadSetting, match="upgrade voicedrift"):
        schema.is_current(session.connection())


def test_a_failed_transaction_leaves_nothing(db):
    with pytest.raises(ZeroDivisionError), writing() as session:
        session.exec(text(f"DELETE FROM {schema.VERSION_TABLE}"))
        raise ZeroDivisionError
    with reading() as session:
        assert schema.is_current(session.connection())


def test_an_idle_process_does_not_notice_that_postgresql_restarted(configure, monkeypatch):
    monkeypatch.setattr(database, "_TRUSTED_SECONDS", 0)
    with PostgresServer() as server:
        configure(VOICEDRIFT_DATABASE_URL=server.new_database())
        for _ in range(2):
            with reading() as session:
                assert schema.is_current(session.connection())
            server.kill()
            server.start()


MIGRATE_TOGETHER = """
import sys
from voicedrift.models.database import reading
import alembic.command
gate = open(sys.argv[1])
print("ready", flush=True)
gate.read()
with reading():
    pass
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_several_processes_can_migrate_at_once(kind, tmp_path, request):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else ""
    os.mkfifo(gate := tmp_path / "gate")
    with System(tmp_path, VOICEDRIFT_DATABASE_URL=url) as system:
        racers = [system.start("-c", MIGRATE_TOGETHER, gate, program="python") for _ in range(3)]
        with gate.open("w"):
            eventually(lambda: system.logs().count("ready") == 3)
        assert [racer.wait(120) for racer in racers] == [0, 0, 0], system.logs()
