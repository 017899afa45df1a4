"""Latency and throughput of live scoring on Redis and PostgreSQL."""

from benchmarks.replies import LENGTHS, distinct
from benchmarks.stage import POOLS, Stage
from benchmarks.timing import latencies, percentile, table

WORDS = list(LENGTHS.values())


def p50s(call, number=300, pause=0.0):
    return [percentile(latencies(call, distinct(number, words), pause), 0.5) for words in WORDS]


def round_trip(stage, task):
    return lambda text: stage.baseline_app.send_task(task, (text,)).get(timeout=30)


def over(http):
    return lambda text: http.post("/personas/moss/replies", json={"text": text}).raise_for_status()


def latency():
    with Stage() as stage:
        with stage.baseline(POOLS["threads x8"]):
            rows = [
                [f"{task} round trip", *p50s(round_trip(stage, task))]
                for task in ("noop", "textbook")
            ]
        with stage.workers("live", "webhooks", "schedule"), stage.server() as http:
            rows.append(["`Client.check`", *p50s(lambda text: stage.client.check("moss", text))])
            rows.append(["HTTP", *p50s(over(http))])
            rows.append(
                ["`Client.submit`", *p50s(lambda t: stage.client.submit("moss", t), 200, 0.01)]
            )
    with Stage(embedded=True) as stage, stage.server() as http:
        rows.append(["HTTP, embedded", *p50s(over(http))])
    with Stage(remote=True) as stage:
        with stage.baseline(POOLS["threads x8"]):
            rows.append(["textbook, remote embedder", *p50s(round_trip(stage, "textbook"), 40)])
        with stage.workers("live", "webhooks", "schedule"):
            check = p50s(lambda text: stage.client.check("moss", text), 40)
            rows.append(["`Client.check`, remote embedder", *check])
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


def main():
    latency()
    throughput()
