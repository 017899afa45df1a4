"""Plain text: one reply a line, or a transcript whose turns start with "User:" and the like."""

import re
from typing import TextIO

from voicedrift import limits
from voicedrift.chatlogs.files import NOT_DECODED, TOO_LONG, UNDECODED, lines
from voicedrift.chatlogs.messages import ASSISTANT, USER, role_of
from voicedrift.chatlogs.records import Broken, Record, Records

_SPEAKER = re.compile(r"\**(\w[\w .-]{0,30})\**:\**(?:\s+|$)")


def read_plain_text(text: TextIO) -> Records:
    for number, line in enumerate(lines(text), 1):
        if line is None or UNDECODED in line:
            yield Broken(f"line {number}", NOT_DECODED if line else TOO_LONG)
        elif reply := line.lstrip("\ufeff").strip():
            yield Record(f"line {number}", reply)


def transcript_speakers(head: str) -> set[str]:
    """Who speaks in a transcript; nobody if the text is not one."""
    starts = [found[1] for line in head.split("\n") if (found := _SPEAKER.match(line))]
    roles = [role_of(name) for name in starts]
    known = {name for name, role in zip(starts, roles, strict=True) if role}
    if USER not in roles:
        return set()
    if ASSISTANT in roles:
        return known
    # A character goes by its own name, and is whoever answers the user.
    answering = {name for role, name in zip(roles, starts[1:], strict=False) if role == USER}
    return known | answering if answering - known else set()


def read_transcript(text: TextIO, speakers: set[str]) -> Records:
    start, speaker, said, size = 1, "system", [""], 0  # What precedes the first turn is a title.
    for number, line in enumerate(lines(text), 1):
        if line is None:
            yield Broken(f"line {number}", TOO_LONG)
        elif (found := _SPEAKER.match(line)) and (found[1] in speakers or role_of(found[1])):
            if size:
                yield _turn(start, speaker, said)
            start, speaker, said, size = number, found[1], [line[found.end() :]], len(line)
        elif size <= 2 * limits.REPLY_CHARS:  # Enough to refuse it as too long.
            said.append(line)
            size += len(line)
    if size:
        yield _turn(start, speaker, said)


def _turn(start: int, speaker: str, said: list[str]) -> Record | Broken:
    text = "".join(said).strip()
    if UNDECODED in text:
        return Broken(f"line {start}", NOT_DECODED)
    return Record(f"line {start}", {"speaker": speaker, "text": text})
