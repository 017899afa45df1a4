"""`rescore` and `runs` as a user types them."""

import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.runs.steps import BAD, GOOD, load, numbered, rescore, work
from tests.support import services
from voicedrift.cli import voicedrift
from voicedrift.errors import InvalidInput
from voicedrift.models import Reply
from voicedrift.runs import queries as run_queries


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Calls a command in this process, which also does the workers' part."""
    monkeypatch.setattr("voicedrift.cli.progress.reach_workers", lambda: None)
    monkeypatch.setattr("voicedrift.tasks.rescore._send", work)
    monkeypatch.setattr("voicedrift.cli.progress.give_way", lambda: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in numbered(7)))
    return lambda *words: CliRunner().invoke(voicedrift, words, catch_exceptions=False)


def test_broken_records_are_named_and_the_rest_is_still_written(system, moss):
    lines = [json.dumps(row) for row in numbered(6)]
    log = "\n".join([*lines[:4], '{"text": "cut o', *lines[4:]])
    files = ["--out", "out.jsonl", "--report", "report.html"]
    done = system.run("rescore", "-", "--persona", "moss", *files, input=log, status=1)
    assert "Broken: line 5" in done.stderr and "1 broken record" in done.stderr
    assert "2 of 6 judged drifted: 33.3%" in done.stdout
    written = (system.folder / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in written] == [f"r{n}" for n in range(6)]
    assert "line 5" in (system.folder / "report.html").read_text()


@pytest.mark.parametrize("settled", ["--assistant Ada", "--speaker Ada=moss --speaker Pat="])
def test_a_log_of_two_names_is_refused_until_an_option_picks_one(moss, here, tmp_path, settled):
    (tmp_path / "names.csv").write_text(f'speaker,text\nPat,Any beans yet?\nAda,"{GOOD}"\n')
    command = ["rescore", "names.csv", "--persona", "moss", "--json"]
    for mode in ([], ["--dry-run"]):
        with pytest.raises(InvalidInput, match="--assistant"):
            here(*command, *mode)
        assert json.loads(here(*command, *mode, *settled.split()).stdout)["replies"] == 1


def test_output_in_a_code_page_survives_an_emoji(system):
    env = {"PYTHONIOENCODING": "cp1252"}
    done = system.run("rescore", "-", "--dry-run", input='{"text": "Ahoy \\ud83d\\ude00"}', env=env)
    assert "Ahoy ?" in done.stdout


