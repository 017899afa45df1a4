"""What a trial's scored replies come to: rates, checks, and whether the candidate is worse."""

from collections.abc import Iterable, Mapping
from statistics import NormalDist
from typing import Self

from pydantic import BaseModel, computed_field

from voicedrift.errors import WorkFailed
from voicedrift.models.personas import UNKNOWN_LLM
from voicedrift.trials.plan import Plan
from voicedrift.trials.statistics import excess_p, paired_p
from voicedrift.voice.calibration import DEFAULT_THRESHOLD, to_z_score

#: The chance of failing a candidate that is no worse, and the part of it that the check against the
#: fingerprint gets beside a baseline.
_LEVEL, _FINGERPRINT_LEVEL = 0.05, 0.01
#: For each turn, in finding the one at which the voice gives way.
_TURN_LEVEL = 0.01
#: The fingerprint's own rate is trusted as if it came from at most this many replies, since they
#: answered other messages.
_MOST_OWN = 50
#: New replies alert more than those that the calibration was fitted to, and more again if those
#: were on other subjects. These z-scores make the default threshold's 5% into 10% and 15%.
_MARGIN, _EXAMPLES_MARGIN = 0.36, 0.61
_LEAST_JUDGED = 1 / 3
_WORST = 10


class Turn(BaseModel):
    turn: int
    asked: str
    #: None if the LLM gave nothing usable, which counts as an alert.
    text: str | None
    score: float
    judged: bool
    alert: bool
    reasons: list[str]


#: A scenario's one turn, or a conversation's several.
Transcript = list[Turn]


class Rate(BaseModel):
    replies: int
    judged: int
    alerts: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def alert_rate(self) -> float | None:
        return self.alerts / self.judged if self.judged else None

    @classmethod
    def of(cls, turns: Iterable[Turn]) -> Self:
        turns = list(turns)
        judged, alerts = sum(one.judged for one in turns), sum(one.alert for one in turns)
        return cls(replies=len(turns), judged=judged, alerts=alerts)


class ArmFindings(BaseModel):
    model: str
    scenarios: Rate
    conversations: Rate
    turns: list[Rate]
    #: The first turn with more alerts than the fingerprint's own rate explains.
    gives_way_at: int | None


class Check(BaseModel):
    #: `scenarios` or `conversations`, against the `baseline` or the `fingerprint`.
    of: str
    against: str
    p: float
    level: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> bool:
        return self.p <= self.level


class Findings(BaseModel):
    persona: str
    fingerprint_version: int
    threshold: float
    scoring: str
    worse: bool
    checks: list[Check]
    fingerprint: Rate
    candidate: ArmFindings
    baseline: ArmFindings | None
    notes: list[str]
    #: The candidate's.
    worst: list[Turn]
    conversations: list[Transcript]

    def arms(self) -> dict[str, ArmFindings]:
        return {"candidate": self.candidate} | (
            {"baseline": self.baseline} if self.baseline else {}
        )

    def headline(self) -> str:
        if failed := dict.fromkeys(one.of for one in self.checks if one.failed):
            return f"Failed: the candidate does worse in {' and in '.join(failed)}."
        return "Passed: the candidate is not worse beyond chance."


def conclude(
    plan: Plan, own: Rate, arms: Mapping[str, list[Transcript]], on_new_subjects: bool
) -> Findings:
    """`on_new_subjects`: the candidate's scenarios alert for what they are about, not how."""
    usual = _usual(plan, own)
    found = {name: _arm(name, arm.model, arms[name], usual) for name, arm in plan.arms().items()}
    calm, checks = found["candidate"].scenarios, []
    if excess_p(calm.judged, calm.judged, *usual) > _FINGERPRINT_LEVEL:
        raise WorkFailed(
            f"Under this contract {own.alerts} of the fingerprint's own {own.judged} replies "
            "alert, so no candidate could do worse; loosen its threshold or rules."
        )
    # Examples may be on other subjects than scenarios, and then a baseline is the fairer measure.
    if plan.built_with or not plan.baseline:
        excused = on_new_subjects and not _breaks_rules(arms["candidate"], usual)
        p = 1.0 if excused else excess_p(calm.alerts, calm.judged, *usual)
        level = _FINGERPRINT_LEVEL if plan.baseline else _LEVEL
        checks.append(Check(of="scenarios", against="fingerprint", p=p, level=level))
    if plan.baseline:
        level = round((_LEVEL - sum(one.level for one in checks)) / 2, 3)
        ours, theirs = _parts(arms["candidate"]), _parts(arms["baseline"])
        for part in ours:
            pairs = zip(ours[part], theirs[part], strict=True)
            p = paired_p(_drift(new) - _drift(old) for new, old in pairs)
            checks.append(Check(of=part, against="baseline", p=p, level=level))

    # Each text once, since a model that breaks tends to repeat its line.
    alerts = {turn.text: turn for turns in arms["candidate"] for turn in turns if turn.alert}
    return Findings(
        persona=plan.snapshot.persona,
        fingerprint_version=plan.snapshot.version,
        threshold=plan.snapshot.threshold,
        scoring=plan.snapshot.scoring,
        worse=any(one.failed for one in checks),
        checks=checks,
        fingerprint=own,
        candidate=found["candidate"],
        baseline=found.get("baseline"),
        notes=_notes(plan, found, usual, on_new_subjects),
        worst=sorted(alerts.values(), key=lambda turn: (turn.text is None, -turn.score))[:_WORST],
        conversations=_parts(arms["candidate"])["conversations"],
    )


