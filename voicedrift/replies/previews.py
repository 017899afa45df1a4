"""The start of a reply that is still streaming, judged against its persona. Nothing is stored."""

import re
from collections.abc import Sequence
from typing import Literal

from voicedrift.errors import VoicedriftError
from voicedrift.models.database import database
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot, snapshots_of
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
    return [_preview(reply.text, snapshots[reply.persona]) for reply in replies]


def _preview(text: str, snapshot: Snapshot | VoicedriftError) -> Preview | VoicedriftError:
    if isinstance(snapshot, VoicedriftError):
        return snapshot
    try:
        voice = _voice(text, snapshot)
    except VoicedriftError as error:
        return error
    return Preview(action=snapshot.action, release=snapshot.release, voice=voice)


def _voice(text: str, snapshot: Snapshot) -> Literal["clear", "unsure", "drifted"]:
    # A rewrite could not carry on from the middle of code or of a JSON document.
    if not text or _JSON.match(text) or text.count("```") % 2:
        return "unsure"
    # Only the cosine needs the embedder, which may be paid for.
    distances = [0.0] if snapshot.scoring == "voice" else None
    [result] = measurement.measure([text], [snapshot], distances)
    if isinstance(result, VoicedriftError):
        raise result
    if not result.alert:
        return "clear" if result.judged else "unsure"
    return "drifted" if result.score >= min(snapshot.threshold + _MARGIN, 1) else "unsure"


def judged_part(reply: Submission, rules: Rules) -> str:
    """Up to where its stream was stopped, so that good sentences after that excuse nothing.

    What stopped it may turn out to be reasoning, or half of a required notice. Then it is all.
    """
    if reply.drifted_at is None:
        return reply.text
    start = reply.text[: reply.drifted_at]
    part, whole = (tidy(voice_text(without_allowed(rules, one))) for one in (start, reply.text))
    return start if whole.strip().startswith(part.strip()) else reply.text
