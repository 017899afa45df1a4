"""`persona test` on real workers."""

import signal
import sqlite3
from contextlib import closing

import psycopg

from tests.support import voices
from tests.support.servers import eventually


def prepare(system, vendors):
    system.env |= vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}
    system.write("prompt.txt", voices.PROMPT)
    system.write("weak.txt", f"{voices.PROMPT} Gives way.")


def contents(system):
    """All that is stored, but for the count of providers' errors."""
    [path] = (system.folder / "home").glob("*.db")
    with closing(sqlite3.connect(path)) as db:
        return [line for line in db.iterdump() if "voicedrift_provider_use" not in line]


def test_embedded_it_passes_fails_or_errs_and_changes_nothing(system, vendors, receiver):
    prepare(system, vendors)
    system.run("persona", "add", "moss", "--prompt", "prompt.txt", "--action", "block")
    system.run("webhook", "add", receiver.url, "--allow-private")
    before = contents(system)

    assert system.json("persona", "test", "moss")["worse"] is False
    weak = system.run(
        "persona", "test", "moss", "--prompt", "weak.txt", "--report", "r.html", status=3
    )
    for part in ("fingerprint's own", "50% (48 of 96)", "Worst replies", "Failed: "):
        assert part in weak.stdout
    assert "at turn 4" in (system.folder / "r.html").read_text()

    system.run("persona", "test", "moss", "--model", "", status=2)
    vendors.fail("unknown_model")
    assert "no result" in system.run("persona", "test", "moss", "--model", "x", status=1).stderr
    vendors.clear_faults()

    vendors.fail("hang")
    vendors.requests.clear()
    interrupted = system.start("persona", "test", "moss")
    eventually(lambda: vendors.requests)
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.wait(60) == 1
    assert contents(system) == before


def test_distributed_a_killed_worker_is_replaced_or_ends_it_in_an_error(distributed, vendors):
    system = distributed
    prepare(system, vendors)

    def sql(statement):
        with psycopg.connect(system.env["VOICEDRIFT_DATABASE_URL"]) as db:
            return db.execute(statement).rowcount

    def stuck_test():
        vendors.fail("hang", text="Last chance")
        running = system.start("persona", "test", "moss", "--prompt", "weak.txt")
        eventually(lambda: sql("SELECT FROM voicedrift_dialogue WHERE due_at IS NOT NULL") == 2)
        return running

    # There is no schedule yet, so it is the chord that gets past the member that fails.
    first = system.start("worker", "--queue", "bulk")
    system.run("migrate")
    eventually(lambda: system.run("doctor", "--ping", "bulk", status=None).returncode == 0)
    vendors.fail("refusal", text="Tea or coffee?")
    assert "1 of 50" in system.run("persona", "add", "moss", "--prompt", "prompt.txt").stdout

    running = stuck_test()
    second = system.start("worker", "--queue", "bulk", "--queue", "webhooks")
    system.start("schedule")
    eventually(lambda: system.run("doctor", "--ping", "webhooks", status=None).returncode == 0)
    system.kill(first)
    vendors.clear_faults()
    sql("UPDATE voicedrift_dialogue SET leased_until = 0")  # In place of waiting.
    sql("UPDATE voicedrift_trial SET due_at = 1")
    assert running.wait(120) == 3, running.log.read_text()

    running = stuck_test()
    system.kill(second)
    assert running.wait(120) == 1
    assert "No worker serves" in running.log.read_text()
    assert sql("SELECT FROM voicedrift_trial UNION ALL SELECT FROM voicedrift_dialogue") == 0
