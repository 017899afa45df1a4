"""`Fingerprint.score` beside the specified method on all-MiniLM-L6-v2."""

import time

from benchmarks import minilm
from benchmarks.replies import LENGTHS, distinct
from benchmarks.timing import median, seconds, table
from tests.support import voices
from voicedrift import Fingerprint


def minilm_centroid():
    centroid = minilm.embed(voices.EXAMPLES).mean(axis=0)
    return lambda texts: 1 - minilm.embed(texts) @ centroid


def rates(work, number):
    def once(words):
        texts = distinct(number * 60 // max(words, 60), words)
        return len(texts) / seconds(lambda: work(texts), time.process_time)

    return [median(lambda words=words: once(words)) for words in LENGTHS.values()]


def main():
    fingerprint = Fingerprint.from_replies(voices.EXAMPLES)
    ways = {
        "MiniLM with a centroid": (minilm_centroid(), 40),
        "`Fingerprint.score`, batch": (fingerprint.score, 10_000),
        "`Fingerprint.score`, one reply": (
            lambda texts: [fingerprint.score([t]) for t in texts],
            1000,
        ),
    }
    rows = [[name, *rates(*way)] for name, way in ways.items()]
    table("Replies per CPU-second", ["", *LENGTHS], rows)
