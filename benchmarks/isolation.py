"""Live latency beside a hanging LLM, a dead endpoint, a backlog and a backfill."""

import json
import os
import signal
from itertools import islice, takewhile

from benchmarks.replies import distinct, stream
from benchmarks.stage import Stage, signal_all
from benchmarks.timing import latencies, percentile, table
from tests.support import voices
from tests.support.receiver import Receiver
from tests.support.servers import eventually


def live(stage, name):
    found = latencies(lambda text: stage.client.check("moss", text), distinct(2000), 0.005)
    return [name, percentile(found, 0.5), percentile(found, 0.99)]


def beside_backfill(stage):
    log = stage.system.folder / "million.jsonl"
    with log.open("w") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in islice(stream(60), 10**6))
    os.sync()  # Or commits would wait for the log itself to reach the disk.
    with stage.running(f"rescore {log} --persona moss") as [command]:
        eventually(lambda: stage.scalar("SELECT count(results) FROM voicedrift_chunk") > 10)
        row = live(stage, "a backfill of a million replies")
        assert command.poll() is None, "the backfill must outlast the measurement"
    return row


def beside_hanging_llm(stage):
    stage.system.add_persona("stuck", "--action", "auto_recover")
    stage.vendors.fail("hang", on="chat")
    for _ in range(500):
        stage.client.submit("stuck", voices.DRAFT)
    eventually(lambda: len(stage.vendors.requests) >= 64)
    return live(stage, "500 recoveries on a hanging LLM")


def beside_dead_endpoint(stage):
    with Receiver() as dead, Receiver() as healthy:
        dead.answering.clear()
        for receiver in (dead, healthy):
            stage.system.run("webhook", "add", receiver.url, "--allow-private")
        row = live(stage, "a hanging endpoint, and a healthy one")
        alerts = stage.scalar("SELECT count(DISTINCT event_id) FROM voicedrift_delivery")
        eventually(lambda: len(healthy.received) >= alerts, 5)
    return row


def behind_backlog(stage):
    """Until it has drained, which is too soon for 2,000 calls, so it is filled several times."""
    found, workers = [], stage.system.processes[-1:]
    while len(found) < 600:
        signal_all(workers, signal.SIGSTOP)
        for text in distinct(19_990):
            stage.client.submit("moss", text)
        signal_all(workers, signal.SIGCONT)
        texts = takewhile(lambda _: stage.redis.client.llen("voicedrift:backlog"), stream(60))
        found += latencies(lambda text: stage.client.check("moss", text), texts, 0.005)
    found.sort()
    return [
        "a backlog of 20,000 submitted replies",
        percentile(found, 0.5),
        percentile(found, 0.99),
    ]


def main():
    rows = []
    for beside in (beside_hanging_llm, beside_dead_endpoint, behind_backlog, beside_backfill):
        with Stage() as stage, stage.running("worker"):
            eventually(lambda: stage.system.run("doctor", status=None).returncode == 0, 120)
            _, *quiet = live(stage, "nothing")
            rows.append([*beside(stage), *quiet])
    table("`Client.check` in milliseconds, beside", ["", "p50", "p99", "quiet p50", "p99"], rows)
