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

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\b\.?)?"
_CLOCK += r"(?:Z| ?UTC| ?GMT| ?[+-]\d\d:?\d\d)?"
_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DAY += rf"(?:\d{{1,4}}[./-]\d\d?[./-]\d{{1,4}}|(?:\d\d? {_MONTH}|{_MONTH} \d\d?),? \d{{4}})"
_DAY = rf"(?:{_DAY}|\d{{4}}年\d\d?月\d\d?日)"
_TIME = rf"{_DAY}(?:(?:T|,? (?:at )?){_CLOCK})?|(?:\w+day at |{_MONTH} +\d\d?,? )?{_CLOCK}"
_TIME_FIRST = re.compile(
    rf"(?:(?!\S+ -->)[\[(]?({_TIME}|1\d{{9,12}}(?:\.\d+)?)[\])]?"
    r"|\[[^]]{0,40}\d:\d\d[^]]{0,20}\]|\( ?(?:\d+[hms] ?)+\))"
    r"(?:[\s|:,–—-]++|$)(?:\[?INFO\]?[\s|:-]++)?"
)
# \w leaves out the combining marks that many scripts spell with.
_LETTER = r"[\w.'’@#\u0300-\u036f\u0590-\u065f\u0900-\u0eff-]"
_WORD = rf"\w{_LETTER}{{0,30}}+"
# Past three words, only a capital or a digit tells a name from the start of a sentence.
_NAME = rf"(?P<name>\+?{_WORD}(?:(?: {_WORD}){{0,2}}?|(?: {_WORD}){{2,3}}? (?=[A-Z\d]){_WORD}))"
_NAME += r"(?: said)?"
_ASIDE = rf"(?:[\s,–—-]*+(?:[\[(](?P<aside>[^\n\])]{{1,50}})[\])]|(?P<time>{_TIME})))?"
_ICON = r"(?:[^\x00-\x7f\w«»“”„‘’—–¿¡「]{1,5} ?)?"
_COLON = r" ?(?:：|:(?!//|\d\d))[*_]{0,2}\s*"
_MARKED = rf"[*_]{{0,3}}{_ICON}{_NAME}[*_]{{0,3}}{_ASIDE}[*_]{{0,3}}"
_NUMBERED = r"(?:(?:Turn |Message )?\d{1,4}(?:[.):]| [–—-]) )?"
# The ways to name a speaker. A transcript keeps to one, so the others are part of what is said.
_STYLES = {
    style: re.compile(pattern)
    for style, pattern in {
        "heading": rf"#{{1,6}} {_NUMBERED}{_MARKED}:?[*_]{{0,2}}\s*$",
        "log": rf"(?=[^:]*[\d\]-])[^:]{{1,80}}[\s\]](?P<name>\w++){_ASIDE}\]?:\s+",
        "logging": rf"[A-Z]{{4,7}}:[\w.]++:{_NAME}{_ASIDE}:\s+",
        "colon": rf"{_MARKED}{_COLON}",
        "list": rf"(?:>{{1,3}} ?|[-*] |\d{{1,4}}[.)] ){_MARKED}{_COLON}",
        "rule": rf"[=~-]{{2,}}+ ?{_MARKED} ?[=~-]{{2,}}+\s*$",
        "brackets": rf"{_ICON}[\[<【]{_NAME}[\]>】]{_ASIDE}:?\s*",
        "bold": rf"(?=_?\*\*){_MARKED}\s*$",
        "line": rf"{_ICON}{_NAME}{_ASIDE}\s*$",
        "dash": rf"{_NAME}{_ASIDE}(?:\t| [–—|-] | ?>{{1,3}} )\s*",
        "parentheses": r"\((?P<name>[A-Z]\w{0,30})\)(?P<aside>)(?P<time>):? ",
        "sign": r"(?P<name>[QA](?=[.)])|[^\w\s*#\"'(\[:]{1,4}+)(?P<aside>)(?P<time>)[.):]? ",
    }.items()
}
# Prose takes these forms too, so they need a role's name, a time, or two names that take turns.
_WEAK_STYLES = ("line", "dash", "log", "parentheses", "sign")
_SIDES = dict.fromkeys(normalize_all("q question prompt input frage pregunta"), "user")
_SIDES |= dict.fromkeys(
    normalize_all("a answer response reply output antwort respuesta réponse"), "assistant"
)
_NOT_NAMES = re.compile(
    r"(note|tip|hint|step|warning|example|option|summary|important|remember|pros|cons|ps|nb|edit"
    r"|updated?|sources?|title|date|time|subject|topic|tags|link|url|created|exported|tldr)\d*|\d{1,6}"
)
_MARKED_SIDE = re.compile(
    r"(?:^|[^\w\s,.] ?|<v )"
    r"(?:(?P<user>user|human|customer|(?<!/)inst)|(?P<bot>assistant|bot|ai|inst))"
    r"(?:[^\w\s]|$| \w+=)",
    re.IGNORECASE,
)
# An export's title says "Model: gpt-4o", although "Model" is also a role.
_MODEL_USED = re.compile(
    r"\W*model[*_]*:[*_ ]*(?=.*[\d-])(?:[\w./:()`\"-]++\s*+){1,4}(?<!\.)", re.I
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,30}m")  # As in a chat saved from a terminal.
_MARKED_ERROR = ("(This is an error message)", "(This is an error message)*")  # By LibreChat.
# What stands between turns: a rule, the next chat's title, or LibreChat's remark on a reply.
_BETWEEN = re.compile(
    r"[=*_-]{3,}|\W{0,9}(conversation|session|chat|dialog(ue)?)( ?id)?[\s:#*]+[a-f-]*\d[\w-]*\W*"
    r"|\*?\(This is an unfinished message\)\*?|",
    re.IGNORECASE,
)
# The line under a speaker's name, and the calls that LangChain prints after a message.
_TRIMMINGS = re.compile(r"\A[=-]{3,}\n|^Tool Calls:\n.*\n Call ID: (?s:.*)", re.MULTILINE)


