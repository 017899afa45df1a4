"""voicedrift as a user runs it: commands and workers in processes of their own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support import voices

BIN = Path(sys.executable).parent


def clean_environment():
    # With no bytecode, each of the many processes would compile all of our source again.
    ours = ("VOICEDRIFT_", "OPENAI_", "VOYAGE_", "CELERY_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


class System:
    """Embedded on SQLite in `folder`, unless `env` names a broker or a database."""

    #: With one, `voicedrift` and `celery` are forked. Without, each is a new interpreter.
    fork_server = None

    def __init__(self, folder, **env):
        self.folder = Path(folder)
        self.env = clean_environment() | {"VOICEDRIFT_HOME": str(self.folder / "home"), **env}
        self.env["PATH"] = f"{BIN}{os.pathsep}{self.env['PATH']}"
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)

    def run(self, *arguments, status=0, input=None, env=None, program="voicedrift"):
        """Run a command to its end. `status=None` accepts any."""
        command, env = [BIN / program, *map(str, arguments)], self.env | (env or {})
        if input is None and self._forks(program, env):
            done = self.fork_server.run(command, self.folder, env, timeout=600)
        else:
            options = {"input": input, "capture_output": True, "text": True, "timeout": 600}
            done = subprocess.run(command, cwd=self.folder, env=env, **options)
        assert status in (None, done.returncode), done.stdout + done.stderr + self.logs()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        """The one line that a failing command prints."""
        [line] = self.run(*arguments, status=1, **options).stderr.splitlines()
        return line

    def start(self, *arguments, env=None, program="voicedrift"):
        """In the background, until `kill` or the end of the block. Its output is in `.log`."""
        log = self.folder / f"process-{len(self.processes)}.log"
        command = [BIN / program, *map(str, arguments)]
        env = self.env | {"PYTHONUNBUFFERED": "1"} | (env or {})
        with log.open("w") as output:
            if self._forks(program, env):
                process = self.fork_server.start(command, self.folder, env, output, output)
            else:
                process = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        process.log = log
        self.processes.append(process)
        return process

    def _forks(self, program, env):
        suits = self.fork_server and self.fork_server.suits(env)
        return suits and program in ("voicedrift", "celery")

    def kill(self, process):
        """`kill -9`, with its children."""
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def logs(self):
        return "".join(process.log.read_text() for process in self.processes)

    def write(self, name, content):
        """A file in the working folder. A list of texts or dicts becomes JSON Lines."""
        if not isinstance(content, str):
            rows = (row if isinstance(row, dict) else {"text": row} for row in content)
            content = "".join(json.dumps(row) + "\n" for row in rows)
        (self.folder / name).write_text(content)
        return self.folder / name

    def add_persona(self, name="moss", *options):
        examples = self.write("examples.jsonl", voices.EXAMPLES)
        return self.json("persona", "add", name, "--examples", examples, *options)
