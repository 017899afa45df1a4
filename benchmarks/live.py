"""Latency and throughput of live scoring on Redis and PostgreSQL."""

import statistics
from functools import partial
from itertools import product

from benchmarks.features import post_batches
from benchmarks.replies import LENGTHS, distinct
from benchmarks.stage import POOLS, Stage
from benchmarks.timing import latencies, median, seconds, table

WORDS = list(LENGTHS.values())
ROUNDS = 10


def p50s(calls, number=60, pause=0.0):
    """A row for each call. They take turns, so that a slow spell of the machine hits all alike."""
    found = {name: {words: [] for words in WORDS} for name in calls}
    for _, words, name in product(range(ROUNDS), WORDS, calls):
        found[name][words] += latencies(calls[name], distinct(number, words), pause)
    return [[name, *map(statistics.median, found[name].values())] for name in calls]


def round_trip(stage, task):
    return lambda text: stage.baseline_app.send_task(task, (text,)).get(timeout=30)


def over(http):
    return lambda text: http.post("/personas/moss/replies", json={"text": text}).raise_for_status()


def latency():
    ours, pool = ("live", "webhooks", "schedule"), POOLS["threads x8"]
    with Stage() as stage, stage.baseline(pool), stage.workers(*ours), stage.server() as http:
        rows = p50s(
            {
                "no-op round trip": round_trip(stage, "noop"),
                "textbook": round_trip(stage, "textbook"),
                "`Client.check`": partial(stage.client.check, "moss"),
                "HTTP": over(http),
            }
        )
        rows += p50s({"`Client.submit`": partial(stage.client.submit, "moss")}, 30, 0.01)
    with Stage(embedded=True) as stage, stage.server() as http:
        rows += p50s({"HTTP, embedded": over(http)})
    with Stage(remote=True) as stage, stage.baseline(pool), stage.workers(*ours):
        calls = {
            "textbook, remote embedder": round_trip(stage, "textbook"),
            "`Client.check`, remote embedder": partial(stage.client.check, "moss"),
        }
        rows += p50s(calls, 10)
    table("Median milliseconds for a lone reply", ["", *LENGTHS], rows)


def throughput():
    with Stage() as stage:
        rows = [
            [f"{task} tasks", *stage.best_baseline_rates(POOLS, task, 600, WORDS)]
            for task in ("noop", "textbook")
        ]
        with stage.workers("webhooks", "schedule"):
            for name, roles in {"one live worker": ["live"], "two": ["live"] * 2}.items():
                with stage.workers(*roles) as live:
                    rows.append([name, *(stage.our_rate(live, 1200, words) for words in WORDS)])
    with Stage(remote=True) as stage:
        pool, limit = {"": POOLS["threads x8"]}, {"TEXTBOOK_RATE_LIMIT": "2000/m"}
        rows.append(
            [
                "textbook, remote embedder",
                *stage.best_baseline_rates(pool, "textbook", 40, WORDS, **limit),
            ]
        )
        with stage.workers("webhooks", "schedule"), stage.workers("live") as live:
            rates = [stage.our_rate(live, 1200, words) for words in WORDS]
            rows.append(["one live worker, remote embedder", *rates])
    table("Live replies a second, a task for each", ["", *LENGTHS], rows)


def batches():
    """A thousand replies in one request, and one `check` after another."""
    with Stage() as stage, stage.workers("live", "webhooks", "schedule"), stage.server() as http:

        def lone(texts):
            for text in texts:
                stage.client.check("moss", text)

        def rate(work, number, words):
            texts = distinct(number, words)
            return number / seconds(lambda: work(texts))

        ways = {
            "lone `check` calls": (lone, 200),
            "HTTP batch": (partial(post_batches, http), 2000),
        }
        rows = [
            [name, *(median(partial(rate, *way, words)) for words in WORDS)]
            for name, way in ways.items()
        ]
    table("Replies a second, from one caller", ["", *LENGTHS], rows)


def main():
    latency()
    batches()
    throughput()