class Label(NamedTuple):
    """The start of a line that may name a speaker."""

    style: str
    name: str
    #: Empty if the line has a time in a spelling that is not known.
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
        said = [line for line in _COLOUR.sub("", head).split("\n")[:2_000] if line.strip()]
        #: The names that start a turn even in a weak style.
        self._regulars = _taking_turns([_label(line, None) for line in said])
        found = [_label(line, self._regulars) for line in said]
        labels = [label for label in found if label]
        pair = {_SIDES.get(normalize(label.name)) for label in labels}
        #: Whether the sides have names such as Q and A, which are roles only as a pair.
        self._paired = (
            pair >= {"user", "assistant"}
            and any(label and normalize(label.name) in _SIDES for label in found[:10])
            and not any(role_of(label.name) == USER for label in labels)
        )
        sides = [label for label in labels if self._role(label.name) in (ASSISTANT, USER)]
        self.style = self._style(sides, found)
        turns = [(line, x) for line, x in zip(said, found, strict=True) if x and self._role(x.name)]
        #: If every turn has a time: how those that come first are written.
        self._stamps: set[str] = set()
        if all(label.time is not None for _, label in turns if label.style == self.style):
            self._stamps = {_stamp_layout(line) for line, x in turns if x.style == self.style}
        own = [
            (label.name, self._role(label.name)) for label in labels if label.style == self.style
        ]
        roles = {role for _, role in own}
        #: The characters or users who go by their own names, with what to call each.
        self._names: dict[str, str] = {}
        #: If users go by their own names, any name may be one, except these.
        self._prose: set[str] | None = None
        times = Counter(name for name, role in own if not role and _is_name(name))
        answering = {b for (_, a), (b, role) in pairwise(own) if a == USER and not role}
        if ASSISTANT not in roles:  # A character answers the user, or speaks about as often.
            often = max(2, sum(role == USER for _, role in own) / 2)
            regular = {name for name in times if times[name] >= often and self.style == "colon"}
            self._names = {name: name for name in answering | regular}
            self.style = self.style if answering else None
        elif USER in roles:  # A person may take over from the assistant.
            self._names = {name: name for name in answering if times[name] > 1}
        else:  # A user is whoever the assistant answers.
            asking = {a for (a, _), (_, b) in pairwise(own) if b == ASSISTANT and times[a]}
            self._names = dict.fromkeys(asking, "user")
            self._prose = {x for x in times if asking and (times[x] < 2 or self.style != "colon")}
        if not self.style:
            _refuse_two_sides(file, said, found)

    def _style(self, sides: list[Label], found: list[Label | None]) -> str | None:
        asking = [label for label in sides if self._role(label.name) == USER]
        for style, count in Counter(label.style for label in asking or sides).most_common(1):
            opens = found[0] and found[0].style == style and (style == "colon" or count > 1)
            # One line in many that starts with "Model:" is a reply like the others.
            if asking or opens or self._columns.assistants or count > 1 + len(found) / 100:
                return style
        return None

    def read(self, text: TextIO) -> Records:
        start, turn, said, size = 1, {"speaker": "system"}, [""], 0  # First comes a title.
        for number, line in enumerate(lines(text), 1):
            if line is None:
                yield Broken(f"line {number}", TOO_LONG)
            elif label := self._turn_start(line := _COLOUR.sub("", line)):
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
        if role_of(unnumbered := name.rstrip("0123456789#_ ")) == USER:  # As in "Visitor 12".
            return unnumbered
        return _SIDES.get(normalize(name), name) if self._paired else name

    def _role(self, name: str) -> str | None:
        return ASSISTANT if self._columns.is_assistant(name) else role_of(self._speaker(name))

    def _turn_start(self, line: str) -> Label | None:
        label = _label(line, self._regulars)
        stamp = _stamp_layout(line) if self._stamps else None
        if not label or label.style != self.style:
            is_event = stamp and stamp in self._stamps  # Such as "Pat has left".
            return Label("", "system", None, 0) if is_event else None
        if label.time is not None and stamp in self._stamps:
            return label
        role = self._role(label.name)
        # A reply may have a section called "Reasoning" or "Error".
        is_role = role not in (None, FAILED, "reasoning") and (
            role in (ASSISTANT, USER)
            or label.style == "colon"
            or normalize(label.name).startswith(("system", "tool"))
        )
        is_user = self._prose is not None and label.name not in self._prose and _is_name(label.name)
        return label if is_role or is_user or label.name in self._names else None


