"""Tell how a file stores its records, and hand it to that reader."""

import re
from contextlib import ExitStack

from voicedrift.chatlogs import plain_text, tables
from voicedrift.chatlogs.columns import Columns
from voicedrift.chatlogs.decoding import open_text
from voicedrift.chatlogs.json_document import read_json_document
from voicedrift.chatlogs.json_lines import read_json_lines
from voicedrift.chatlogs.parquet import read_parquet
from voicedrift.chatlogs.reading import Reading
from voicedrift.chatlogs.records import Records
from voicedrift.chatlogs.sources import Source
from voicedrift.errors import InvalidInput

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "text")

_PREAMBLE = re.compile(r"(?:\s++|(?://|```).*+)*+")
_JSON_START = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[{\]]|"(?:[^"\\\n]|\\.)*+"\s*[,\]])""")
_JSON_LINE = re.compile(r'\{\s*".*\}|\[\s*\{.*\]')
_MARKUP = re.compile(r"\s*(<(!doctype|html|\?xml)|\{\\rtf)", re.IGNORECASE)


def read_records(
    source: Source, format: str | None, encoding: str | None, reading: Reading, stack: ExitStack
) -> tuple[str, Records]:
    """The container's name in words, and its records."""
    if format == "parquet" or (not format and source.head.startswith(b"PAR1")):
        return "Parquet", read_parquet(source, stack)
    text, head = open_text(source, encoding)
    if not format and _MARKUP.match(head):
        raise InvalidInput(f"{source.name} is HTML, XML or RTF; export the log as JSON or CSV.")
    found = format or _detect(head, source.suffix, reading.columns)
    if found == "jsonl":
        return "JSON Lines", read_json_lines(text)
    if found == "json":
        return "JSON", read_json_document(text)
    if found in ("csv", "tsv"):
        separators = "\t" if found == "tsv" else tables.SEPARATORS
        header = tables.find_header(head, reading.columns, separators)
        name = "TSV" if header.separator == "\t" and header.width > 1 else found.upper()
        return name, tables.read_table(text, header, reading.skipped)
    if not format and (speakers := plain_text.transcript_speakers(head)):
        return "plain text transcript", plain_text.read_transcript(text, speakers)
    return "plain text", plain_text.read_plain_text(text)


def _detect(head: str, suffix: str, columns: Columns) -> str:
    preamble = _PREAMBLE.match(head)
    body = head[preamble.end() if preamble else 0 :]
    rows = [row.rstrip() for row in body.split("\n", 50)[:50] if not _PREAMBLE.fullmatch(row)]
    whole = [bool(_JSON_LINE.fullmatch(row)) for row in rows]
    opens_document = bool(rows) and not whole[0] and re.fullmatch(r"\[.*|\{|\{.*[\[{]", rows[0])
    if len(rows) > 1 and 2 * sum(whole) >= len(rows) and not opens_document:
        return "jsonl"
    if suffix in (".jsonl", ".ndjson"):
        alone = len(rows) == 1 and body.startswith("[")
        return "json" if alone or (opens_document and not any(whole[1:3])) else "jsonl"
    if suffix == ".json" or _JSON_START.match(body):
        return "json"
    if suffix in (".csv", ".tsv") or tables.find_header(head, columns).convincing:
        return "csv"
    return "text"
