"""The other features at a usual size and ten times that, and the size of workers and verdicts."""

import time

from benchmarks.replies import distinct
from benchmarks.stage import Stage, cpu_seconds, megabytes
from benchmarks.timing import seconds, table
from tests.support import voices
from tests.support.receiver import Receiver
from tests.support.servers import eventually

SIZE = """
    SELECT pg_total_relation_size('voicedrift_reply') + pg_total_relation_size('voicedrift_event')
"""
COPY_PERSONAS = """
    INSERT INTO voicedrift_persona
        (name, created_at, scoring, fingerprint_id, last_version, revision, announced_until)
    SELECT 'p' || n, 0, 'voice', 'p' || n, 1, 0, 0 FROM generate_series(1, 1000) n;
    INSERT INTO voicedrift_fingerprint (id, persona, version, created_at,
        origin, settles, embedder, dimension, replies, format, health, data)
    SELECT 'p' || n, 'p' || n, 1, 0, origin, false, embedder, dimension, replies, format, health,
        data
    FROM (SELECT * FROM voicedrift_fingerprint LIMIT 1) one, generate_series(1, 1000) n
"""


def post_batches(http, texts):
    for start in range(0, len(texts), 1000):
        body = {"replies": [{"text": text} for text in texts[start : start + 1000]]}
        http.post("/personas/moss/replies/batch", json=body).raise_for_status()


def batch(stage, http, size):
    texts = distinct(size)
    return seconds(lambda: post_batches(http, texts))


def purge(stage, http, size):
    stage.system.run("purge", "--persona", "moss", "--yes")
    post_batches(http, distinct(size))
    return seconds(lambda: stage.system.run("purge", "--persona", "moss", "--yes"))


def deliveries(stage, http, size):
    """A backlog of alerts, to an endpoint that has just come back."""
    with Receiver() as receiver:
        added = stage.system.json(
            "webhook", "add", receiver.url, "--allow-private", "--event", "reply.drifted"
        )
        stage.scalar("UPDATE voicedrift_endpoint SET disabled = true")
        post_batches(http, [voices.plain_reply(number) for number in range(size)])
        http.post(f"/webhooks/{added['id']}/replay").raise_for_status()
        took = seconds(lambda: eventually(lambda: len(receiver.received) >= size))
        stage.system.run("webhook", "remove", added["id"])
    return took


def calibrate(stage, http, size):
    log = stage.system.write("log.jsonl", distinct(size))
    took = seconds(lambda: stage.system.run("calibrate", "moss", log))
    stage.system.run("persona", "rollback", "moss")
    return took


def report(stage, http, size):
    log = stage.system.write("log.jsonl", distinct(size))
    run = stage.system.json("rescore", log, "--persona", "moss")
    files = ["--out", "out.csv", "--report", "report.html"]
    return seconds(lambda: stage.system.run("runs", "show", run["id"], *files))


def growth():
    features = {
        "batch scoring over HTTP": (batch, 500),
        "webhook delivery": (deliveries, 500),
        "`purge`": (purge, 1000),
        "`calibrate`": (calibrate, 1000),
        "`--report` and `--out`": (report, 10_000),
    }
    with (
        Stage() as stage,
        stage.workers("live", "webhooks", "bulk", "schedule"),
        stage.server() as http,
    ):
        rows = [
            [name, size, work(stage, http, size), work(stage, http, 10 * size)]
            for name, (work, size) in features.items()
        ]
    table("Seconds, one run each", ["", "replies", "that many", "ten times as many"], rows)


def footprint():
    roles = ("live", "llm", "webhooks", "bulk", "bulk", "schedule")
    with Stage() as stage, stage.workers(*roles) as workers:
        before = [cpu_seconds(each) for each in workers]
        time.sleep(10)
        idle = [10 * (cpu_seconds(each) - used) for each, used in zip(workers, before, strict=True)]
        rows = [["busiest idle process, % of a core", max(idle)], ["all six together", sum(idle)]]
        stage.scalar(COPY_PERSONAS)
        texts = distinct(10_000)
        for number, text in enumerate(texts):
            stage.client.submit(f"p{number % 1000 + 1}", text, conversation_id=f"c{number % 1000}")
        eventually(lambda: not stage.redis.client.hlen("voicedrift:inbox"), 300)
        rows.append(["live worker's peak with 1,000 personas, MB", megabytes(workers[0])])
        rows.append(
            [
                "bytes a verdict in PostgreSQL, with indexes and alerts",
                stage.scalar(SIZE) / len(texts),
            ]
        )
        rows.append(["of which the reply's text", sum(map(len, texts)) / len(texts)])
    table("Footprint", ["", ""], rows)


def main():
    growth()
    footprint()