@pytest.mark.parametrize(
    ("texts", "limit", "status"),
    [([BAD, GOOD], "50%", 0), ([BAD, GOOD], "0.49", 3), (["Okay!"], "100%", 3)],
)
def test_the_gate_passes_only_a_judged_rate_within_its_limit(here, moss, texts, limit, status):
    Path("log.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    done = here("rescore", "log.jsonl", "--persona", "moss", "--fail-above", limit, "--json")
    assert (done.exit_code, json.loads(done.stdout)["replies"]) == (status, len(texts))


@pytest.mark.parametrize(
    ("absent", "times", "cause"),
    [
        ({"text": "", "error": "Timed out"}, 1, "1 of 3 requests failed"),
        ({"text": "NULL"}, 3, "only 2 of 5 replies were judged (3 empty)"),
        ({"text": "Okay!"}, 3, "only 2 of 5 replies were judged (3 too short"),
        ({"text": "Okay!"}, 2, ""),
    ],
)
def test_the_gate_is_not_passed_by_absence(here, moss, absent, times, cause):
    rows = [{"text": GOOD}] * 2 + [absent] * times
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = here("rescore", "log.jsonl", "--persona", "moss", "--fail-above", "10%")
    assert (done.exit_code, cause in done.stderr) == (3 if cause else 0, True)


def test_the_option_that_a_refusal_names_settles_a_dry_run_and_a_run_alike(here, moss):
    Path("log.txt").write_text(f"Pat: {BAD}\nMo: {GOOD}\n")
    for mode in (["--dry-run"], []):
        words = ["rescore", "log.txt", "--persona", "moss", "--json", *mode]
        assert json.loads(here(*words, "--assistant", "mo").stdout)["replies"] == 1


def test_stored_traffic_is_rescored_from_a_moment_on_under_another_contract(here, moss):
    for key in ("old", "new"):
        services.answer(GOOD, id=key)
    services.change(Reply, Reply.id == "old", created_at=time.time() - 7200)
    here(
        "rescore",
        "--stored",
        "--since",
        "1h",
        "--scoring",
        "cosine",
        "--threshold",
        "0.1",
        "--out",
        "out.jsonl",
    )
    verdict = json.loads(Path("out.jsonl").read_text())
    assert (verdict["id"], verdict["threshold"]) == ("new", 0.1)
    assert verdict["score"] == verdict["distance"]


def test_a_dry_run_needs_no_key_or_persona_and_stores_nothing(here, configure):
    local = here("rescore", "log.jsonl", "--dry-run")
    assert "7 replies to score" in local.stdout and "line 3:" in local.stdout
    assert "(voyage) would need about 1 request" in local.stdout
    configure(VOICEDRIFT_EMBEDDER="openai")
    preview = json.loads(here("rescore", "log.jsonl", "--dry-run", "--json").stdout)
    assert (len(preview["samples"]), preview["cost"]["embedder"]) == (3, "openai")
    assert 7 * 20 < preview["cost"]["tokens"] < 7 * 200
    assert run_queries.recent(5) == []


@pytest.mark.parametrize(
    "words",
    [
        "",
        "log.jsonl --stored",
        "log.jsonl --since 3d",
        "--stored --since 3",
        "log.jsonl --out out.xlsx",
        "log.jsonl --report out.pdf",
        "log.jsonl --speaker moss",
        "log.jsonl --dry-run --fail-above 5%",
        *(f"log.jsonl --fail-above {rate}" for rate in ["5", "1", "nan", "-1%", "101%", "0,05"]),
    ],
)
def test_a_mistyped_command_is_a_usage_error(here, moss, words):
    assert here("rescore", "--persona", "moss", *words.split()).exit_code == 2


@pytest.mark.parametrize(
    ("log", "out", "problem"),
    [
        ("log.jsonl", "./log.jsonl", "the log itself"),
        ("log.jsonl", "link.jsonl", "the log itself"),
        ("log.jsonl", "missing/out.csv", "No such file"),
        ("log.jsonl", "folder.csv", "not a writable file"),
        (".", "out.csv", "inside the folder"),
    ],
)
def test_a_bad_output_path_is_refused_before_any_work(here, moss, tmp_path, log, out, problem):
    (tmp_path / "link.jsonl").symlink_to("log.jsonl")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InvalidInput, match=problem):
        here("rescore", log, "--persona", "moss", "--out", out)
    assert run_queries.recent(5) == []


def test_an_export_that_fails_leaves_the_earlier_file_as_it_was(here, moss, tmp_path, monkeypatch):
    def until_the_disk_is_full(_):
        yield b"half"
        raise OSError("No space left")

    monkeypatch.setattr("voicedrift.runs.queries.as_csv", until_the_disk_is_full)
    (tmp_path / "out.csv").write_text("yesterday")
    run_id, before = rescore(numbered(3)), set(tmp_path.iterdir())
    with pytest.raises(OSError, match="No space"):
        here("runs", "show", run_id, "--out", "out.csv")
    assert ((tmp_path / "out.csv").read_text(), set(tmp_path.iterdir())) == ("yesterday", before)


def test_runs_are_listed_shown_and_compared(here, moss):
    assert "No runs yet" in here("runs", "list").stdout
    log = [*numbered(5), f"\x1b[2J{BAD}"]
    usual, lax, going = rescore(log), rescore(log, threshold=1), load(log).run_id
    listed = json.loads(here("runs", "list", "--json").stdout)
    assert [run["id"] for run in listed] == [going, lax, usual]
    assert "50.0%" in here("runs", "list").stdout
    assert "scoring, 0 of 6 replies scored" in here("runs", "show", going).stdout
    shown = here("runs", "show", usual).stdout
    assert "3 of 6 judged drifted" in shown and "\ufffd[2J" in shown
    assert f"Alerts only in {usual}: 3" in here("runs", "compare", usual, lax).stdout
