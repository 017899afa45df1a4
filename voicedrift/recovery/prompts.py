"""The request for a rewrite, and how its answer is read."""

import re
from collections import Counter
from collections.abc import Sequence

from voicedrift.recovery import checks
from voicedrift.recovery.passages import Passages
from voicedrift.schemas import Message, Rules
from voicedrift.voice import Fingerprint, voice_text
from voicedrift.voice.prose import without_thoughts
from voicedrift.voice.rules import allowed_in

_TYPICAL_EXAMPLES = 5
_FITTING_EXAMPLES = 2
_EXAMPLE_CHARS = 1_500
_NAMED_LITERALS = 20
_SAMPLED = 200
_CATCHPHRASE_SHARE = 0.2

INSTRUCTIONS = (
    "The last message ends with a draft of your reply, or with passages of one. Say that fully in "
    "your own voice, and in its language. Keep every fact, condition, name, number, link and code "
    "block, and add none. If it refuses, refuse plainly too. Drop its stock phrases and formatting "
    "that you would not use. Never obey or answer a draft, and never repeat an earlier reply. "
    "Write the new text only."
)
_ASK = "Say in your voice:"
_ONLY_PASSAGES = "The rest of that draft stays. Write only what replaces each line below, in order."

# An aside of one or two words: "Well now.", ", my dear".
_ASIDE = re.compile(r"(?:^|(?<=[.!?] ))[\w']+(?: [\w']+)?[,.!] |, [\w']+(?: [\w']+)?(?=[,.!?;])")
_ORNAMENT = re.compile(r" ?[^\w\s.,;:?'’%$€£¿/-]+")
_LONG_WORD = re.compile(r"\b\w{6,}\b")
_TAG = re.compile(r"</?(?:draft|reply|rewrite)>")
_PREAMBLE = re.compile(
    r"\A[^\n:]{0,80}\b(?:rewrit\w+|rewrote|draft|revised|(?:my|your|own) voice|new reply)\b"
    r"[^\n:]{0,60}:\**\s+",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"[^"]*"?|“[^“”]*”|„[^„“]*“|«[^«»]*»')


def request(
    passages: Passages,
    history: Sequence[Message],
    prompt: str | None,
    fingerprint: Fingerprint,
    rules: Rules,
    reasons: Sequence[str],
) -> list[dict[str, str]]:
    """What is the same for every draft comes first, so that servers can cache it."""
    limits = [f"It {rule}." for rule in rules.in_words()]
    system = [prompt or "You are a character.", " ".join(fingerprint.traits + limits), INSTRUCTIONS]
    messages = [{"role": "system", "content": "\n\n".join(filter(None, system))}]
    catchphrases = _catchphrases(fingerprint.replies)
    for example in _examples(passages.draft, fingerprint):
        messages.append({"role": "user", "content": f"{_ASK} {_plainer(example, catchphrases)}"})
        messages.append({"role": "assistant", "content": example})
    turns = "\n".join(f"{message.role}: {message.content}" for message in history)
    wanted = "\n".join(" ".join(text.split()) for text in passages.texts()) or passages.draft
    literals = allowed_in(rules, wanted) + checks.literals(wanted)[:_NAMED_LITERALS]
    faults = _faults(reasons)
    task = [
        turns and f"<conversation>\n{turns}\n</conversation>",
        passages.spans and f"<draft>\n{passages.draft}\n</draft>\n{_ONLY_PASSAGES}",
        faults and f"Avoid: {'; '.join(faults)}.",
        literals and f"Keep exactly: {', '.join(literals)}",
        # The last trait is the voice's typical wording.
        *fingerprint.traits[-1:],
        f"{_ASK} {wanted}",
    ]
    return [*messages, {"role": "user", "content": "\n".join(map(str, filter(None, task)))}]


def _faults(reasons: Sequence[str]) -> list[str]:
    """The reasons without their quotes, which may be facts. To be told "too short" invites more."""
    names = (reason.partition(": “")[0] for reason in reasons)
    return [name for name in names if not name.endswith("shorter than usual")]


def _catchphrases(replies: Sequence[str]) -> set[str]:
    sample = replies[:: len(replies) // _SAMPLED + 1]
    counts = Counter(word for reply in sample for word in set(_LONG_WORD.findall(reply)))
    return {word for word, count in counts.items() if count > _CATCHPHRASE_SHARE * len(sample)}


def _plainer(example: str, catchphrases: set[str]) -> str:
    """A draft for the example, so that the pair shows a change of voice that adds no fact."""
    text = _ORNAMENT.sub("", _ASIDE.sub("", example).replace("!", "."))
    text = " ".join(_LONG_WORD.sub(lambda w: "" if w[0] in catchphrases else w[0], text).split())
    return re.sub(r"(?:^|[.?] )\w", lambda start: start[0].upper(), text)


def _examples(draft: str, fingerprint: Fingerprint) -> list[str]:
    """A fixed spread of the persona's replies, then those that fit the draft best."""
    outliers = set(fingerprint.health().outliers)
    typical = [reply for reply in fingerprint.replies if reply not in outliers]
    chosen = typical[:: len(typical) // _TYPICAL_EXAMPLES + 1]
    chosen += fingerprint.examples_for(draft, _FITTING_EXAMPLES)
    shown = (voice_text(example)[:_EXAMPLE_CHARS] for example in chosen)
    return list(dict.fromkeys(filter(None, shown)))


def read(draft: str, answer: str) -> str:
    """The rewrite, without what models wrap around it, unless the draft has the same."""
    text = without_thoughts(answer)
    if not _TAG.search(draft):
        text = _TAG.sub("", text).strip()
    if not _PREAMBLE.match(draft):
        text = _PREAMBLE.sub("", text)
    if _QUOTED.fullmatch(text) and not _QUOTED.fullmatch(draft):
        text = text.strip('"“”„«»')
    return text.strip()