def _label(line: str, regulars: set[str] | None) -> Label | None:
    """With no `regulars`, any name will do in a weak style."""
    start = line[:200].replace("\xa0", " ").lstrip("\ufeff\u200e \t")
    if _MODEL_USED.fullmatch(start.rstrip()):
        return None
    stamp = _TIME_FIRST.match(start)
    for style, pattern in _STYLES.items():
        if found := pattern.match(start, stamp.end() if stamp else 0):
            aside = found["aside"] if re.fullmatch(_TIME, found["aside"] or "") else None
            time = stamp[1] if stamp else found["time"] or aside
            is_timed = (stamp or time) and style not in ("log", "sign")
            is_regular = style != "log" and (regulars is None or found["name"] in regulars)
            if is_timed or is_regular or style not in _WEAK_STYLES or role_of(found["name"]):
                end = found.end() + len(line[:200]) - len(start)
                return Label(style, found["name"], time or ("" if stamp else None), end)
    return None


def _taking_turns(found: list[Label | None]) -> set[str]:
    """The two names that alternate from the top of a text, in a weak style."""
    for style in {label.style for label in found[:10] if label and label.style in _WEAK_STYLES}:
        names = [label.name for label in found if label and label.style == style]
        pair = {name for name, times in Counter(names).most_common(2) if times > 1}
        turns = [name for name in names if name in pair]
        # A name on a line of its own needs words below it.
        most = len(found) / 2 if style == "line" else len(found)
        if _alternate(turns) and len(found) / 20 < len(turns) <= most:
            return pair
    return set()


