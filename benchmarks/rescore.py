"""`voicedrift rescore` from file to stored results, the command's start included."""

from benchmarks.replies import LENGTHS, distinct
from benchmarks.stage import POOLS, WAITING_POOLS, Stage
from benchmarks.timing import median, seconds, table

WORDS = list(LENGTHS.values())


def rates(stage, number, workers=1):
    def once(words):
        texts = distinct(number, words)
        log = stage.system.write("log.jsonl", texts)
        return len(texts) / seconds(lambda: stage.system.run("rescore", log, "--persona", "moss"))

    with stage.workers(*["bulk"] * workers):
        return [median(lambda words=words: once(words)) for words in WORDS]


def main():
    with Stage() as stage:
        rows = [["textbook", *stage.best_baseline_rates(POOLS, "textbook", 400, WORDS)]]
        rows.append(["Redis and PostgreSQL", *rates(stage, 60_000)])
        rows.append(["the same with two bulk workers", *rates(stage, 60_000, workers=2)])
    with Stage(embedded=True) as stage:
        rows.append(["embedded", *rates(stage, 60_000)])
    with Stage(remote=True) as stage:
        best = stage.best_baseline_rates(WAITING_POOLS, "textbook", 300, WORDS)
        rows.append(["textbook, remote embedder", *best])
        stage.vendors.requests.clear()
        rows.append(["Redis and PostgreSQL, remote embedder", *rates(stage, 20_000)])
        sizes = [len(request.texts) for request in stage.vendors.requests]
    table("Rescored replies a second", ["", *LENGTHS], rows)
    print(f"\nReplies in one embedding request, on average: {sum(sizes) / len(sizes):.0f}")
