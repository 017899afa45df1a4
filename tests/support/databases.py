"""New databases and personas. They are copies: making each afresh takes longer than most tests."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import make_url
from sqlmodel import Session

from tests.support import voices
from voicedrift.models import Persona
from voicedrift.models.database import _Database


def new_sqlite(home):
    """With every table, in a data folder, where voicedrift looks for it."""
    home.mkdir(exist_ok=True)
    (home / "voicedrift.db").write_bytes(_sqlite_template())


def new_postgresql(server):
    """With every table. Returns its URL."""
    return server.new_database(template=_postgresql_template(server))


def store_persona(session, name, prompt=None, **contract):
    """The demo voice, without running a build."""
    from voicedrift.personas.fingerprints import add_version  # numpy must wait for `conftest`.

    session.add(persona := Persona(name=name, **contract))
    add_version(session, persona, _fingerprint(), origin="build", prompt=prompt)


@contextmanager
def writing_to(url):
    """A transaction in any database, which is migrated first."""
    database = _Database(make_url(url.replace("postgresql:", "postgresql+psycopg:")))
    with database.connect(write=True) as connection, Session(connection) as session:
        yield session
        session.commit()
    database.engine.dispose()


@cache
def _fingerprint():
    from voicedrift import Fingerprint

    return Fingerprint.from_replies(voices.EXAMPLES)


@cache
def _sqlite_template():
    with TemporaryDirectory() as folder:
        with writing_to(f"sqlite:///{folder}/template.db"):
            pass
        return Path(folder, "template.db").read_bytes()


@cache
def _postgresql_template(server):
    with writing_to(url := server.new_database()):
        return make_url(url).database