def _stamp_layout(line: str) -> str:
    """The punctuation of the time that starts a line, which tells it from a time in a reply."""
    stamp = _TIME_FIRST.match(line[:200])
    return re.sub(r"[\w\s]", "", stamp[0]) if stamp else ""


def _is_name(name: str) -> bool:
    return not _NOT_NAMES.fullmatch(normalize(name))


def _refuse_two_sides(file: str, said: list[str], found: list[Label | None]) -> None:
    otherwise = "or --format text for one reply a line"
    if names := _unknown_speakers(said, found):
        raise InvalidInput(
            f"{file} is a transcript of {listed(names)}, and does not say which is the "
            f"assistant; pass --assistant NAME ({otherwise})."
        )
    marks = Counter(mark.lastgroup for line in said for mark in _MARKED_SIDE.finditer(line[:80]))
    asking = sum(role_of(label.name) == USER for label in found if label)
    asking += sum(line.startswith(">>> ") for line in said)  # A terminal's prompt, as in Ollama.
    if 20 * max(asking, marks.total() * (len(marks) == 2)) > len(said) or _has_sides(said):
        raise InvalidInput(
            f"{file} holds both sides of a chat in a layout that is not known; start each turn "
            f"with 'User:' or 'Assistant:', or give a table a header ({otherwise})."
        )


def _has_sides(said: list[str]) -> bool:
    """Whether the lines are a table with no header, in which a column's two names alternate."""
    rows = [re.split(r"[,;|\t]", line[:200]) for line in said]
    columns = ([row[index] for row in rows if len(row) > 2] for index in range(3))
    return len(set(said)) > 3 and any(
        len(set(cells)) == 2 and len(cells) == len(said) and _alternate(cells) for cells in columns
    )


def _alternate(names: list[str]) -> bool:
    return _changes(names) > max(2, 0.7 * len(names))


def _changes(names: list[str]) -> int:
    return sum(one != other for one, other in pairwise(names))


def _unknown_speakers(said: list[str], found: list[Label | None]) -> list[str]:
    """The names in a text whose lines look like the turns of two or more speakers."""
    for style in _STYLES:
        labels = [
            label for label in found if label and label.style == style and _is_name(label.name)
        ]
        times = Counter(label.name for label in labels)
        main = [name for name, _ in times.most_common(2)]
        turns = [label.name for label in labels if label.name in main]
        changes = _changes(turns)
        # Replies may open with stage directions, such as "[laughs]".
        if not changes or (style == "brackets" and main[0].islower() and not labels[0].time):
            continue
        opens = style == "heading" or (labels[0] in found[:2] and (changes > 1 or style == "colon"))
        is_near_top = any(label and label.name in main for label in found[:10])
        top = found.index(labels[0])  # Below a title, it takes a question to open an exchange.
        asks = any(line.rstrip().endswith(("?", "？")) for line in said[top : top + 2])
        starts = not top or (top < 10 and asks)
        if (
            len(labels) == len(found)
            or (starts and labels[1] in found[top : top + 3])
            or (opens and 5 * len(turns) > len(found))
            or (is_near_top and changes > max(1, 0.6 * len(turns)))
            or changes > 2 + len(turns) / 2
            or all(label.time for label in labels)
        ):
            return [name for name, _ in times.most_common(8)]
    return []


def _turn(start: int, turn: dict[str, str], said: list[str]) -> Record | Broken:
    while said and _BETWEEN.fullmatch(said[-1].strip()[:200]):
        said.pop()
    text = _TRIMMINGS.sub("", "".join(said).strip()).removesuffix(f"</{turn['speaker']}>").strip()
    if UNDECODED in text:
        return Broken(f"line {start}", NOT_DECODED)
    if not text and "Call ID: " in "".join(said):
        turn = turn | {"speaker": "tool_call"}
    if text.endswith(_MARKED_ERROR):
        turn = turn | {"status": "error"}
    return Record(f"line {start}", {**turn, "text": text})
