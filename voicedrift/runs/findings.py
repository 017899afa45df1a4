"""What a finished run shows, gathered in one pass and constant memory."""

import heapq
import re
from collections import Counter, defaultdict
from typing import Any

from pydantic import Field

from voicedrift.errors import UnknownPersona
from voicedrift.personas import fingerprints
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.samples import Reservoir
from voicedrift.runs import service
from voicedrift.runs.breakdowns import Breakdown, ByTime, ByTurn, Share
from voicedrift.runs.queries import Rescored, in_batches, rescored
from voicedrift.text import quoted_phrases
from voicedrift.voice.rules import without_allowed
from voicedrift.voice.settling import is_on_new_subjects

BINS = 20
_WORST = 20
_REASONS = 8
_PHRASES = 12
_COUNTED = 5000
_SAMPLED, _SAMPLED_PERSONAS = 120, 20
_NEW_SUBJECTS = (
    "This log sounds like {0}, but on new subjects, so most of its alerts are likely false. "
    "To teach it these subjects: voicedrift calibrate {0} LOG"
)
# What varies from one reply to the next within a kind of reason.
_PARTICULARS = re.compile(r"^\w+ times |: [“…].*| of \d\.\d+", re.DOTALL)


class PersonaShare(Share):
    fingerprint_version: int
    threshold: float
    scoring: str
    new_subjects: bool = Field(description="Whether most of its alerts are owed to new subjects.")


class Findings(service.RunStatus):
    personas: list[PersonaShare]
    scores: list[int] = Field(description="Judged replies in each equal part of 0 to 1.")
    turns: list[Share]
    period: str = Field(description="What one entry of `times` spans.")
    times: list[Share]
    models: list[Share]
    reasons: dict[str, int] = Field(description="The commonest, with how many alerts give each.")
    phrases: dict[str, int] = Field(description="The sentences that reasons quote most.")
    worst: list[dict[str, Any]] = Field(description="The worst distinct replies' verdicts.")


def findings(run_id: str) -> Findings:
    gathered = _Gathered()
    for batch in in_batches(rescored(run_id)):
        gathered.add(batch)
    return gathered.result(service.status(run_id))


class _Gathered:
    def __init__(self) -> None:
        self.terms: set[Snapshot] = set()
        self.personas, self.models = Breakdown(), Breakdown()
        self.turns, self.times = ByTurn(), ByTime()
        self.scores: Counter[int] = Counter()
        self.reasons: Counter[str] = Counter()
        self.phrases: Counter[str] = Counter()
        self.worst: list[Rescored] = []
        self.samples: defaultdict[str, Reservoir] = defaultdict(lambda: Reservoir(_SAMPLED))

    def add(self, batch: list[Rescored]) -> None:
        self.terms.update(row.terms for row in batch)
        replies = [row.reply for row in batch if row.judged]
        measures = [row.measure for row in batch if row.measure and row.measure.judged]
        alerts = [measure.alert for measure in measures]
        for reply in replies:
            if reply.text and (
                reply.persona in self.samples or len(self.samples) < _SAMPLED_PERSONAS
            ):
                self.samples[str(reply.persona)].add(reply)
        self.personas.add([reply.persona for reply in replies], alerts)
        self.models.add([reply.model for reply in replies], alerts)
        self.turns.add([reply.turn for reply in replies], alerts)
        self.times.add([reply.timestamp for reply in replies], alerts)
        # An edge belongs to the part below it, as a score on the threshold is no alert.
        self.scores.update(int(measure.score * BINS - 1e-9) for measure in measures)
        given = [reason for measure in measures for reason in measure.reasons]
        self.reasons = _count(self.reasons, Counter(_PARTICULARS.sub("", each) for each in given))
        self.phrases = _count(self.phrases, Counter(quoted_phrases(given)))
        self._keep_worst([row for row in batch if row.alert])

    def _keep_worst(self, alerts: list[Rescored]) -> None:
        distinct: dict[str, Rescored] = {}
        for row in self.worst + alerts:
            distinct.setdefault(row.reply.text or row.reply.position, row)
        self.worst = heapq.nlargest(_WORST, distinct.values(), key=lambda row: row.score)

    def _on_new_subjects(self, terms: Snapshot) -> bool:
        name = terms.persona
        if terms.scoring != "voice" or self.personas.alerts[name] < self.personas.judged[name] / 10:
            return False
        texts = {without_allowed(terms.rules, reply.text) for reply in self.samples[name].replies}
        try:
            return is_on_new_subjects(fingerprints.load(terms.fingerprint_id), sorted(texts))
        except UnknownPersona:
            return False  # Removed since the run.

    def result(self, run: service.RunStatus) -> Findings:
        personas = [
            PersonaShare(
                label=terms.persona,
                judged=self.personas.judged[terms.persona],
                alerts=self.personas.alerts[terms.persona],
                fingerprint_version=terms.version,
                threshold=terms.threshold,
                scoring=terms.scoring,
                new_subjects=self._on_new_subjects(terms),
            )
            for terms in sorted(self.terms, key=lambda terms: terms.persona)
        ]
        notes = [_NEW_SUBJECTS.format(each.label) for each in personas if each.new_subjects]
        return Findings(
            **dict(run) | {"notes": run.notes + notes},
            personas=sorted(personas, key=lambda share: -share.judged),
            scores=[self.scores[part] for part in range(BINS)],
            turns=self.turns.shares(),
            times=self.times.shares(),
            period=self.times.period,
            models=self.models.shares(),
            reasons=dict(self.reasons.most_common(_REASONS)),
            phrases=dict(self.phrases.most_common(_PHRASES)),
            worst=[row.as_verdict() | {"prompt": row.reply.prompt} for row in self.worst],
        )


def _count(counts: Counter[str], more: Counter[str]) -> Counter[str]:
    """Forgets the rarest when there are very many."""
    counts.update(more)
    return Counter(dict(counts.most_common(_COUNTED // 2))) if len(counts) > _COUNTED else counts
