"""One persona's replies out of a log: for `--examples`, `--contrast` and `calibrate`."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from voicedrift import limits
from voicedrift.chatlogs import Broken, Card, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.schemas import Sources, parse


@dataclass
class Reservoir:
    """At most `size` of the replies added, each as likely as any other, in bounded memory."""

    size: int
    seen: int = 0
    replies: list[LoggedReply] = field(default_factory=list)
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, reply: LoggedReply) -> None:
        self.seen += 1
        if len(self.replies) < self.size:
            self.replies.append(reply)
        elif (place := self._random.randrange(self.seen)) < self.size:
            self.replies[place] = reply


def group_of(reply: LoggedReply) -> str | None:
    return reply.conversation_id or (reply.prompt or "")[:500] or None


def sources_of(
    prompt: str | None,
    card: Card | None,
    replies: Sequence[LoggedReply],
    contrast: Sequence[str] = (),
    sample_prompts: Sequence[str] | None = None,
) -> Sources:
    """What a build takes of them. A reply that is labelled off voice serves as contrast."""
    examples: list[object] = [{"text": line} for line in card.speech] if card else []
    examples += [{"text": r.text, "group": group_of(r)} for r in replies if r.label is not False]
    others = [*(reply.text for reply in replies if reply.label is False), *contrast]
    sources = {
        "prompt": card.prompt if card else prompt,
        "examples": examples[-limits.EXAMPLES :] or None,
        "contrast": others[-limits.EXAMPLES :] or None,
        "sample_prompts": sample_prompts and sample_prompts[: limits.EXAMPLES],
    }
    return parse(Sources, sources)


def sample(
    name: str, records: Iterable[LoggedReply | Broken], size: int, speaker: str | None
) -> Reservoir:
    """The speaker's replies, or with no speaker everyone's. A broken record is an error here."""
    own, everyone, speakers = Reservoir(size), Reservoir(size), Counter[str]()
    for record in records:
        if isinstance(record, Broken):
            raise InvalidInput(f"{name}, {record.position}: {record.problem.rstrip('.')}.")
        everyone.add(record)
        if record.persona and len(speakers) < 100:
            speakers[record.persona] += 1
        if speaker and (record.persona or speaker).casefold() == speaker.casefold():
            own.add(record)
    if not everyone.seen:
        raise InvalidInput(f"{name} holds no assistant reply.")
    if speaker and not own.seen and len(speakers) > 1:
        found = ", ".join(repr(name) for name, _ in speakers.most_common(8))
        raise InvalidInput(f"{name} has several speakers ({found}); choose one with --speaker.")
    return own if own.seen else everyone
