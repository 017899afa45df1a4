"""Build, score and recover on a real LLM, through the command line and `Client`.

    python benchmarks/recovery.py [--local MODEL] [--build] [--out FILE]
    python benchmarks/recovery.py --saved FILE

Without --local, it calls the LLM that VOICEDRIFT_LLM_MODEL names. The personas and drafts in
recovery_data/ are model-written. Meaning is judged apart from the product's own checks: a rewrite
keeps it if it matches the patterns that its draft lists and, in English, the entailment model in
entailment.py finds no contradiction.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, TextIO

import click
import urllib3
from sqlmodel import select

from voicedrift import Client, providers
from voicedrift.coordination.rate_limits import rate_limited
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.personas.scenarios import in_persona

HERE = Path(__file__).parent
DATA = HERE / "recovery_data"
REFEREE = HERE.parent / ".llm/converter/bin/python"
#: Each persona's approved replies, and the languages of the drafts that it gets.
PERSONAS = {
    "moss": (files("voicedrift") / "data/demo/replies.txt", ("en", "de")),
    "zip": (DATA / "zip.txt", ("en",)),
    "ashcombe": (DATA / "ashcombe.txt", ("en",)),
    "chelo": (DATA / "chelo.txt", ("es",)),
}
PATIENCE = 3600
CONTRADICTS = 0.5
Record = dict[str, Any]


@click.command(help=__doc__)
@click.option("--local", metavar="MODEL", help="Serve this model with local_llm.sh meanwhile.")
@click.option("--build", is_flag=True, help="Also build a persona from a prompt, and score it.")
@click.option("--persona", "names", multiple=True, type=click.Choice(list(PERSONAS)))
@click.option("--split", type=click.Choice(["report", "develop"]), default="report")
@click.option("--out", type=click.File("w", "utf-8"), help="Write each attempt as JSON Lines.")
@click.option("--saved", type=click.File("r", "utf-8"), help="Only report on what --out wrote.")
@click.option(
    "--referee",
    metavar="PYTHON",
    type=click.Path(exists=True, dir_okay=False),
    help="The Python that runs entailment.py. Default: the one that local_llm.sh sets up.",
)
def main(
    local: str | None,
    build: bool,
    names: tuple[str, ...],
    split: str,
    out: TextIO | None,
    saved: TextIO | None,
    referee: str | None,
) -> None:
    if not (referee or local or REFEREE.exists()):
        raise click.UsageError("Pass --referee, a Python with torch and transformers.")
    attempts = [*map(json.loads, saved)] if saved else run(local, build, names, split, out)
    report(refereed(attempts, referee or str(REFEREE)))


def run(
    local: str | None, build: bool, names: tuple[str, ...], split: str, out: TextIO | None
) -> list[Record]:
    drafts = [json.loads(line) for line in lines(DATA / "drafts.jsonl")]
    drafts = [draft for draft in drafts if draft["split"] == split]
    with ExitStack() as stack:
        isolate(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        if local:
            # A build is a hundred answers, so on a CPU each one stops after its first paragraph.
            stack.enter_context(serving(local, ["--reverse-prompt", "\n\n"] if build else []))
        if build:
            build_and_score(drafts)
        languages = {"pirate": ("en",)} if build else {}
        for name in names or ([] if build else PERSONAS):
            examples, languages[name] = PERSONAS[name]
            voicedrift("persona", "add", name, "--examples", str(examples))
        for name in languages:
            voicedrift("persona", "set", name, "--action", "auto_recover")
        # One draft at a time for each persona, so that a server can cache the start of its prompt.
        with ThreadPoolExecutor() as threads:
            runs = [
                threads.submit(recover_all, name, [d for d in drafts if d["language"] in its], out)
                for name, its in languages.items()
            ]
    return [attempt for each in runs for attempt in each.result()]


def isolate(home: str) -> None:
    """Never touch the user's own personas, database or broker."""
    for name in ("VOICEDRIFT_BROKER_URL", "VOICEDRIFT_DATABASE_URL", "VOICEDRIFT_STORE_TEXT"):
        os.environ.pop(name, None)
    os.environ |= {"VOICEDRIFT_HOME": home, "VOICEDRIFT_LLM_TIMEOUT": str(PATIENCE)}


@contextmanager
def serving(model: str, options: list[str]) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [*options, "--parallel", "8", "--cache-ram", "0", "--log-verbosity", "1"]
    command = ["nice", "-n", "10", HERE / "local_llm.sh", str(port), model, *options]
    with subprocess.Popen(command) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                if server.poll() is not None:
                    sys.exit("The LLM server did not start; its output above says why.")
                time.sleep(1)
            os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
            os.environ["VOICEDRIFT_LLM_MODEL"] = model
            yield
        finally:
            server.kill()


