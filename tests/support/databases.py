"""New databases with every table. They are copies, since migrating takes longer than most tests."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import make_url

from voicedrift.models.database import _Database


def new_sqlite(home):
    """In a data folder, where voicedrift looks for it."""
    home.mkdir(exist_ok=True)
    (home / "voicedrift.db").write_bytes(_sqlite_template())


def new_postgresql(server):
    """Returns its URL."""
    return server.new_database(template=_postgresql_template(server))


@cache
def _sqlite_template():
    with TemporaryDirectory() as folder:
        path = Path(folder, "template.db")
        _migrate(make_url(f"sqlite:///{path}"))
        return path.read_bytes()


@cache
def _postgresql_template(server):
    url = make_url(server.new_database())
    _migrate(url.set(drivername="postgresql+psycopg"))
    return url.database


def _migrate(url):
    database = _Database(url)
    with database.connect(write=False):
        pass
    database.engine.dispose()
