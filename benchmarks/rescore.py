"""`voicedrift rescore` from file to stored results, the command's start included."""

from functools import partial

from benchmarks.replies import LENGTHS, distinct
from benchmarks.stage import POOLS, WAITING_POOLS, Stage
from benchmarks.timing import REPEATS, median, seconds, table

WORDS = list(LENGTHS.values())


def rates(stage, number, workers=2, repeats=1):
    """By default on as many bulk processes as `voicedrift worker` starts."""

    def rate(words):
        log = stage.system.write("log.jsonl", distinct(number, words))
        rescore = partial(stage.system.run, "rescore", log, "--persona", "moss")
        return number / median(partial(seconds, rescore), repeats)

    with stage.workers(*["bulk"] * workers):
        return [rate(words) for words in WORDS]


def rows(request_sizes):
    """The target's two rows are medians. To save time, our other rows are single runs."""
    with Stage() as stage:
        yield ["textbook", *stage.best_baseline_rates(POOLS, "textbook", 400, WORDS)]
        yield ["Redis and PostgreSQL", *rates(stage, 60_000, repeats=REPEATS)]
        yield ["the same with one bulk process", *rates(stage, 60_000, workers=1)]
    with Stage(embedded=True) as stage:
        yield ["embedded", *rates(stage, 60_000)]
    with Stage(remote=True) as stage:
        best = stage.best_baseline_rates(WAITING_POOLS, "textbook", 300, WORDS)
        yield ["textbook, remote embedder", *best]
        stage.vendors.requests.clear()
        # One run of each log, since a second would find its distances cached.
        yield ["Redis and PostgreSQL, remote embedder", *rates(stage, 20_000)]
        request_sizes += [len(request.texts) for request in stage.vendors.requests]


def main():
    sizes = []
    table("Rescored replies a second", ["", *LENGTHS], rows(sizes))
    print(f"\nReplies in one embedding request, on average: {sum(sizes) / len(sizes):.0f}")
