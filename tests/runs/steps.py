"""Runs in this process, step by step as the tasks would take them."""

import json
from collections import Counter

from tests.support import voices
from voicedrift.chatlogs import LoggedReply
from voicedrift.runs import queries as run_queries
from voicedrift.runs import scorer
from voicedrift.runs.loader import Loader
from voicedrift.runs.sources import Options

GOOD, BAD = voices.EXAMPLES[0], voices.OFF_VOICE[1]


class Listed:
    """A source of texts, dicts of a reply's fields, broken records, and errors to raise."""

    format = "a list"
    progress = None

    def __init__(self, records):
        self.records, self.skipped, self.notes = records, Counter(), []

    def __iter__(self):
        for number, record in enumerate(self.records, 1):
            if isinstance(record, BaseException):
                raise record
            fields = {"text": record} if isinstance(record, str) else record
            is_reply = isinstance(fields, dict)
            yield LoggedReply(position=f"line {number}", **fields) if is_reply else record


def numbered(count, start=0):
    """Distinct replies, every third one off voice."""
    return [
        {"id": f"r{n}", "text": f"{GOOD if n % 3 else BAD} {n}"}
        for n in range(start, start + count)
    ]


def work(_run_id=None):
    while scorer.score_next() is not None:
        pass


def load(records, on_chunk=lambda _: None, **options):
    source = Listed(records) if isinstance(records, list) else records
    with Loader("log") as loader:
        return loader.load(source, Options(**{"persona": "moss"} | options), on_chunk, print)


def rescore(records, **options):
    run_id = load(records, **options).run_id
    work()
    return run_id


def verdicts(run_id):
    return [json.loads(line) for line in b"".join(run_queries.as_jsonl(run_id)).splitlines()]
