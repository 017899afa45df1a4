"""A client for your own tests. It needs no broker, database or persona."""

from collections import deque
from threading import Event, Lock
from typing import Any

from voicedrift.broker.inbox import Recovery
from voicedrift.client import Client
from voicedrift.errors import IdConflict, VoicedriftError
from voicedrift.schemas import Outcome, Preview, Submission, Verdict, parse

_REPEATED = {"persona", "text", "conversation_id", "messages"}


class FakeClient(Client):
    """The real client's methods and validation. Every reply ships unless you script otherwise."""

    def __init__(self) -> None:
        self._use(None)
        # However slow the machine is, the script decides, and a call is on record when it returns.
        self._policies.may_stand_in, self._grace = lambda _: False, 60
        #: What each `check`, `submit` and `guard` was given, in order.
        self.calls: list[Submission] = []
        self._script: deque[dict[str, Any] | VoicedriftError] = deque()
        self._decided: dict[str, tuple[Submission, Verdict]] = {}
        self._lock = Lock()

    def will_answer(self, outcome: Outcome, **fields: Any) -> None:
        """Script the next reply's outcome, and any other fields of its verdict."""
        if unknown := fields.keys() - Verdict.model_fields.keys():
            raise TypeError(f"A verdict has no field {min(unknown)!r}.")
        self._script.append({"outcome": outcome, **fields})

    def will_raise(self, error: VoicedriftError) -> None:
        """Script the next reply's failure."""
        self._script.append(error)

    def _enqueue(self, reply: Submission) -> None:
        self._decide(reply)

    def _preview(self, reply: Submission, end: float, gone: Event) -> Preview:
        """A stream passes at once, unless its scripted answer needs it held."""
        with self._lock:
            scripted = self._script[0] if self._script else {"outcome": "shipped"}
        passes = isinstance(scripted, dict) and scripted["outcome"] in ("shipped", "warned")
        return Preview(action="warn" if passes else "block", release="reply", voice="unsure")

    def _verdict(self, reply: Submission, end: float, recovery: Recovery, gone: Event) -> Verdict:
        if recovery is Recovery.UNHURRIED:  # A handle asks, about a call already on record.
            return self._decided[reply.id][1]
        return self._decide(reply)

    def _decide(self, reply: Submission) -> Verdict:
        with self._lock:
            self.calls.append(reply)
            if reply.id not in self._decided:
                scripted = self._script.popleft() if self._script else {"outcome": "shipped"}
                if isinstance(scripted, VoicedriftError):
                    raise scripted
                self._decided[reply.id] = reply, _verdict_on(reply, scripted)
            first, verdict = self._decided[reply.id]
        if first.model_dump(include=_REPEATED) != reply.model_dump(include=_REPEATED):
            raise IdConflict.of(reply.id)
        if first.metadata != reply.metadata:
            return verdict.model_copy(update={"metadata": reply.metadata})
        return verdict


def _verdict_on(reply: Submission, scripted: dict[str, Any]) -> Verdict:
    outcome = scripted["outcome"]
    alert = outcome in ("warned", "blocked")
    usual = reply.model_dump(include={"id", "persona", "conversation_id", "metadata"}) | {
        "fingerprint_version": 1,
        "score": 0.8 if alert else 0.1,
        "distance": 0.5,
        "threshold": 0.3,
        "judged": True,
        "alert": alert,
        "text": None if outcome == "blocked" else reply.text,
        "reasons": [] if outcome == "shipped" else ["scripted by the test"],
    }
    if outcome == "recovered":
        usual |= {"original_score": 0.8, "recovery": "The rewrite is in voice and ships."}
    return parse(Verdict, usual | scripted)
