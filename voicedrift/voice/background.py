"""The bundled bank of replies in other voices, which every persona is contrasted with."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson


class BankReply(NamedTuple):
    voice: str
    language: str
    text: str


@cache
def bank() -> list[BankReply]:
    paths = sorted((Path(__file__).parent / "bank").glob("*.jsonl"))
    lines = (line for path in paths for line in path.read_bytes().splitlines())
    return [BankReply(**orjson.loads(line)) for line in lines if line]