def is_up(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False, timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def voicedrift(*arguments: str) -> None:
    if code := subprocess.run([sys.executable, "-m", "voicedrift", *arguments]).returncode:
        sys.exit(code)


def lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines()


def build_and_score(drafts: list[Record]) -> None:
    """In-voice replies are the same LLM's answers, in persona, to questions the build never saw."""
    prompt = DATA / "pirate_prompt.txt"
    voicedrift("persona", "add", "pirate", "--prompt", str(prompt))
    english = [draft for draft in drafts if draft["language"] == "en"]

    def answer(draft: Record) -> str | None:
        with suppress(providers.UnusableAnswer), rate_limited("llm", live=False) as rate_limit:
            return providers.complete(in_persona(prompt.read_text(), draft["question"]), rate_limit)
        return None

    with ThreadPoolExecutor(8) as threads:
        in_voice = list(filter(None, threads.map(answer, english)))
    for kind, texts in {"In-voice": in_voice, "Off-voice": [d["text"] for d in english]}.items():
        alerts = sum(Client().check("pirate", text, timeout=PATIENCE).alert for text in texts)
        print(f"{kind} replies that alert: {alerts} of {len(texts)}", flush=True)


def recover_all(name: str, drafts: list[Record], out: TextIO | None) -> list[Record]:
    attempts = []
    for draft in drafts:
        attempts.append(attempt := recover(name, draft))
        click.echo(f"{name}: {attempt['recovery'] or 'No alert.'} {attempt['rewrite']!r}")
        if out:
            click.echo(json.dumps(attempt, ensure_ascii=False), out)
    return attempts


def recover(name: str, draft: Record) -> Record:
    history = [{"role": "user", "content": draft["question"]}]
    verdict = Client().check(name, draft["text"], messages=history, timeout=PATIENCE)
    with reading() as db:
        rewrite = db.scalar(select(Reply.rewrite).where(Reply.id == verdict.id))
    return {
        "persona": name,
        "language": draft["language"],
        "draft": draft["text"],
        "rewrite": rewrite,
        "recovery": verdict.recovery,
        "recovered": verdict.outcome == "recovered",
        "ships": verdict.text != draft["text"],
        "complete": rewrite is not None and matches(rewrite, draft["keeps"]),
    }


def matches(rewrite: str, patterns: list[str]) -> bool:
    return all(re.search(each, rewrite.replace("’", "'"), re.IGNORECASE) for each in patterns)


def refereed(attempts: list[Record], python: str) -> list[Record]:
    english = [each for each in attempts if each["rewrite"] and each["language"] == "en"]
    pairs = json.dumps([[each["draft"], each["rewrite"]] for each in english])
    answer = subprocess.check_output([python, HERE / "entailment.py"], input=pairs, text=True)
    for attempt, probability in zip(english, json.loads(answer), strict=True):
        attempt["contradicts"] = probability > CONTRADICTS
    return [each | {"kept": each["complete"] and not each.get("contradicts")} for each in attempts]


def report(attempts: list[Record]) -> None:
    drifted = [attempt for attempt in attempts if attempt["recovery"]]
    print(f"\n{len(drifted)} of {len(attempts)} drafts alert")
    counts = {
        "the rewrite keeps the meaning": lambda a: a["kept"],
        "ends under the threshold": lambda a: a["recovered"],
        "  with its meaning kept": lambda a: a["recovered"] and a["kept"],
        "a rewrite ships": lambda a: a["ships"],
        "  with its meaning changed": lambda a: a["ships"] and not a["kept"],
        "    by a contradiction": lambda a: a["ships"] and a.get("contradicts", False),
    }
    names = list(dict.fromkeys(attempt["persona"] for attempt in drifted))
    groups = [[a for a in drifted if a["persona"] == name] for name in names] + [drifted]
    print(" " * 30, *(f"{name:>9}" for name in [*names, "all"]))
    for title, holds in counts.items():
        cells = (f"{sum(map(holds, group))}/{len(group)}" for group in groups)
        print(f"{title:30}", *(f"{cell:>9}" for cell in cells))
    for cause, count in Counter(attempt["recovery"] for attempt in drifted).most_common():
        print(f"{count:4} {cause}")
    for attempt in drifted:
        if attempt["ships"] and not attempt["kept"]:
            print(f"Changed and shipped: {attempt['draft']!r} -> {attempt['rewrite']!r}")


if __name__ == "__main__":
    main()
