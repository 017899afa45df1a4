"""JSON Lines: one record a line."""

from typing import TextIO

from voicedrift.chatlogs.decoding import TOO_LONG, lines
from voicedrift.chatlogs.json_values import parse
from voicedrift.chatlogs.records import Broken, Record, Records


def read_json_lines(text: TextIO) -> Records:
    for number, line in enumerate(lines(text), 1):
        if line is None:
            yield Broken(f"line {number}", TOO_LONG)
        elif not line.isspace():
            try:
                yield Record(f"line {number}", parse(line))
            except ValueError as error:
                yield Broken(f"line {number}", str(error))
