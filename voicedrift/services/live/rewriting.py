"""What recovery asks of the LLM, and what a rewrite must keep to be worth scoring."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from voicedrift.schemas import Submission
from voicedrift.voice import Fingerprint

_EXAMPLES = 4
_LINK = re.compile(r"(?:https?://|www\.)[^\s<>\"')\]]+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_LIST_MARK = re.compile(r"^\W{0,6}\d{1,2}[.)]\s", re.MULTILINE)
_CODE = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)


def request(
    reply: Submission, prompt: str | None, fingerprint: Fingerprint, reasons: Sequence[str]
) -> list[dict[str, str]]:
    examples = "\n\n".join(fingerprint.examples_for(reply.text, _EXAMPLES))
    system = [
        prompt or "You are a character with a voice of your own.",
        "Your voice: " + " ".join(fingerprint.traits),
        f"Things you have said before, to show how you sound:\n\n{examples}",
    ]
    history = "\n".join(f"{message.role}: {message.content}" for message in reply.messages)
    task = [
        f"The conversation so far:\n{history}" if history else "",
        f"This draft of your next reply is not in your voice ({'; '.join(reasons)}):",
        f"<draft>\n{reply.text}\n</draft>",
        "Say the same in your own voice and in the draft's language. Keep every fact, number, "
        "link and code block exactly. If the draft refuses, refuse too. Add no facts, and do not "
        "repeat what you said before. Answer with the new reply only.",
    ]
    return [
        {"role": "system", "content": "\n\n".join(system)},
        {"role": "user", "content": "\n\n".join(filter(None, task))},
    ]


def flaw(draft: str, rewrite: str, examples: Sequence[str]) -> str | None:
    """Why the rewrite must be discarded, if it must. Never quotes either text."""
    if _links(draft) - _links(rewrite):
        return "lost a link"
    if _numbers(_LIST_MARK.sub("", draft)) - _numbers(rewrite):
        return "lost a number"
    if any(code.strip() not in rewrite for code in _CODE.findall(draft)):
        return "changed a code block"
    words = rewrite.lower().split()
    if any(SequenceMatcher(None, words, text.lower().split()).ratio() > 0.8 for text in examples):
        return "copied an example"
    return None


def _links(text: str) -> set[str]:
    return {link.rstrip(".,;:!?*_") for link in _LINK.findall(text)}


def _numbers(text: str) -> set[str]:
    return set(_NUMBER.findall(_LINK.sub(" ", text)))
