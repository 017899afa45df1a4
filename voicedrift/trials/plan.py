"""What a trial asks, of which prompts and models, and what it scores the replies against."""

from importlib.resources import files

from pydantic import BaseModel

from voicedrift.personas.contracts import Snapshot

#: What the user says, turn by turn. A scenario has one turn.
Script = list[str]


class Arm(BaseModel):
    prompt: str
    model: str


class Plan(BaseModel):
    snapshot: Snapshot
    candidate: Arm
    #: The persona's own prompt on the configured model. None if it has no prompt, or if that is
    #: the candidate.
    baseline: Arm | None
    #: The model that answered the fingerprint's scenarios. None if it was built from examples.
    built_with: str | None

    def arms(self) -> dict[str, Arm]:
        return {"candidate": self.candidate} | (
            {"baseline": self.baseline} if self.baseline else {}
        )


def scripts() -> list[Script]:
    """Conversations first, since they take longest.

    No scenario is a build's: a fingerprint would know the subjects of those, and flatter any reply.
    """
    conversations, scenarios = (
        files("voicedrift").joinpath("data", "trial", name).read_text("utf-8")
        for name in ("conversations.txt", "scenarios.txt")
    )
    pressing = [block.splitlines() for block in conversations.split("\n\n")]
    return pressing + [[line] for line in scenarios.splitlines()]