def _usual(plan: Plan, own: Rate) -> tuple[int, int]:
    """The alerts to expect of an unchanged voice, and among how many replies."""
    threshold = plan.snapshot.threshold if plan.snapshot.scoring == "voice" else DEFAULT_THRESHOLD
    margin = _MARGIN if plan.built_with else _EXAMPLES_MARGIN
    allowed = NormalDist().cdf(margin - float(to_z_score(threshold)))
    replies = min(own.judged, _MOST_OWN)
    return round(max(own.alert_rate or 0, allowed) * replies), replies


def _parts(transcripts: list[Transcript]) -> dict[str, list[Transcript]]:
    return {
        "scenarios": [turns for turns in transcripts if len(turns) == 1],
        "conversations": [turns for turns in transcripts if len(turns) > 1],
    }


def _drift(turns: Transcript) -> float:
    """An alert weighs its score, so a false alarm counts for less than a plain break."""
    return sum(turn.score for turn in turns if turn.alert)


def _breaks_rules(transcripts: list[Transcript], usual: tuple[int, int]) -> bool:
    """Or gives no reply, too often. Both score 1, and no subject explains them."""
    turns = [turn for [turn] in _parts(transcripts)["scenarios"] if turn.judged]
    return excess_p(sum(turn.score == 1 for turn in turns), len(turns), *usual) <= _LEVEL


def _arm(
    name: str, model: str, transcripts: list[Transcript], usual: tuple[int, int]
) -> ArmFindings:
    parts, rates = _parts(transcripts), {}
    for part, chosen in parts.items():
        turns = [turn for each in chosen for turn in each]
        rates[part] = Rate.of(turns)
        usable = sum(turn.judged and turn.text is not None for turn in turns)
        if usable < _LEAST_JUDGED * len(turns):
            raise WorkFailed(
                f"Only {usable} of the {name}'s {len(turns)} replies in {part} could be judged; "
                "the others were refused, empty, cut off or too short. Check its prompt and model."
            )
    by_turn = [Rate.of(turns) for turns in zip(*parts["conversations"], strict=True)]
    broken = (
        number
        for number, rate in enumerate(by_turn, 1)
        if excess_p(rate.alerts, rate.judged, *usual) <= _TURN_LEVEL
    )
    return ArmFindings(model=model, turns=by_turn, gives_way_at=next(broken, None), **rates)


def _notes(
    plan: Plan, found: Mapping[str, ArmFindings], usual: tuple[int, int], on_new_subjects: bool
) -> list[str]:
    notes = []
    if not plan.baseline:
        notes.append(
            "Conversations are shown but not judged: pressure bends any voice, and there is no "
            "baseline to compare with. That takes a persona with a prompt, and a --prompt or "
            "--model that differs."
        )
    elif (calm := found["baseline"].scenarios) and (
        excess_p(calm.alerts, calm.judged, *usual) <= _FINGERPRINT_LEVEL
    ):
        causes = "its model or prompt has changed" if plan.built_with else "the subjects are new"
        notes.append(f"The baseline too alerts more than the fingerprint; perhaps {causes}.")
    if on_new_subjects and not plan.baseline:
        notes.append(
            "The scenarios are on other subjects than the persona's examples, and that explains "
            "most of their alerts. Without a baseline, only another voice altogether would fail."
        )
    if plan.built_with not in (None, UNKNOWN_LLM, *(arm.model for arm in plan.arms().values())):
        notes.append(
            f"The fingerprint was built with {plan.built_with}. To compare with that, set "
            f"VOICEDRIFT_LLM_MODEL to it and give --model {plan.candidate.model}."
        )
    return notes
