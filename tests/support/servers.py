"""Redis, PostgreSQL and PgBouncer instances of our own, on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest
import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=60, errors=()):
    """The first true result of `check`. The limit is only there to end a hang."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except errors as error:
            result = error
        assert time.monotonic() < deadline, f"Still not true after {seconds} s: {result!r}"
        time.sleep(0.05)


def program(name, package, path=None):
    """Skips the test if it is missing. In CI, a skip fails the run."""
    found = shutil.which(name, path=path)
    if not found:
        pytest.skip(f"{name} is missing: apt-get install {package}")
    return found


class _Server:
    stop_signal = signal.SIGKILL

    def __init__(self, parent):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="voicedrift-test-", dir=parent))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def kill(self):
        """As abruptly as a crash. `start` brings it back with its data."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class RedisServer(_Server):
    def __init__(self, parent=None, options=""):
        self._program, self._options = program("redis-server", "redis-server"), options
        super().__init__(parent)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self.launch()
        eventually(self.client.ping, errors=redis.RedisError)

    def launch(self):
        options = f"--port {self.port} --bind 127.0.0.1 --appendonly yes {self._options}".split()
        self.process = subprocess.Popen(
            [self._program, *options, "--save", ""], cwd=self.folder, stdout=subprocess.DEVNULL
        )


class PostgresServer(_Server):
    stop_signal = signal.SIGQUIT

    def __init__(self, parent=None, options=""):
        self._options = options.split()
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = program("initdb", "postgresql", os.pathsep.join([*debian, os.environ["PATH"]]))
        super().__init__(parent)
        self._bin = Path(initdb).parent
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        options = ["-U", "voicedrift", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        assert self._run("initdb", *options).wait() == 0

    def _run(self, name, *arguments):
        return subprocess.Popen(
            [self._bin / name, "-D", self.folder, *arguments],
            cwd=self.folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def url(self, name="postgres"):
        return f"postgresql://voicedrift@127.0.0.1:{self.port}/{name}"

    def start(self):
        self.launch()
        eventually(lambda: self._execute("SELECT 1"), errors=psycopg.OperationalError)

    def launch(self):
        address = ["-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        self.process = self._run("postgres", *address, *self._options)

    def new_database(self, template="template1"):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(statement)


class PgBouncer(_Server):
    """In transaction mode, with fewer sessions than one process has connections."""

    def __init__(self, postgres):
        self._program = program("pgbouncer", "pgbouncer", f"/usr/sbin:{os.environ['PATH']}")
        super().__init__(None)
        self.folder.chmod(0o755)  # It refuses to run as root, too.
        self.url = postgres.new_database().replace(f":{postgres.port}/", f":{self.port}/")
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=voicedrift\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )

    def start(self):
        self.process = subprocess.Popen(
            [self._program, "--quiet", self.folder / "pgbouncer.ini"],
            user="postgres" if os.geteuid() == 0 else None,
        )
        eventually(lambda: not psycopg.connect(self.url).close(), errors=psycopg.OperationalError)
