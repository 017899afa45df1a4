"""The wheel, built from the sdist as `pip install` would build it, and a clone on Windows."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LINKED = ("models", "tasks", "workers")
# Where each source folder is installed.
FOLDERS = {"voicedrift": "voicedrift"} | {name: f"voicedrift/{name}" for name in LINKED}


def copy_sources(target, *, links):
    """Without `links`, each is a file that holds its path, as git leaves it on Windows."""
    for name in (*FOLDERS, "training"):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, target)
    if not links:
        for name in LINKED:
            (target / "voicedrift" / name).unlink()
            (target / "voicedrift" / name).write_text(f"../{name}")
    return target


def build_wheel(source):
    command = [sys.executable, "-m", "build", "--no-isolation", source]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """From a copy, so that no stale build folder can supply a file."""
    return build_wheel(copy_sources(tmp_path_factory.mktemp("source"), links=True))


def test_the_wheel_holds_every_source_file_under_our_name_alone(wheel):
    source = wheel.parents[1]
    expected = {
        f"{installed}/{path.relative_to(source / name).as_posix()}"
        for name, installed in FOLDERS.items()
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert {
        "voicedrift/data/moments.txt",
        "voicedrift/data/scenarios.txt",
        "voicedrift/tasks/scoring.py",
        "voicedrift/voice/registers/weights.npz",
    } <= expected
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


def test_what_docker_is_given_builds_the_same_wheel_even_without_links(wheel, tmp_path):
    source = copy_sources(tmp_path, links=False)
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    for path in source.iterdir():
        if f"!{path.name}" not in rules:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    built = zipfile.ZipFile(build_wheel(source))
    assert sorted(built.namelist()) == sorted(zipfile.ZipFile(wheel).namelist())


def test_a_clone_without_links_imports_from_its_root(system):
    clone = copy_sources(system.folder, links=False)
    for name in LINKED:
        code = f"import voicedrift.{name} as package; print(package.__file__)"
        printed = system.run("-c", code, program="python").stdout
        assert Path(printed.strip()) == clone / name / "__init__.py"


def test_the_client_imports_where_there_is_no_fork(system):
    code = "import os; del os.fork, os.register_at_fork; from voicedrift import Client"
    system.run("-c", code, program="python")
