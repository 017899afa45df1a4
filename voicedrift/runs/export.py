"""A finished run's verdicts as a file. Both forms raise at once if the run is not finished."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import orjson

from voicedrift.runs.queries import Rescored, in_batches, rescored

_COLUMNS = (
    "id", "conversation_id", "persona", "score", "alert", "reasons", "text", "judged", "threshold",
    "distance", "fingerprint_version", "position", "turn", "timestamp", "model", "label", "error",
)  # fmt: skip
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


def as_jsonl(run_id: str) -> Iterator[bytes]:
    return (
        b"".join(orjson.dumps(row.as_verdict(), option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        for rows in in_batches(rescored(run_id))
    )


def as_csv(run_id: str) -> Iterator[bytes]:
    return _csv(rescored(run_id))


def _csv(rows: Iterator[Rescored]) -> Iterator[bytes]:
    # The byte order mark is how Excel knows UTF-8.
    yield f"{','.join(_COLUMNS)}\r\n".encode("utf-8-sig")
    for batch in in_batches(rows):
        lines = io.StringIO()
        csv.writer(lines, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cells, batch))
        yield lines.getvalue().encode()


def _cells(row: Rescored) -> list[Any]:
    verdict = row.as_verdict()
    verdict |= verdict["metadata"] | {"reasons": "; ".join(verdict["reasons"])}
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    return [
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
        for cell in map(verdict.get, _COLUMNS)
    ]
