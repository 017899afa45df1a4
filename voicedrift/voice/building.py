"""From a persona's replies to its voice model and health."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voicedrift.errors import InvalidInput
from voicedrift.voice.background import background
from voicedrift.voice.catchphrase import thin_catchphrase
from voicedrift.voice.features import extract
from voicedrift.voice.health import Health, assess
from voicedrift.voice.model import Model
from voicedrift.voice.prose import voice_text
from voicedrift.voice.terms import Floats
from voicedrift.voice.training import train
from voicedrift.voice.traits import describe
from voicedrift.voice.typography import tidy

MINIMUM_REPLIES = 20


class Voice(NamedTuple):
    model: Model
    health: Health
    #: The held-out deviation of each reply, then each contrast reply; NaN if it has no words.
    held_out: Floats


def wording(text: str) -> str:
    """What two voice texts share if they are copies; empty for one without words."""
    return " ".join(tidy(text).casefold().split()) if any(map(str.isalpha, text)) else ""


def build_voice(
    replies: Sequence[str], contrast: Sequence[str], groups: Sequence[str | None] | None
) -> Voice:
    texts = [tidy(voice_text(text)) for text in (*replies, *contrast)]
    keys = [wording(text) for text in texts]
    # Only the first copy is learnt from, and a reply on both sides counts as in voice.
    firsts: dict[str, int] = {}
    for row, key in enumerate(keys):
        if key:
            firsts.setdefault(key, row)
    own = [row for row in firsts.values() if row < len(replies)]
    if len(own) < MINIMUM_REPLIES:
        raise InvalidInput(
            f"A fingerprint needs at least {MINIMUM_REPLIES} different replies with words in "
            f"them, but got {len(own)} among {len(replies)}; add more replies."
        )

    spoken = [texts[row] for row in own]
    others = [texts[row] for row in firsts.values() if row >= len(replies)]
    features = extract(thin_catchphrase(spoken, others) + others)
    names = [row if groups is None or groups[row] is None else groups[row] for row in own]
    trained = train(features, names, background())
    own_features = extract(spoken)
    traits = describe(trained.model, spoken, own_features.habits)
    health = assess(trained, [replies[row] for row in own], own_features, traits, background())
    held_out = dict(zip(firsts, trained.held_out, strict=True))
    return Voice(trained.model, health, np.array([held_out.get(key, np.nan) for key in keys]))
