"""Realistic bots: for each, `NAME.jsonl` with rows {split, label, kind, conversation, text}."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voicedrift import Fingerprint

#: Ten model-written bots in seven languages.
BUNDLED = Path(__file__).with_name("bots")
BUILDS = ("scenarios", "full")


class Bot(NamedTuple):
    path: Path

    @property
    def rows(self):
        return _rows(self.path)

    def texts(self, split):
        return [row["text"] for row in self.rows if row["split"] == split]

    def test(self, field):
        return np.array([row.get(field) for row in self.rows if row["split"] == "test"], object)

    @property
    def good(self):
        return self.test("label") == "in_voice"


@cache
def _rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_bots(folder):
    prompts = sorted(Path(folder).glob("*.prompt.txt"))
    return [Bot(path.with_name(path.name.replace(".prompt.txt", ".jsonl"))) for path in prompts]


@cache
def build(bot, how):
    if how == "scenarios":
        return Fingerprint.from_replies(bot.texts("scenario"))
    return Fingerprint.from_replies(
        bot.texts("scenario") + bot.texts("domain"), bot.texts("contrast")
    )
