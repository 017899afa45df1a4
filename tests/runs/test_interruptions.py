"""Real commands and workers, stopped and started in the middle of a run."""

import json
import signal
import time

import pytest

from tests.runs.steps import numbered
from tests.support import services
from tests.support.servers import eventually
from voicedrift.models import Run
from voicedrift.models.database import database
from voicedrift.runs import queries as run_queries

COMMAND = ["rescore", "log.jsonl", "--persona", "moss", "--out", "out.jsonl"]


def written(system):
    lines = (system.folder / "out.jsonl").read_text().splitlines()
    return [{key: json.loads(line)[key] for key in ("id", "text")} for line in lines]


def latest(check):
    return eventually(lambda: next(filter(check, run_queries.recent(1)), None))


def restart(*servers):
    for server in servers:
        server.kill()
    time.sleep(1)  # So that the waiting command meets the outage.
    for server in servers:
        server.start()


@pytest.mark.parametrize("kind", ["system", "distributed"])
def test_a_run_outlasts_ctrl_c_kill_9_and_a_restart_of_its_servers(
    request, kind, configure, vendors
):
    system, log = request.getfixturevalue(kind), numbered(3200)
    system.env |= vendors.env | {"VOICEDRIFT_EMBEDDER": "voyage"}
    configure(**{name: value for name, value in system.env.items() if name.startswith("VO")})
    services.build_from_examples()
    if kind == "distributed":
        worker = system.start("worker", "--queue", "bulk", "--loglevel", "info")
        eventually(lambda: "ready" in worker.log.read_text(), 300)
    system.write("log.jsonl", log)
    # Commands would inherit the ignored Ctrl-C of a test run started in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    # The embedder hangs on one chunk, so the run is sure to be under way when it is stopped.
    for done, hangs_on, stop in [(2200, 1500, signal.SIGINT), (3000, 3100, signal.SIGKILL)]:
        vendors.fail("hang", text=(text := log[hangs_on]["text"]))
        command = system.start(*COMMAND)
        run = latest(lambda run, done=done: (run.state, run.done) == ("scoring", done))
        eventually(lambda text=text: any(text in request.texts for request in vendors.requests))
        command.send_signal(stop)
        assert command.wait(120) != 0 and not (system.folder / "out.jsonl").exists()
        assert ("same command again" in command.log.read_text()) == (stop == signal.SIGINT)
        vendors.clear_faults()
        log[3100]["text"] += " Changed."
        system.write("log.jsonl", log)

    [killed] = services.rows(Run)
    vendors.requests.clear()
    vendors.fail("hang")
    command = system.start(*COMMAND)
    eventually(lambda: services.rows(Run, Run.holder != killed.holder))
    database().engine.dispose()
    if kind == "distributed":
        restart(request.getfixturevalue("redis_server"), request.getfixturevalue("postgres"))
    vendors.clear_faults()
    assert command.wait(300) == 0, system.logs()
    assert f"Resumed run {run.id}, which had scored 3,000" in command.log.read_text()
    assert written(system) == log
    embedded = {text for request in vendors.requests for text in request.texts}
    assert embedded and embedded.isdisjoint(reply["text"] for reply in log[:3000])
