"""The rules that `conftest.py` sets for a test run, and the way its commands start."""

import signal
from pathlib import Path

import pytest

from tests.support.servers import eventually

ROOT = Path(__file__).parents[1]
SKIPPING = "import pytest\ndef test_runs(): pass\ndef test_skips(): pytest.skip()\n"
STARTING = """
import subprocess
def test_quick(): pass
def test_server(receiver): assert False
def test_process(): subprocess.run(["false"], check=True)
"""


def run_tests(system, source, *options, status):
    path = system.write("test_sample.py", source)
    env = {"CI": "true", "PYTHONPATH": str(ROOT)}
    arguments = ("-p", "tests.conftest", *options, path)
    return system.run(*arguments, program="pytest", env=env, status=status).stdout


@pytest.mark.parametrize("processes", [0, 1], ids=["alone", "xdist"])
def test_a_skip_fails_the_run_in_ci(system, processes):
    assert "1 passed, 1 skipped" in run_tests(system, SKIPPING, "-n", processes, status=1)


def test_a_fast_run_starts_no_server_or_process(system):
    assert "1 passed, 2 skipped" in run_tests(system, STARTING, "--fast", "-n", 1, status=0)


REPORTING = """
import atexit, os, sys, tempfile
atexit.register(print, "exits")
ours = [name for name in sys.modules if name.startswith("voicedrift")]
print(sys.argv, os.getcwd(), dict(os.environ), tempfile.gettempdir(), ours, repr(sys.stdin.read()))
print(os.getpid() == os.getsid(0), file=sys.stderr)
sys.exit(3)
"""


def test_a_forked_script_sees_what_a_new_interpreter_would(system):
    script = system.write("script.py", REPORTING)
    env = {"TMPDIR": str(system.folder)}
    new = system.start(script, "a b", program="python", env=env)
    env = system.env | {"PYTHONUNBUFFERED": "1"} | env
    forked = system.fork_server.run([script, "a b"], system.folder, env, timeout=60)
    assert (forked.returncode, forked.stderr) == (new.wait(60), "True\n")
    assert forked.stdout == new.log.read_text().replace("True\n", "")


def test_a_forked_command_is_the_process_that_signals_reach(system):
    process = system.start("serve", "--port", 0)
    eventually(lambda: "dashboard at" in system.logs())
    assert process.poll() is None
    process.send_signal(signal.SIGKILL)
    assert process.wait(60) == -signal.SIGKILL


def test_a_command_with_its_own_python_path_is_not_forked(system):
    system.write("sitecustomize.py", "print('customised')")
    assert "customised" in system.run("--version", env={"PYTHONPATH": str(system.folder)}).stdout
