"""The wheel, built from the sdist as `pip install` would build it."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Where each source folder is installed.
FOLDERS = {"voicedrift": "voicedrift"} | {
    name: f"voicedrift/{name}" for name in ("models", "tasks", "workers")
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """From a copy, so that no stale build folder can supply a file."""
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--no-isolation", source]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_file_under_our_name_alone(wheel):
    source = wheel.parents[1]
    expected = {
        f"{installed}/{path.relative_to(source / name).as_posix()}"
        for name, installed in FOLDERS.items()
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert {"voicedrift/tasks/scoring.py", "voicedrift/data/scenarios.txt"} <= expected
    assert sorted(expected - packed) == [], "pyproject.toml must list these packages or data files"
    assert sorted(packed - expected) == []


def test_the_demo_runs_from_the_installed_wheel(wheel, system):
    site = system.folder / "site"
    options = ("--no-deps", "--no-index", "--no-compile", "--target", site)
    system.run("-m", "pip", "install", *options, wheel, program="python")
    env = {"PYTHONPATH": str(site), "PYTHONVERBOSE": "1"}
    done = system.run("demo", program=site / "bin" / "voicedrift", env=env)
    assert "reply.drifted" in done.stdout
    assert f"{site}/voicedrift/tasks/scoring.py" in done.stderr
    assert not any(f"{ROOT / name}/" in done.stderr for name in FOLDERS), "none from the checkout"
