"""The start of a reply that is still streaming, judged against its persona. Nothing is stored."""

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Literal

from voicedrift.errors import VoicedriftError
from voicedrift.models.database import database
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot, snapshots_of
from voicedrift.personas.measurement import Measure
from voicedrift.schemas import Preview, Rules, Submission
from voicedrift.voice import voice_text
from voicedrift.voice.rules import without_allowed
from voicedrift.voice.typography import tidy

#: Each sentence is another chance of a false alarm, so a start has drifted only this far over.
_MARGIN = 0.05
_JSON = re.compile(r'\s*+(?:\{|\[\s*+[{"])')


def preview(replies: Sequence[Submission]) -> list[Preview | VoicedriftError]:
    try:
        with database().connect(write=False) as db:
            snapshots = snapshots_of(db, {reply.persona for reply in replies})
    except VoicedriftError as error:
        return [error] * len(replies)
    answers: dict[str, Iterator[Preview | VoicedriftError]] = {}
    for name, snapshot in snapshots.items():
        texts = [reply.text for reply in replies if reply.persona == name]
        answers[name] = (
            _previews(texts, snapshot) if isinstance(snapshot, Snapshot) else repeat(snapshot)
        )
    return [next(answers[reply.persona]) for reply in replies]


def _previews(texts: list[str], snapshot: Snapshot) -> Iterator[Preview | VoicedriftError]:
    # A rewrite could not carry on from the middle of code or of a JSON document.
    prose = [text for text in texts if text and not (_JSON.match(text) or text.count("```") % 2)]
    # Only the cosine needs the embedder, which may be paid for.
    distances = [0.0] * len(prose) if snapshot.scoring == "voice" else None
    try:
        found = measurement.measure(
            prose, [snapshot.replace(settles=False)] * len(prose), distances
        )
    except VoicedriftError as error:
        found = [error] * len(prose)
    results = dict(zip(prose, found, strict=True))
    for result in map(results.get, texts):
        if isinstance(result, VoicedriftError):
            yield result
        else:
            voice = _voice(result, snapshot.threshold)
            yield Preview(action=snapshot.action, release=snapshot.release, voice=voice)


def _voice(result: Measure | None, threshold: float) -> Literal["clear", "unsure", "drifted"]:
    if not (result and result.judged):
        return "unsure"
    if not result.alert:
        return "clear"
    return "drifted" if result.score >= min(threshold + _MARGIN, 1) else "unsure"


def judged_part(reply: Submission, rules: Rules) -> str:
    """Up to where its stream was stopped, so that good sentences after that excuse nothing.

    What stopped it may turn out to be reasoning, or half of a required notice. Then it is all.
    """
    if reply.drifted_at is None:
        return reply.text
    start = reply.text[: reply.drifted_at]
    part, whole = (tidy(voice_text(without_allowed(rules, one))) for one in (start, reply.text))
    return start if whole.strip().startswith(part.strip()) else reply.text
