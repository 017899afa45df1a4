"""Runs in this process, step by step as the tasks would take them."""

import json
from collections import Counter

from tests.support import voices
from voicedrift.chatlogs import LoggedReply
from voicedrift.runs import chunks, export, loader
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
    while chunks.score_next() is not None:
        pass


def feed(records, on_chunk=lambda _: None, **options):
    source = Listed(records) if isinstance(records, list) else records
    return loader.feed("log", source, Options(**{"persona": "moss"} | options), on_chunk=on_chunk)


def rescore(records, **options):
    run_id = feed(records, **options).run_id
    work()
    return run_id


def verdicts(run_id):
    return [json.loads(line) for line in b"".join(export.as_jsonl(run_id)).splitlines()]
