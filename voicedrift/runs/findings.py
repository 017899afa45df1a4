"""What a finished run shows, gathered in constant memory."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, compress, islice
from typing import Any

from pydantic import BaseModel, Field

from voicedrift.errors import UnknownPersona
from voicedrift.personas import fingerprints
from voicedrift.personas.contracts import Snapshot
from voicedrift.personas.samples import Reservoir
from voicedrift.runs import queries
from voicedrift.runs.queries import Rescored, in_batches
from voicedrift.runs.slow_drift import alerts_by_turn
from voicedrift.text import quoted_phrases
from voicedrift.voice.calibration import bin_scores
from voicedrift.voice.rules import without_allowed
from voicedrift.voice.settling import is_on_new_subjects

_KEYS = 2000
_TURN_BARS = 30
_TIME_BARS = 100
#: Each period's name and shortest length, by how much of an ISO timestamp names it.
_PERIODS = {
    16: ("minute", timedelta(minutes=1)),
    15: ("ten minutes", timedelta(minutes=10)),
    13: ("hour", timedelta(hours=1)),
    10: ("day", timedelta(days=1)),
    7: ("month", timedelta(days=28)),
    4: ("year", timedelta(days=365)),
}

_BINS = 20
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


class Share(BaseModel):
    label: str
    judged: int
    alerts: int

    @property
    def rate(self) -> float | None:
        return self.alerts / self.judged if self.judged else None


class Breakdown:
    """Alert rates by any key, in constant memory."""

    def __init__(self) -> None:
        self.judged: Counter[Any] = Counter()
        self.alerts: Counter[Any] = Counter()

    def add(self, keys: Sequence[Any], alerts: Sequence[bool]) -> None:
        """Count judged replies, one entry each. A key of None is left out."""
        self.judged.update(keys)
        self.alerts.update(compress(keys, alerts))
        del self.judged[None], self.alerts[None]
        if len(self.judged) > _KEYS:
            self._shrink()

    def shares(self) -> list[Share]:
        """The groups, largest first."""
        return [self._share(key, key) for key, _ in self.judged.most_common()]

    def _shrink(self) -> None:
        kept = dict(self.judged.most_common(_KEYS // 2))
        self._merge(lambda key: key if key in kept else "(others)")

    def _merge(self, group_of: Callable[[Any], Any]) -> None:
        for counts in (self.judged, self.alerts):
            before = dict(counts)
            counts.clear()
            for key, count in before.items():
                counts[group_of(key)] += count

    def _share(self, key: Any, label: str) -> Share:
        return Share(label=label, judged=self.judged[key], alerts=self.alerts[key])


class ByTurn(Breakdown):
    def _shrink(self) -> None:
        self._merge(lambda turn: min(max(turn, 0), _KEYS // 2))

    def shares(self) -> list[Share]:
        """The turns in order. The thin tail is one bar, since its rates are noise."""
        turns, most = sorted(self.judged), 0.98 * self.judged.total()
        if len(turns) < 2:
            return []
        counted = accumulate(self.judged[turn] for turn in turns)
        usual = next(turn for turn, count in zip(turns, counted, strict=True) if count >= most)
        first, last = turns[0], min(max(usual, turns[1]), turns[0] + _KEYS // 2 - 1)
        width = (last - first) // _TURN_BARS + 1
        self._merge(lambda turn: first + (min(turn, last) - first) // width * width)
        *starts, tail = range(first, last + 1, width)
        return [
            *(self._share(at, f"{at}–{at + width - 1}" if width > 1 else str(at)) for at in starts),
            self._share(tail, f"{tail}+" if turns[-1] > tail else str(tail)),
        ]


class ByTime(Breakdown):
    """Alert rates by period. Keys are ISO timestamps in UTC."""

    _digits = max(_PERIODS)

    @property
    def period(self) -> str:
        return _PERIODS[self._digits][0]

    def add(self, keys: Sequence[Any], alerts: Sequence[bool]) -> None:
        super().add([key and key[: self._digits] for key in keys], alerts)

    def _shrink(self) -> None:
        self._digits = max((each for each in _PERIODS if each < self._digits), default=4)
        self._merge(lambda key: key[: self._digits])

    def shares(self) -> list[Share]:
        """The periods in order, with the empty ones. A label is the period's start."""
        if not self.judged:
            return []
        while self._steps() > _TIME_BARS and self.period != "year":
            self._shrink()
        first, step = _start(min(self.judged)), _PERIODS[self._digits][1]
        moments = (first + step * count for count in range(self._steps() + 1))
        keys = {moment.isoformat()[: self._digits] for moment in moments} | set(self.judged)
        shares = [self._share(key, _start(key).isoformat()) for key in sorted(keys)]
        return shares if len(shares) > 1 else []

    def _steps(self) -> int:
        return (_start(max(self.judged)) - _start(min(self.judged))) // _PERIODS[self._digits][1]


def _start(period: str) -> datetime:
    return datetime.fromisoformat(period + "0000-01-01T00:00"[len(period) :])


