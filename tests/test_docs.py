"""The manual's examples run, its commands parse, and its links and reference are current."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from tests.support import voices
from tests.support.system import System
from voicedrift.cli import voicedrift

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These serve until stopped or name something outside, so they are parsed and not run.
NOT_RUN = re.compile(r"serve|worker|flower|example\.com|\b(ENDPOINT|RUN|ID)\b|--version")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("voicedrift ")]


@pytest.fixture(scope="module")
def with_personas(tmp_path_factory):
    with System(tmp_path_factory.mktemp("manual")) as system:
        system.add_persona("moss")
        system.add_persona("ada")
        for name in ("replies.jsonl", "chats.jsonl", "candidate.jsonl"):
            system.write(name, voices.IN_VOICE + [f"Well. {text}" for text in voices.EXAMPLES])
        shutil.copytree(ROOT / "voicedrift/data", system.folder / "voicedrift/data")
        return system.folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) or blocks(p, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, with_personas, system):
    shutil.copytree(with_personas, system.folder, dirs_exist_ok=True)
    for line in commands(page):
        words = shlex.split(line, comments=True)[1:]
        command = voicedrift
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
        if line.startswith("voicedrift persona add"):
            system.run("persona", "remove", line.split()[3])
        if not NOT_RUN.search(line):
            system.run(*shlex.split(line, comments=True)[1:])
    for code in blocks(page, "python"):
        system.run("-P", "-c", code, program="python")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_current(system):
    generated = system.run(ROOT / "docs/make_reference.py", program="python").stdout
    assert generated == (ROOT / "docs/reference.md").read_text(), "run `make docs`"
