"""From samples of a voice, and of what it is not, to its scorer and health."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from voicedrift.errors import InvalidInput
from voicedrift.voice.background import background, bank
from voicedrift.voice.features import extract
from voicedrift.voice.habits import word_counts
from voicedrift.voice.health import Health, assess
from voicedrift.voice.language import language_of
from voicedrift.voice.prose import voice_text
from voicedrift.voice.registers.markers import unused_markers
from voicedrift.voice.registers.profile import Profile
from voicedrift.voice.scorer import Readings, Scorer, brevity
from voicedrift.voice.terms import Floats
from voicedrift.voice.training import train
from voicedrift.voice.typography import tidy

MINIMUM_REPLIES = 20
_WORD = re.compile(r"\b[^\W\d_]{3,}\b")
#: A catchphrase is in over this share of a voice's replies, and under this share of the others.
_OWN_SHARE, _OTHER_SHARE = 2 / 3, 0.01


class Sample(NamedTuple):
    text: str
    #: True is in voice and False is off voice. None is traffic that nobody has approved: it may
    #: teach the voice's subjects, but never its registers, and is never shown as an example.
    label: bool | None
    #: Its conversation or prompt. None stands alone.
    group: str | None = None
    #: For one learnt from traffic: its id, or else its log's name.
    origin: str | None = None


class Voice(NamedTuple):
    scorer: Scorer
    health: Health
    #: A row of `Readings` for each sample, as if it had been held out; NaN if it has no words.
    held_out: Floats

    def held_out_z_scores(self) -> Floats:
        return self.scorer.z_scores(self.scorer.evidence(Readings.from_rows(self.held_out)))


def wording(text: str) -> str:
    """What two replies share if they are copies; empty for one without words."""
    text = tidy(voice_text(text))
    return " ".join(text.casefold().split()) if any(map(str.isalpha, text)) else ""


def build_voice(samples: Sequence[Sample]) -> Voice:
    """Of copies, only the first is learnt from."""
    keys = [wording(sample.text) for sample in samples]
    firsts = {key: row for row, key in reversed(list(enumerate(keys))) if key}
    approved, unlabelled, contrast = (
        sorted(row for row in firsts.values() if samples[row].label is label)
        for label in (True, None, False)
    )
    if len(approved) < MINIMUM_REPLIES:
        raise InvalidInput(
            f"A fingerprint needs at least {MINIMUM_REPLIES} different replies with words in "
            f"them, but got {len(approved)} among {sum(one.label is True for one in samples)}; "
            "add more replies."
        )

    own, rows = approved + unlabelled, approved + unlabelled + contrast
    texts = [tidy(voice_text(samples[row].text)) for row in rows]
    spoken, others = texts[: len(approved)], texts[len(own) :]
    groups = [row if samples[row].group is None else samples[row].group for row in own]
    thinned = thin_catchphrase(texts[: len(own)], others)
    trained = train(extract(thinned + others), groups, background())

    features = extract(texts)
    profile, strengths = Profile.of(spoken, trained.groups[: len(spoken)])
    language = language_of(" ".join(text[:100] for text in spoken[:50]))
    scorer = Scorer(
        trained.identity,
        profile,
        tuple(unused_markers(spoken, language)),
        brevity(word_counts(features.habits[: len(own)]), len(contrast)),
    )
    strengths = np.concatenate((strengths, profile.of_texts(texts[len(spoken) :])))
    readings = scorer.read(texts, features, strengths)._replace(identity=trained.held_out)
    z_scores = scorer.z_scores(scorer.evidence(readings))
    health = assess(
        scorer,
        trained,
        dict(zip((samples[row].text for row in approved), z_scores, strict=False)),
        z_scores[len(own) :],
        language,
    )
    held_out = np.full((len(samples), readings.to_rows().shape[1]), np.nan)
    held_out[rows] = readings.to_rows()
    return Voice(scorer, health, held_out[[firsts.get(key, row) for row, key in enumerate(keys)]])


def thin_catchphrase(own: Sequence[str], contrast: Sequence[str]) -> list[str]:
    """The voice's texts, half of them without its catchphrase, which would be the whole voice."""
    in_bank, in_contrast = _bank_counts(), _counts(contrast)
    rare = _OTHER_SHARE * (len(bank()) + len(contrast))
    for word, count in _counts(own).most_common():
        if count > _OWN_SHARE * len(own) and in_bank[word] + in_contrast[word] < rare:
            spoken = re.compile(rf", {word}\b|\b{word}\b[,.!]? ?", re.IGNORECASE)
            return [spoken.sub("", text) if row % 2 else text for row, text in enumerate(own)]
    return list(own)


def _counts(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts have each word."""
    return Counter(word for text in texts for word in dict.fromkeys(_WORD.findall(text.lower())))


@cache
def _bank_counts() -> Counter[str]:
    return _counts(reply.text for reply in bank())