class PersonaShare(Share):
    fingerprint_version: int
    threshold: float
    scoring: str
    new_subjects: bool = Field(description="Whether most of its alerts are owed to new subjects.")


class Findings(queries.RunStatus):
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
    return Gatherer().findings(run_id)


class Gatherer:
    """Reads one run's results. It may begin while the workers still score its later chunks."""

    def __init__(self) -> None:
        self._gathered = _Gathered()
        self._read: list[tuple[str, str]] = []

    def read_on(self, run_id: str, most_chunks: int | None = None) -> None:
        scored = queries.scored_chunks(run_id)
        if scored[: len(self._read)] != self._read:  # A purge has changed them.
            self._gathered, self._read = _Gathered(), []
        for key, digest in scored[len(self._read) :][:most_chunks]:
            for batch in in_batches(iter(queries.of_chunk(key))):
                self._gathered.add(batch)
            self._read.append((key, digest))

    def findings(self, run_id: str) -> Findings:
        run = queries.finished(run_id)
        self.read_on(run_id)
        gathered = self._gathered
        if gathered.is_out_of_order:
            gathered.turns, in_order = ByTurn(), alerts_by_turn(run_id)
            while pairs := list(islice(in_order, _KEYS)):
                gathered.turns.add(*zip(*pairs, strict=True))
        return gathered.result(run)


class _Gathered:
    def __init__(self) -> None:
        self.snapshots: set[Snapshot] = set()
        self.personas, self.models = Breakdown(), Breakdown()
        self.turns, self.times = ByTurn(), ByTime()
        #: Whether some turns are known only from the replies' times.
        self.is_out_of_order = False
        self.scores = [0] * _BINS
        self.reasons: Counter[str] = Counter()
        self.phrases: Counter[str] = Counter()
        self.worst: list[Rescored] = []
        self.samples: defaultdict[str, Reservoir] = defaultdict(lambda: Reservoir(_SAMPLED))

    def add(self, batch: list[Rescored]) -> None:
        # A batch is of one chunk, which has one snapshot for each persona. Hashing one is slow.
        self.snapshots.update({row.reply.persona: row.snapshot for row in batch}.values())
        self.is_out_of_order |= any(
            row.reply.turn is None and row.reply.conversation_id and row.reply.timestamp
            for row in batch
        )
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
        binned = bin_scores((measure.score for measure in measures), _BINS)
        self.scores = [sum(pair) for pair in zip(self.scores, binned, strict=True)]
        given = [reason for measure in measures for reason in measure.reasons]
        self.reasons = _count(self.reasons, Counter(_PARTICULARS.sub("", each) for each in given))
        quoted = (dict.fromkeys(quoted_phrases(each.reasons)) for each in measures if each.reasons)
        self.phrases = _count(self.phrases, Counter(phrase for own in quoted for phrase in own))
        self._keep_worst([row for row in batch if row.alert])

    def _keep_worst(self, alerts: list[Rescored]) -> None:
        distinct: dict[str, Rescored] = {}
        for row in self.worst + alerts:
            distinct.setdefault(row.reply.text or row.reply.position, row)
        self.worst = heapq.nlargest(_WORST, distinct.values(), key=lambda row: row.score)

    def _on_new_subjects(self, snapshot: Snapshot) -> bool:
        name = snapshot.persona
        if (
            snapshot.scoring != "voice"
            or self.personas.alerts[name] < self.personas.judged[name] / 10
        ):
            return False
        texts = {
            without_allowed(snapshot.rules, reply.text) for reply in self.samples[name].replies
        }
        try:
            return is_on_new_subjects(fingerprints.load(snapshot.fingerprint_id), sorted(texts))
        except UnknownPersona:
            return False  # Removed since the run.

    def result(self, run: queries.RunStatus) -> Findings:
        personas = [
            PersonaShare(
                label=snapshot.persona,
                judged=self.personas.judged[snapshot.persona],
                alerts=self.personas.alerts[snapshot.persona],
                fingerprint_version=snapshot.version,
                threshold=snapshot.threshold,
                scoring=snapshot.scoring,
                new_subjects=self._on_new_subjects(snapshot),
            )
            for snapshot in sorted(self.snapshots, key=lambda snapshot: snapshot.persona)
        ]
        notes = [_NEW_SUBJECTS.format(each.label) for each in personas if each.new_subjects]
        return Findings(
            **dict(run) | {"notes": run.notes + notes},
            personas=sorted(personas, key=lambda share: -share.judged),
            scores=self.scores,
            turns=self.turns.shares(),
            times=self.times.shares(),
            period=self.times.period,
            models=self.models.shares(),
            reasons=dict(self.reasons.most_common(_REASONS)),
            phrases=dict(self.phrases.most_common(_PHRASES)),
            worst=[row.as_verdict() | {"prompt": row.reply.prompt} for row in self.worst],
        )


def _count(counts: Counter[str], more: Counter[str]) -> Counter[str]:
    """The sum of the two, without the rarest when there are very many."""
    counts.update(more)
    return Counter(dict(counts.most_common(_COUNTED // 2))) if len(counts) > _COUNTED else counts
