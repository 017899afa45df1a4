"""What of a streamed reply may be shown, and when. `Client.guard` and the gateway both use it."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from voicedrift import limits
from voicedrift.client.calls import Call, Steps, in_thread
from voicedrift.errors import (
    BrokerUnavailable,
    DriftBlocked,
    Overloaded,
    TooLarge,
    Unavailable,
    VoicedriftError,
)
from voicedrift.schemas import Policy, Submission, Verdict
from voicedrift.text import storable

if TYPE_CHECKING:
    from voicedrift.client import Client

# Where a sentence may end. A wrong guess only has a little less text judged, and passed.
_STOPS = ".!?…।॥؟۔։።។။"
_SENTENCE_END = re.compile(
    rf"[^\d{_STOPS}][{_STOPS}]++[\"'”’»)*_]*+(?:\s++|\Z)|[。！？]++[」』）”]*+\s*+|\S *+\n\s*+"
)
_LOOK_BACK = 8
# The whole text so far is judged each time, so past a few pages it is judged less often.
_LEAST_GROWTH = 1.02


class Guard:
    """One reply on its way to the user. `add` and `end` give the text that may be shown now."""

    def __init__(self, client: "Client", persona: str, policy: Policy, timeout: float) -> None:
        self._client, self._persona, self._timeout = client, persona, timeout
        self._holds = policy.action != "warn"
        #: Once it is false, the rest waits for the verdict.
        self.by_sentence = policy.release == "sentence"
        self.text = ""
        #: The lengths of what has been shown, and of what has been judged.
        self._released = self._judged = 0
        self._drifted_at: int | None = None
        #: Once it has ended, unless the action is `warn`.
        self.verdict: Verdict | None = None

    def add(self, chunk: str) -> Steps[str]:
        before = len(self.text)
        if before <= limits.REPLY_CHARS:
            self.text += chunk
        if not self._holds:
            return chunk
        if len(self.text) > limits.REPLY_CHARS:
            raise TooLarge(f"The reply is over the limit of {limits.REPLY_CHARS:,} characters.")
        released = self._released
        if self.by_sentence:
            for found in _SENTENCE_END.finditer(self.text, max(before - _LOOK_BACK, self._judged)):
                if self.by_sentence and found.end() > self._judged * _LEAST_GROWTH:
                    yield from self._judge(found.end())
        return self.text[released : self._released]

    def _judge(self, end: int) -> Steps[None]:
        self._judged = end
        try:
            preview = yield self._client._previewing(self._persona, self.text[:end], self._timeout)
        except VoicedriftError:
            self.by_sentence = False  # The verdict decides, or raises the same.
            return
        if preview.voice == "clear":
            self._released = end
        elif preview.voice == "drifted" and self._released:
            # Before that, it may only be shorter than this voice's replies are.
            self.by_sentence, self._drifted_at = False, end

    def end(self, details: Mapping[str, Any]) -> Steps[str]:
        """The reply is whole, so it is scored. Raises DriftBlocked."""
        if not self.text.strip():
            return self.text[self._released :] if self._holds else ""
        if not self._holds:
            sending = in_thread(self._client._send_shown, self._persona, self.text, details)
            with suppress(Unavailable):
                yield Call(sending, self._client._grace, Unavailable())
            return ""
        marks = {"released": self._released, "drifted_at": self._drifted_at}
        reply = Submission.of(self._persona, text=self.text, **details, **marks)
        try:
            self.verdict = verdict = yield self._client._checking(reply, self._timeout)
        except (BrokerUnavailable, Overloaded) as error:  # After any other, the workers have it.
            self._client.unscored[self._persona, error.code] += 1
            raise
        if verdict.text is None:
            raise DriftBlocked.of(verdict)
        is_draft = verdict.text == storable(self.text)
        return (self.text if is_draft else str(verdict.text))[self._released :]


def cause_of(error: BaseException) -> str:
    """Why a stream ended early, as `Client.unscored` names it."""
    if isinstance(error, GeneratorExit | asyncio.CancelledError):
        return "disconnected"
    return error.code if isinstance(error, VoicedriftError) else "upstream_failed"
