"""Medians, and Markdown tables of them."""

import statistics
import time
from itertools import chain

REPEATS = 3


def seconds(work, clock=time.perf_counter):
    began = clock()
    work()
    return clock() - began


def median(measure, repeats=REPEATS):
    return statistics.median(measure() for _ in range(repeats))


def latencies(call, inputs, pause=0.0):
    """Milliseconds for each input, sorted. The first few only warm up."""
    found = []
    for each in inputs:
        found.append(1000 * seconds(lambda each=each: call(each)))
        time.sleep(pause)
    return sorted(found[len(found) // 20 :])


def percentile(ordered, share):
    return ordered[int(share * (len(ordered) - 1))]


def figure(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(title, headers, rows):
    """Each row is printed as it comes."""
    print(f"\n{title}\n", flush=True)
    for row in chain([headers, ["---"] * len(headers)], rows):
        print(f"| {' | '.join(map(figure, row))} |", flush=True)
