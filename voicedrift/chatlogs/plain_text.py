"""Plain text: one reply a line, or a transcript whose turns start with their speaker."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple, TextIO

from voicedrift import limits
from voicedrift.chatlogs.fields import Columns, listed, normalize, normalize_all
from voicedrift.chatlogs.files import NOT_DECODED, TOO_LONG, UNDECODED, lines
from voicedrift.chatlogs.messages import ASSISTANT, FAILED, USER, role_of
from voicedrift.chatlogs.records import Broken, Record, Records
from voicedrift.errors import InvalidInput

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\b\.?)?(?:Z| ?UTC| ?[+-]\d\d:?\d\d)?"
_DAY = r"(?:\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:\d\d? )?[A-Z][a-z]{2,8},? (?:\d\d?,? )?\d{4})"
_TIME = rf"{_DAY}(?:(?:T|,? (?:at )?){_CLOCK})?|(?:Today at |Yesterday at )?{_CLOCK}"
_TIME_FIRST = re.compile(rf"[\[(]?({_TIME})[\])]?(?:[\s|:,–—-]++|$)(?:\[?INFO\]?[\s|:-]++)?")
_NAME = r"(?P<name>\w[\w.'’@#-]{0,30}+(?: \w[\w.'’-]{0,20}+){0,2}?)(?: said)?"
_ASIDE = rf"(?:[\s,–—-]*+(?:[\[(](?P<aside>[^\n\])]{{1,50}})[\])]|(?P<time>{_TIME})))?"
_ICON = r"(?:[^\x00-\x7f\w«»“”„‘’—–¿¡「]{1,5} ?)?"
_BULLET = r"(?:>{1,3} ?|[-*] |\d{1,4}[.)] )?"
_MARKED = rf"[*_]{{0,2}}{_ICON}{_NAME}[*_]{{0,2}}{_ASIDE}[*_]{{0,2}}"
# The ways to name a speaker. A transcript keeps to one, so the others are part of what is said.
_STYLES = {
    style: re.compile(pattern)
    for style, pattern in {
        "heading": rf"#{{1,6}} {_MARKED}:?[*_]{{0,2}}\s*$",
        "colon": rf"{_BULLET}{_MARKED} ?(?:：|:(?!//|\d\d))[*_]{{0,2}}\s*",
        "brackets": rf"{_ICON}[\[<【]{_NAME}[\]>】]{_ASIDE}:?\s*",
        "bold": rf"(?=\*\*){_MARKED}\s*$",
        "line": rf"{_ICON}{_NAME}{_ASIDE}\s*$",
        "dash": rf"{_NAME}{_ASIDE}(?:\t| [–—|-] | ?> )\s*",
    }.items()
}
# Prose takes these forms too, so they need a role's name or a time.
_WEAK_STYLES = ("line", "dash")
_SIDES = dict.fromkeys(normalize_all("q question prompt input frage pregunta"), "user")
_SIDES |= dict.fromkeys(
    normalize_all("a answer response reply output antwort respuesta réponse"), "assistant"
)
_NOT_NAMES = re.compile(
    r"(note|tip|hint|step|warning|example|option|summary|important|remember|pros|cons|ps|nb|edit"
    r"|update|sources?|title|date|subject|tldr|)\d*"
)
_RULE = re.compile(r"-{3,}|={3,}|\*{3,}|_{3,}|")


class Label(NamedTuple):
    """The start of a line that may name a speaker."""

    style: str
    name: str
    time: str | None
    end: int


def read_plain_text(text: TextIO) -> Records:
    for number, line in enumerate(lines(text), 1):
        if line is None or UNDECODED in line:
            yield Broken(f"line {number}", NOT_DECODED if line else TOO_LONG)
        elif reply := line.lstrip("\ufeff").strip():
            yield Record(f"line {number}", reply)


class Transcript:
    """How a text names its speakers, judged from its head. `style` is None if it names none."""

    def __init__(self, file: str, head: str, columns: Columns) -> None:
        self._columns = columns
        found = [_label(line) for line in head.split("\n")[:2_000] if line.strip()]
        labels = [label for label in found if label]
        opening = {_SIDES.get(normalize(label.name)) for label in labels[:4]}
        #: Whether the sides have names such as Q and A, which are roles only as a pair.
        self._paired = opening >= {"user", "assistant"} and not any(
            role_of(label.name) == USER for label in labels
        )
        sides = [label for label in labels if self._role(label.name) in (ASSISTANT, USER)]
        self.style = self._style(sides, found)
        self._timed = all(label.time for label in sides if label.style == self.style)
        own = [
            (label.name, self._role(label.name)) for label in labels if label.style == self.style
        ]
        roles = {role for _, role in own}
        #: The characters or users who go by their own names, with what to call each.
        self._names: dict[str, str] = {}
        #: If users go by their own names, any name may be one, except these.
        self._prose: set[str] | None = None
        if ASSISTANT not in roles:  # A character is whoever answers the user.
            self._names = {b: b for (_, a), (b, role) in pairwise(own) if a == USER and not role}
            self.style = self.style if self._names else None
        elif USER not in roles:  # A user is whoever the assistant answers.
            asking = {a for (a, role), (_, b) in pairwise(own) if b == ASSISTANT and not role}
            self._names = dict.fromkeys(filter(_is_name, asking), "user")
            times = Counter(name for name, _ in own if self.style == "colon")
            self._prose = {name for name, _ in own if self._names and times[name] < 2}
        if not self.style and (names := _unknown_speakers(found)):
            raise InvalidInput(
                f"{file} is a transcript of {listed(names)}, and does not say which is the "
                "assistant; pass --assistant NAME (or --format text for one reply a line)."
            )

    def _style(self, sides: list[Label], found: list[Label | None]) -> str | None:
        for style, count in Counter(label.style for label in sides).most_common(1):
            asks = any(self._role(label.name) == USER for label in sides)
            opens = found[0] and found[0].style == style and (style == "colon" or count > 1)
            # One line in many that starts with "Model:" is a reply like the others.
            if asks or opens or self._columns.assistants or count > 1 + len(found) / 100:
                return style
        return None

    def read(self, text: TextIO) -> Records:
        start, turn, said, size = 1, {"speaker": "system"}, [""], 0  # First comes a title.
        for number, line in enumerate(lines(text), 1):
            if line is None:
                yield Broken(f"line {number}", TOO_LONG)
            elif label := self._turn_start(line):
                if size:
                    yield _turn(start, turn, said)
                start, said, size = number, [line[label.end :]], len(line)
                turn = {"speaker": self._names.get(label.name) or self._speaker(label.name)}
                if label.time and re.match(_DAY, label.time):
                    turn["timestamp"] = label.time
            elif size <= 2 * limits.REPLY_CHARS:  # Enough to refuse it as too long.
                said.append(line)
                size += len(line)
        if size:
            yield _turn(start, turn, said)

    def _speaker(self, name: str) -> str:
        return _SIDES.get(normalize(name), name) if self._paired else name

    def _role(self, name: str) -> str | None:
        return ASSISTANT if self._columns.is_assistant(name) else role_of(self._speaker(name))

    def _turn_start(self, line: str) -> Label | None:
        label = _label(line)
        if not label or label.style != self.style:
            event = self._timed and _TIME_FIRST.match(line[:200])  # Such as "Pat has left".
            return Label("", "system", None, 0) if event else None
        if self._timed and label.time:
            return label
        role = self._role(label.name)
        # A reply may have a section called "Reasoning" or "Error".
        is_role = role not in (None, FAILED, "reasoning") and (
            role in (ASSISTANT, USER) or label.style == "colon" or normalize(label.name) == "system"
        )
        is_user = self._prose is not None and label.name not in self._prose and _is_name(label.name)
        return label if is_role or is_user or label.name in self._names else None


def _label(line: str) -> Label | None:
    start = line[:200].lstrip("\ufeff \t")
    stamp = _TIME_FIRST.match(start)
    for style, pattern in _STYLES.items():
        if found := pattern.match(start, stamp.end() if stamp else 0):
            aside = found["aside"] if re.fullmatch(_TIME, found["aside"] or "") else None
            time = stamp[1] if stamp else found["time"] or aside
            if time or style not in _WEAK_STYLES or role_of(found["name"]):
                end = found.end() + len(line[:200]) - len(start)
                return Label(style, found["name"], time, end)
    return None


def _is_name(name: str) -> bool:
    return not _NOT_NAMES.fullmatch(normalize(name))


def _unknown_speakers(found: list[Label | None]) -> list[str]:
    """The names in a text whose lines look like the turns of two or more speakers."""
    for style in _STYLES:
        labels = [
            label for label in found if label and label.style == style and _is_name(label.name)
        ]
        times = Counter(label.name for label in labels)
        main = [name for name, _ in times.most_common(2)]
        turns = [label.name for label in labels if label.name in main]
        changes = sum(one != other for one, other in pairwise(turns))
        # Replies may open with stage directions, such as "[laughs]".
        if not changes or (style == "brackets" and main[0].islower() and not labels[0].time):
            continue
        opens = labels[0] in found[:2] and (changes > 1 or style == "colon")
        every_line = len(labels) == len(found)
        if every_line or (opens and 5 * len(turns) > len(found)) or changes > 2 + len(turns) / 2:
            return [name for name, _ in times.most_common(8)]
    return []


def _turn(start: int, turn: dict[str, str], said: list[str]) -> Record | Broken:
    while said and _RULE.fullmatch(said[-1].strip()):
        said.pop()
    text = "".join(said).strip()
    if UNDECODED in text:
        return Broken(f"line {start}", NOT_DECODED)
    return Record(f"line {start}", {**turn, "text": text})
