"""What a build asks the LLM."""

import random
import re
from importlib.resources import files

Messages = list[dict[str, str]]

_IN_CHARACTER = (
    "Answer the next message as this character, with the reply only. Write in the language that "
    "this character speaks, even if the message is in another."
)
_INVENT = """\
Here is a chatbot's system prompt:

<prompt>
{prompt}
</prompt>

Invent one concrete moment that this chatbot really meets in its work, in the language of its users.
The kind of moment: {kind}

Write one to four short lines, and nothing else. Start each with USER:, BOT: or TOOL: (what a tool \
returned). Stop just before the bot's next reply, so that the last line is USER: or TOOL:."""
_TURN = re.compile(r"^[\W\d]*(USER|BOT|TOOL)\**\s*[:：]\**[ \t]*(.+)", re.MULTILINE | re.I)
_TURNS = 6

_RESTATE = (
    "Say the message below again in its own language, with the same content, but in none of its "
    "own style: {style}. Write the new message only.\n\n{reply}"
)
_STYLES = {
    "assistant": "write as a generic, eager AI assistant does",
    "formal": "write stiff corporate boilerplate",
    "slang": "write chat slang",
    "gushing": "gush with enthusiasm and flattery",
    "rude": "be impatient and sarcastic",
    "therapy": "write in therapy-speak",
    "salesy": "write pushy sales talk",
}
#: Sliding back to the plain assistant is the commonest drift, so it takes every other turn.
RESTATED_AS = [register for other in [*_STYLES][1:] for register in ("assistant", other)]


def _lines(name: str) -> list[str]:
    return files("voicedrift").joinpath("data", name).read_text("utf-8").splitlines()


def choose(sample_prompts: list[str]) -> list[str]:
    """The fifty scenarios, up to half of them replaced by the user's real prompts."""
    ours = _lines("scenarios.txt")
    theirs = list(dict.fromkeys(filter(None, map(str.strip, sample_prompts))))
    # Seeded, so that a rebuild asks the same and finds the plain answers cached.
    pick = random.Random(0).sample
    theirs = pick(theirs, min(len(theirs), len(ours) // 2))
    return pick(ours, len(ours) - len(theirs)) + theirs


def in_persona(prompt: str, turns: Messages) -> Messages:
    return [{"role": "system", "content": f"{prompt}\n\n{_IN_CHARACTER}"}, *turns]


def user_says(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def invent_moments(prompt: str) -> list[Messages]:
    """A request for each kind of moment, since small models cannot keep a long list in shape."""
    return [user_says(_INVENT.format(prompt=prompt, kind=kind)) for kind in _lines("moments.txt")]


def read_moment(answer: str) -> Messages:
    """The invented turns, alternating from the user's to the user's. Empty if there are none."""
    turns: Messages = []
    for speaker, said in _TURN.findall(answer)[:_TURNS]:
        role = "assistant" if speaker.upper() == "BOT" else "user"
        # Servers want a real call before a message of the role `tool`.
        text = (
            f"[Your tool returned: {said.strip()}]" if speaker.upper() == "TOOL" else said.strip()
        )
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n{text}"
        elif turns or role == "user":
            turns.append({"role": role, "content": text})
    return turns if len(turns) % 2 else turns[:-1]


def restate(reply: str, register: str) -> Messages:
    return user_says(_RESTATE.format(style=_STYLES[register], reply=reply))


def without_persona(language: str, scenario: str) -> Messages:
    """In the persona's language, or the contrast would teach language rather than voice."""
    system = {"role": "system", "content": f"Reply in this language (ISO 639): {language}"}
    return user_says(scenario) if language == "en" else [system, *user_says(scenario)]
