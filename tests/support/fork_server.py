"""Commands forked from a process that has the libraries loaded, which saves most of each start.

That process imports nothing of voicedrift, so a command still loads our modules for itself.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module

LIBRARIES = """
    alembic.command celery.apps.worker celery.backends.redis celery.beat celery.bin.celery
    celery.worker.consumer fastapi httpcore2 jinja2 kombu.transport.redis numpy.random
    openai.resources.chat openai.resources.embeddings prometheus_client psycopg pydantic_settings
    regex rich.progress sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite sqlmodel tenacity
    urllib3 uvicorn
"""


class ForkServer(ExitStack):
    """It starts on first use, with `env`."""

    def __init__(self, env):
        super().__init__()
        self._env = env

    def suits(self, env):
        """Not if `env` has other values for what Python reads as it starts."""
        differing = {name for name, _ in env.items() ^ self._env.items()} - {"PYTHONUNBUFFERED"}
        return not any(name.startswith(("PYTHON", "LANG", "LC_", "TZ")) for name in differing)

    def run(self, command, cwd, env, timeout):
        """As `subprocess.run` does when it captures text."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            process = self.start(command, cwd, env, stdout, stderr)
            try:
                status = process.wait(timeout)
            finally:
                process.send_signal(signal.SIGKILL)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())

    def start(self, command, cwd, env, stdout, stderr):
        """A Python script, in a session of its own and with no input."""
        requests = self._requests
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(requests, [b" "], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        ours.sendall(json.dumps([command, cwd, env], default=str).encode() + b"\n")
        return Forked(ours)

    @cached_property
    def _requests(self):
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", __file__]
            self.enter_context(
                subprocess.Popen(command, env=self._env, stdin=theirs, stdout=subprocess.PIPE)
            )
        return self.enter_context(ours)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, connection):
        self._connection = connection
        self.pid, self.returncode = self._receive(), None

    def _receive(self):
        return int(self._connection.recv(10))

    def poll(self, timeout=0):
        if self.returncode is None:
            self._connection.settimeout(timeout)
            with suppress(BlockingIOError, TimeoutError):
                self.returncode = self._receive()
                self._connection.close()
        return self.returncode

    def wait(self, timeout=None):
        assert self.poll(timeout) is not None, f"Still running after {timeout} s"
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


def _serve():
    """Returns only in a grandchild, which is then to run `sys.argv`."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while files := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                return _become(*files)
            for file in files:
                os.close(file)
    os._exit(0)


def _become(channel, stdout, stderr):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():  # This parent is only there to tell how the command ended.
        with suppress(BrokenPipeError):
            os.write(channel, b"%10d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    os.write(channel, b"%10d" % os.getpid())
    with os.fdopen(channel) as request:
        sys.argv, cwd, env = json.loads(request.readline())
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(file, number)
        os.close(file)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # It was chosen by the server's environment.
    sys.stdout.reconfigure(line_buffering="PYTHONUNBUFFERED" in env)


if __name__ == "__main__":
    for library in LIBRARIES.split():
        import_module(library)
    gc.freeze()
    _serve()
    runpy.run_path(sys.argv[0], run_name="__main__")
