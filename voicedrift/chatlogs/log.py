"""Open a chat log and stream its replies."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

from voicedrift.chatlogs.records import Broken, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.text import storable

FORMATS = ("jsonl", "text")


def read_text(path: str | Path) -> str:
    try:
        return storable(sys.stdin.read() if path == "-" else Path(path).read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot read {path}: {error}.") from error


class Log:
    def __init__(self, source: str | Path) -> None:
        self._text = read_text(source)
        self.format = "JSON Lines" if self._text.startswith("{") else "plain text"
        self.skipped: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self.progress: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __iter__(self) -> Iterator[LoggedReply | Broken]:
        for number, line in enumerate(self._text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line) if self.format == "JSON Lines" else {"text": line}
                known = {key: row[key] for key in LoggedReply._fields[2:] if key in row}
                yield LoggedReply(row["text"], f"line {number}", **known)
            except (ValueError, KeyError) as error:
                yield Broken(f"line {number}", str(error))


def open_log(
    source: str | Path,
    *,
    columns: Mapping[str, str] = {},
    format: str | None = None,
    encoding: str | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    labelled: bool = False,
) -> Log:
    return Log(source)
