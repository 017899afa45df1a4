"""The passages of a draft that drifted, and the reply with only those replaced."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voicedrift.recovery.words import habits
from voicedrift.schemas import Rules
from voicedrift.voice import Fingerprint, voice_text
from voicedrift.voice.prose import blocks
from voicedrift.voice.rules import broken_rules, without_allowed
from voicedrift.voice.sentences import split_sentences
from voicedrift.voice.units import split

Span = tuple[int, int]

#: A sentence alone scores higher than in its reply, so the plainly drifted ones are tried first.
_PLAINLY_DRIFTED = (0.6, 0.45)
_STEM = re.compile(r"\d+|\b[^\W\d]{4}")
#: An answer with this share of the kept sentences' words, or their numbers, says them again.
_RESTATED = 0.15


@dataclass(frozen=True)
class Passages:
    draft: str
    #: Where each starts and ends. Empty if the whole draft is to be rewritten.
    spans: Sequence[Span] = ()

    def texts(self) -> list[str]:
        return [self.draft[start:end] for start, end in self.spans]

    def replaced_by(self, answer: str, examples: Sequence[str]) -> str:
        """The new reply. An answer that says the whole draft again stands alone."""
        if not self.spans or self._restates(answer, examples):
            return answer
        lines = [line.strip() for line in answer.splitlines() if line.strip()]
        if len(lines) != len(self.spans):
            # They were said as one, which takes the place of the longest.
            longest = max(self.spans, key=lambda span: span[1] - span[0])
            lines = [answer if span == longest else "" for span in self.spans]
        return self.spliced(lines)

    def spliced(self, replacements: Sequence[str]) -> str:
        parts, done = [], 0
        for (start, end), replacement in zip(self.spans, replacements, strict=True):
            before = self.draft[done:start]
            parts += [before, replacement] if replacement else [before.rstrip(" ")]
            done = end
        return "".join([*parts, self.draft[done:]]).strip()

    def kept(self) -> str:
        return self.spliced([""] * len(self.spans))

    def _restates(self, answer: str, examples: Sequence[str]) -> bool:
        own = _stems(voice_text(self.kept())) - _stems(" ".join(self.texts()))
        own -= habits(map(_stems, examples))
        new = _stems(answer) - _stems(" ".join(self.texts()))
        numbered = any(map(str.isdigit, own)) and any(map(str.isdigit, new))
        return numbered or len(own & new) > _RESTATED * len(own)


def drifted(draft: str, fingerprint: Fingerprint, rules: Rules, threshold: float) -> Passages:
    """The fewest passages without which the draft is in voice, if taking some out is enough."""
    if broken_rules(Rules(max_words=rules.max_words, allow=rules.allow), draft):
        return Passages(draft)
    sentences = _sentences(draft)
    scores = _scores([draft[start:end] for start, end in sentences], fingerprint, rules)
    for bar in (*(bar for bar in _PLAINLY_DRIFTED if bar > threshold), threshold):
        over = [span for span, score in zip(sentences, scores, strict=True) if score > bar]
        passages = Passages(draft, _joined(draft, over))
        kept = passages.kept()
        [score] = fingerprint.voice_scores([without_allowed(rules, kept)])
        if score <= threshold and not broken_rules(rules, kept):
            return passages
    return Passages(draft)


def _sentences(draft: str) -> list[Span]:
    """Those outside code, without the space around them."""
    parts, done = [], 0
    for block in blocks(draft):
        if (start := draft.find(block, done)) >= 0:
            parts += [draft[done:start], "\n" * len(block)]
            done = start + len(block)
    prose = "".join([*parts, draft[done:]])
    # The units' text has one character before the draft's first.
    starts = np.maximum(split_sentences(split([prose])).characters.astype(int) - 1, 0).tolist()
    cut = ((start, prose[start:end]) for start, end in pairwise([*starts, len(prose)]))
    return [
        (start + len(text) - len(text.lstrip()), start + len(text.rstrip()))
        for start, text in cut
        if text.strip()
    ]


def _scores(sentences: list[str], fingerprint: Fingerprint, rules: Rules) -> list[float]:
    """One too short to judge, such as "Certainly!", drifts if the persona never uses its words."""
    scored = [without_allowed(rules, sentence) for sentence in sentences]
    known = _stems(" ".join(fingerprint.replies))
    scores = []
    for sentence, text, score in zip(
        sentences, scored, fingerprint.voice_scores(scored), strict=True
    ):
        if broken_rules(rules, sentence):
            score = 1.0
        elif np.isnan(score):
            score = bool(_stems(voice_text(text)) - known)
        scores.append(float(score))
    return scores


def _joined(draft: str, sentences: list[Span]) -> list[Span]:
    """Neighbours make one passage."""
    spans: list[Span] = []
    for start, end in sentences:
        if spans and not draft[spans[-1][1] : start].strip():
            start = spans.pop()[0]
        spans.append((start, end))
    return spans


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.casefold()))
