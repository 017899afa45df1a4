"""A run's figures in plain words. A difference is named only if chance hardly explains it."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from markupsafe import Markup

from voicedrift.runs.findings import Findings, Share
from voicedrift.runs.slow_drift import Conversation
from voicedrift.web.charts import Point
from voicedrift.web.filters import percent

#: The share of in-voice replies that each preset threshold flags at most.
_USUAL = {0.20: 0.15, 0.30: 0.05, 0.45: 0.01}
# Strict, since the largest of many differences is tested and a conversation's replies are related.
_LEAST_Z_SCORE = 4
_LEAST_REPLIES = 20
_LEAST_GAP = 0.03
_TIME_FORMATS = {"year": "%Y", "month": "%b %Y", "day": "%d %b"}
_TWO_CAUSES = (
    "Either the bot has drifted, or its fingerprint was built on other kinds of reply than this "
    "log holds. Read the replies below: if they sound right, “voicedrift calibrate” teaches the "
    "fingerprint from this log, and the dashboard can build it anew from the log."
)
_NEW_SUBJECTS = (
    "This log sounds like {0}, but on new subjects, so most of these alerts are likely false. "
    "“voicedrift calibrate” teaches the fingerprint these subjects from this log, and the "
    "dashboard can build it anew from the log."
)


class Reading(NamedTuple):
    #: `good`, `warn` or `bad`, or empty when the figures do not tell.
    tone: str
    sentence: str


def headline(run: Findings) -> str:
    who = _name(run.personas[0].label) if len(run.personas) == 1 else None
    if not run.judged:
        return "No reply could be judged"
    voice = Markup("did not sound like %s") % (who or "their persona")
    if not run.alerts:
        return Markup("Every judged reply sounded like %s") % (who or "its persona")
    return f"{percent(run.alert_rate)} of replies " + voice


def reading(run: Findings) -> Reading | None:
    """How the rate compares with that of a bot that is in voice, where that is known."""
    if not run.judged or any(
        p.scoring != "voice" or p.threshold not in _USUAL for p in run.personas
    ):
        return None
    if names := [_name(persona.label) for persona in run.personas if persona.new_subjects]:
        return Reading("warn", Markup(_NEW_SUBJECTS).format(Markup(", ").join(names)))
    usual = sum(_USUAL[p.threshold] * p.judged for p in run.personas) / run.judged
    basis = f"On familiar topics, a bot in voice has up to {usual:.0%} of its replies flagged"
    standard_error = math.sqrt(usual * (1 - usual) / run.judged)
    if run.alert_rate > max(2 * usual, usual + 3 * standard_error) and run.alerts > 2:
        times = run.alert_rate / usual
        tone = "bad" if times > 4 else "warn"
        return Reading(tone, f"{basis}. This is {times:.0f} times that. {_TWO_CAUSES}")
    if run.judged < _LEAST_REPLIES or run.alert_rate > 2 * usual:
        return Reading("", f"{basis}. This log is too short to tell whether it differs.")
    if run.alert_rate > 1.4 * usual:
        return Reading("warn", f"{basis}. This is somewhat more. {_TWO_CAUSES}")
    return Reading("good", f"{basis}, so this rate is no sign of drift.")


def highlights(run: Findings) -> list[str]:
    found = []
    if step := _step(run.turns):
        before, after = step
        turn = after.label.rstrip("+").partition("–")[0]
        found.append(f"From turn {turn} of a conversation on, {_change(before, after)}.")
    if step := _step(run.times):
        before, after = step
        found.append(f"From {_time(after.label, run.period, True)} on, {_change(before, after)}.")
    for kind, shares in (("model", run.models), ("persona", run.personas)):
        judged, alerts = sum(s.judged for s in shares), sum(s.alerts for s in shares)
        splits = [
            (Share(label="", judged=judged - share.judged, alerts=alerts - share.alerts), share)
            for share in shares
        ]
        higher = [(rest, share) for rest, share in splits if (share.rate or 0) > (rest.rate or 0)]
        if split := _clearest(higher):
            rest, share = split
            found.append(
                Markup(
                    "The %s %s stands out: %s of its replies drifted, against %s of the others'."
                )
                % (kind, _name(share.label), percent(share.rate), percent(rest.rate))
            )
    return found


def turn_points(run: Findings) -> list[Point]:
    return [_point(share.label, share) for share in run.turns]


def time_points(run: Findings) -> list[Point]:
    return [_point(_time(share.label, run.period), share) for share in run.times]


def score_points(conversation: Conversation) -> list[Point]:
    return [Point(str(turn), score) for turn, score in conversation.scores]


def _name(label: str) -> Markup:
    """A user's name for something, which may run right to left."""
    return Markup("<bdi>%s</bdi>") % label


def _point(label: str, share: Share) -> Point:
    return Point(label, share.rate, f"{share.alerts:,} of {share.judged:,}")


def _time(start: str, period: str, in_full: bool = False) -> str:
    clock = "%d %b %H:%M UTC" if in_full else "%d %b %H:%M"
    return datetime.fromisoformat(start).strftime(_TIME_FORMATS.get(period, clock)).lstrip("0")


def _change(before: Share, after: Share) -> str:
    return f"{percent(after.rate)} of replies drifted, against {percent(before.rate)} before"


def _step(shares: Sequence[Share]) -> tuple[Share, Share] | None:
    """The clearest cut of a series into a before and an after, named after where that begins."""
    judged = list(accumulate(share.judged for share in shares))
    alerts = list(accumulate(share.alerts for share in shares))
    return _clearest(
        [
            (
                Share(label="", judged=judged[at], alerts=alerts[at]),
                Share(
                    label=s.label, judged=judged[-1] - judged[at], alerts=alerts[-1] - alerts[at]
                ),
            )
            for at, s in enumerate(shares[1:])
            if s.judged
        ]
    )


def _clearest(splits: list[tuple[Share, Share]]) -> tuple[Share, Share] | None:
    best = max(splits, key=lambda split: _z_score(*split), default=None)
    return best if best and _z_score(*best) >= _LEAST_Z_SCORE else None


def _z_score(a: Share, b: Share) -> float:
    gap = abs((a.rate or 0) - (b.rate or 0))
    if min(a.judged, b.judged) < _LEAST_REPLIES or gap < _LEAST_GAP:
        return 0
    rate = (a.alerts + b.alerts) / (a.judged + b.judged)
    return gap / math.sqrt(rate * (1 - rate) * (1 / a.judged + 1 / b.judged))
