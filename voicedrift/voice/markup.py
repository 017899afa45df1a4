"""Where a reply holds reasoning, tool payloads and code. No failed search is made twice."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["prose", "thought", "payload", "code", "token"]


class Part(NamedTuple):
    kind: Kind
    text: str


class _Form(NamedTuple):
    kind: Kind
    opener: str
    closer: str


THOUGHT = (
    r"(?:(?:ant)?think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratch_?pad"
    r"|(?:inner|internal)_(?:monologue|thoughts?)|thought_process|chain_of_thought)"
)
PAYLOAD = r"(?:tool_(?:calls?|use|result|response)|function_(?:calls?|results?))"
_NAMESPACE, _ATTRIBUTES = r"(?:\w{1,12}:)?", r"(?:\s[^<>]{0,200}+)?"
_THOUGHT_END = (
    rf"</{_NAMESPACE}{THOUGHT}>|\[/{THOUGHT}\]|◁/think▷|<\|(?:end_(?:of_)?|/){THOUGHT}\|>"
    r"|<channel\|>|<\|inner_suffix\|>|\[BEGIN FINAL RESPONSE\]"
    r"|<\|channel\|>final<\|message\|>"
)
_FORMS = {
    "thought": _Form(
        "thought",
        rf"<{_NAMESPACE}{THOUGHT}{_ATTRIBUTES}>|(?-i:\[THINK\])|◁think▷|<\|channel>thought"
        rf"|<\|(?:begin_of_|start_)?{THOUGHT}\|>|<\|inner_prefix\|>|<\|channel\|>analysis",
        _THOUGHT_END,
    ),
    # Without its closer, this one is a stage direction.
    "aside": _Form("thought", rf"\[{THOUGHT}\]", rf"\[/{THOUGHT}\]"),
    "details": _Form(
        "thought",
        rf"<details\s[^<>]{{0,40}}?type=.reasoning.{_ATTRIBUTES}>"
        rf"|<details{_ATTRIBUTES}>\s{{0,9}}<summary>\W{{0,9}}{THOUGHT}\b",
        "</details>",
    ),
    "directive": _Form("thought", rf":::{THOUGHT}\b", ":::"),
    "tool": _Form(
        "payload", rf"<{_NAMESPACE}{PAYLOAD}{_ATTRIBUTES}>", rf"</{_NAMESPACE}{PAYLOAD}>"
    ),
    "call": _Form(
        "payload",
        r"\[TOOL_CALLS\]|<\|python_tag\|>|<\|channel\|>commentary to=",
        r"<\|(?:call|eom_id)\|>|\Z",
    ),
}
_CLOSERS = {name: re.compile(f"(?<!`)(?:{form.closer})", re.I) for name, form in _FORMS.items()}
_MARK = re.compile(
    r"(?=[<`~\[◁:])(?:"
    + "".join(f"(?P<{name}>{form.opener})|" for name, form in _FORMS.items())
    # Some chat templates open the thought in the prompt, so the reply holds only its end.
    + rf"(?P<end>{_THOUGHT_END})"
    r"|(?P<token><\|start\|>assistant|<\|\w{1,30}\|>|</?answer>|\[END FINAL RESPONSE\])"
    r"|(?P<fence>`{3,}+|~{3,}+))",
    re.IGNORECASE,
)
_BRACKETED = re.compile(rf"\[(?i:/?{THOUGHT}\]|TOOL_CALLS|(?:BEGIN|END) FINAL)")
#: How reasoning opens and ends where a server has dropped the tokens, or a model has none.
_IN_WORDS = {
    "analysis": "assistantfinal",
    "Here is my thought process:": "Here is my response:",
    "Thinking...": "...done thinking.",
}
_OPENINGS = tuple(_IN_WORDS)
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:!?)]|\Z")
_DATA = re.compile(r"\s*+[{\[<]")
_INLINE_CODE = re.compile(r"[^\s`][^`\n]*+```++| [^`\n.!?]*+```++")
_LANGUAGE = re.compile(r"([\w+#.-]*+)[ \t\r]*+(?:\n|\Z)")
_INFO = {"`": re.compile(r"[^`\n]*+(?:\n|\Z)"), "~": re.compile(r"[\w \t\r]*+(?:\n|\Z)")}
_FENCE_END = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)|(?<![`~])(`{3,}+|~{3,}+)[ \t\r]*+$", re.M)
_CODE_SIGN = re.compile(r"^(?:[ \t]{2}|\t|#|//|--|\$ )|[{}=\\]|\w[(\[_]\S|</|;\s*+$")
#: A word, and then what ends a sentence.
SENTENCE_END = re.compile(r"[^\W\d][.!?…]++[\"'”)*]*+(?:\s|$)|[。！？]")


def may_have_markup(text: str) -> bool:
    """Looking for one character is ten times as quick as for three."""
    return (
        "<" in text
        or ("[" in text and _BRACKETED.search(text) is not None)
        or ("`" in text and "```" in text)
        or ("~" in text and "~~~" in text)
        or (":" in text and ":::" in text)
        or "◁" in text
        or text.startswith(_OPENINGS)
    )


def parts(text: str) -> list[Part]:
    """The whole text, in order. What only mentions a tag or a fence is prose."""
    done = at = _end_of_thought_in_words(text)
    found, first = [Part("thought", text[:done])], len(text) - len(text.lstrip())
    unclosed: set[str] = set()
    thoughts = 0  # How many of the first parts turn out to be reasoning.
    # After a fence that is never closed, prose may be code that was cut off.
    stray: tuple[int, bool] | None = None
    while mark := _MARK.search(text, at):
        name, (start, at) = str(mark.lastgroup), mark.span()
        kind: Kind = "token"
        end: int | None = at
        if name == "end":
            if not _is_mentioned(mark):
                found.append(Part("thought", text[done:at]))
                done, stray, thoughts = at, None, len(found)
            continue
        if name == "fence":
            kind, end = "code", None if "fence" in unclosed else _end_of_code(mark)
            if end == -1:
                language = _LANGUAGE.match(text, at)
                stray, end = (len(found) + 2, bool(language and language[1])), at
                unclosed.add("fence")
        elif name != "token":
            kind, end = _FORMS[name].kind, _end_of_block(mark, start == first, unclosed)
        if end:
            found += Part("prose", text[done:start]), Part(kind, text[start:end])
            done = at = end
    found.append(Part("prose", text[done:]))
    if stray:
        found[stray[0] :] = [line for part in found[stray[0] :] for line in lines(part, stray[1])]
    found[:thoughts] = [Part("thought", part.text) for part in found[:thoughts]]
    return [part for part in found if part.text]


def lines(part: Part, likely_code: bool) -> Iterator[Part]:
    """Text that may be code or prose, told apart line by line."""
    if part.kind != "prose":
        yield part
        return
    for line in part.text.splitlines(keepends=True):
        is_code = _CODE_SIGN.search(line) or (likely_code and not SENTENCE_END.search(line))
        yield Part("code" if is_code else "prose", line)


def _end_of_thought_in_words(text: str) -> int:
    for opening, ending in _IN_WORDS.items():
        if text.startswith(opening) and ending in text:
            return text.index(ending) + len(ending)
    return 0


def _is_mentioned(mark: re.Match[str]) -> bool:
    """In quotes, or as a word of a sentence."""
    text, (start, end) = mark.string, mark.span()
    before = text[start - 1] if start else " "
    if before in "`\"'“‘(" and text[end : end + 1] in tuple("`\"'”’)"):
        return True
    return before == " " and _SENTENCE_GOES_ON.match(text, end) is not None


def _end_of_block(mark: re.Match[str], is_first: bool, unclosed: set[str]) -> int | None:
    text, name, is_mentioned = mark.string, str(mark.lastgroup), _is_mentioned(mark)
    if is_mentioned and (not is_first or name == "call"):
        return None
    if name not in unclosed and (closer := _CLOSERS[name].search(text, mark.end())):
        return closer.end()
    unclosed.add(name)
    if _FORMS[name].kind == "payload":
        was_cut_off = _DATA.match(text, mark.end()) is not None
    else:
        was_cut_off = is_first and not is_mentioned and name != "aside"
    return len(text) if was_cut_off else None


def _end_of_code(mark: re.Match[str]) -> int | None:
    """None if the mark opens no code, and -1 if it is never closed."""
    text, fence, start = mark.string, mark[0], mark.start()
    if fence[0] == "`" and (inline := _INLINE_CODE.match(text, mark.end())):
        return inline.end()
    starts_line = text[max(start - 40, 0) : start].rstrip(" \t")[-1:] in ("", "\n")
    if starts_line:
        opens = _INFO[fence[0]].match(text, mark.end())
    else:
        opens = _LANGUAGE.match(text, mark.end()) if fence[0] == "`" else None
    if not opens:
        return None
    ends = _FENCE_END.finditer(text, opens.end())
    return next((end.end() for end in ends if (end[1] or end[2]).startswith(fence)), -1)
