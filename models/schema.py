"""The schema's version, and the way to it from any earlier one."""

from pathlib import Path

from sqlalchemy import Connection, inspect

from voicedrift.errors import BadSetting

#: The newest migration. Known here so that an ordinary start need not import Alembic.
VERSION = "0007"
VERSION_TABLE = "voicedrift_schema"
MIGRATIONS = Path(__file__).with_name("migrations")


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if found is not None and found > VERSION:
        raise BadSetting(
            f"The database has schema {found}, newer than this voicedrift's {VERSION}; "
            "upgrade voicedrift."
        )
    return bool(found == VERSION)


def upgrade(connection: Connection) -> None:
    """Inside the caller's transaction. A second process waits here, then finds nothing to do."""
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('voicedrift_schema'))")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
