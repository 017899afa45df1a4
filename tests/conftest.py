"""Fixtures. `system` and `distributed` run real processes; `configure` and `db` set up this one."""

import gc
import os
import sys
import threading
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings as hypothesis_settings

from tests.support import databases, voices
from tests.support.fork_server import ForkServer
from tests.support.receiver import Receiver
from tests.support.servers import PostgresServer, RedisServer
from tests.support.system import System, clean_environment
from tests.support.vendors import VendorServer
from voicedrift.models.database import database, writing
from voicedrift.settings import settings, workspace

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# Before anything reads the settings: the developer's own data and keys stay out of the tests.
for name in os.environ.keys() - clean_environment().keys():
    del os.environ[name]
_HOME = TemporaryDirectory(prefix="voicedrift-test-")
os.environ["VOICEDRIFT_HOME"] = _HOME.name
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Time that would go on looking for garbage, and on fetching freed memory again from the system.
gc.set_threshold(50_000)
os.environ |= {"MALLOC_MMAP_THRESHOLD_": str(16 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}


# The folders with the slowest tests start first, so that no process is left to finish alone.
_FIRST = ["chaos", "web", "gateway", "client", "trials", "operations", "tests", "personas", "voice"]


def pytest_addoption(parser):
    parser.addoption(
        "--fast", action="store_true", help="skip tests that start a server or process"
    )


def pytest_collection_modifyitems(items):
    """A folder's files stay together, so that each process starts its shared servers once."""
    rank = {folder: place for place, folder in enumerate(_FIRST)}
    items.sort(key=lambda item: (rank.get(item.path.parent.name, len(rank)), item.path))


def pytest_collection_finish(session):
    gc.freeze()
    if session.config.option.fast:
        sys.addaudithook(_skip_servers_and_processes)


def _skip_servers_and_processes(event, arguments):
    """Python calls this before it starts a process or binds a port, so no test needs a mark."""
    serving = event == "socket.bind" and arguments[1][0] == "127.0.0.1"
    if (serving or event == "subprocess.Popen") and _in_a_test():
        pytest.skip("--fast: it starts a server or a process")


def _in_a_test():
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and "PYTEST_CURRENT_TEST" in os.environ


def pytest_sessionfinish(session):
    """In CI, a skip fails the run. Under xdist, the first process hears of every skip."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("CI") and not session.config.option.fast:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    with ForkServer(clean_environment()) as System.fork_server:
        yield


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(options="-c fsync=off") as server:  # It is never crashed.
        yield server


@pytest.fixture
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def vendors():
    with VendorServer(chat=voices.llm) as server:
        yield server


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def system(tmp_path):
    """Embedded, on SQLite."""
    with System(tmp_path) as embedded:
        yield embedded


@pytest.fixture
def distributed(tmp_path, redis_server, postgres):
    """On Redis and PostgreSQL, with no worker started yet."""
    urls = {
        "VOICEDRIFT_BROKER_URL": redis_server.url,
        "VOICEDRIFT_DATABASE_URL": databases.new_postgresql(postgres),
    }
    with System(tmp_path, **urls) as real:
        yield real


@pytest.fixture
def configure(monkeypatch, tmp_path):
    """`configure(NAME=value)` sets variables for this process. Its database starts with no rows."""

    def change(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        settings.cache_clear()
        workspace.cache_clear()

    monkeypatch.setattr("voicedrift.coordination.rate_limits._pauses", {})
    databases.new_sqlite(tmp_path / "home")
    change(VOICEDRIFT_HOME=tmp_path / "home")
    yield change
    change()


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, configure):
    """An empty database of each kind, for calling services in this process."""
    if request.param == "postgresql":
        url = databases.new_postgresql(request.getfixturevalue("postgres"))
        configure(VOICEDRIFT_DATABASE_URL=url)
    opened = database()
    yield request.param
    opened.engine.dispose()


@pytest.fixture
def llm(configure, vendors):
    """The loopback vendors, with this process set to use their chat model."""
    configure(**vendors.env, VOICEDRIFT_LLM_MODEL="loopback")
    return vendors


@pytest.fixture
def add_persona(configure):
    """`add_persona("moss", action="block")` stores the demo voice without running a build."""

    def add(name="moss", **contract):
        with writing() as session:
            databases.store_persona(session, name, voices.PROMPT, **contract)

    return add
