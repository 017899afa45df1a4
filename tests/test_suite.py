"""The rules that `conftest.py` sets for a test run."""

from pathlib import Path

import pytest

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
