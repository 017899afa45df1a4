"""How a persona is doing, in a word. Every page asks here, so that they all agree."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.personas import recent
from voicedrift.personas.queries import PersonaSummary
from voicedrift.replies import trends
from voicedrift.replies.trends import Span, Totals

Word = Literal["no_fingerprint", "idle", "drifting", "many_alerts", "few_replies", "steady"]


class State(NamedTuple):
    word: Word
    #: The last 24 hours, which the word is about.
    day: Totals

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lower needs a look sooner."""
        return self.word != "drifting", self.word != "many_alerts", -self.day.alerts


def of(personas: Sequence[PersonaSummary]) -> dict[str, State]:
    # One persona's page need not add up everyone's day.
    reach = Reach((personas[0].name,)) if len(personas) == 1 else EVERY_PERSONA
    active = trends.by_persona(Span.latest(24), reach)
    return {one.name: _state(one, active.get(one.name, Totals())) for one in personas}


def _state(persona: PersonaSummary, day: Totals) -> State:
    if persona.fingerprint_version is None:
        return State("no_fingerprint", day)
    if not day.replies:
        return State("idle", day)
    if persona.drifting_since:
        return State("drifting", day)
    if day.alerts < recent.high_rate(persona.contract.threshold) * day.judged:
        return State("steady", day)
    return State("many_alerts" if day.alerts >= recent.FEWEST_ALERTS else "few_replies", day)
