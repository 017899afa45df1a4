"""`VOICEDRIFT_RETENTION`: rounds of a purge by age, each made a few small steps at a time."""

import threading
import time
from collections.abc import Iterator

from voicedrift.errors import VoicedriftError
from voicedrift.models.selection import Selection
from voicedrift.operations import purge

#: Less than the time between two sweeps, and short enough not to hold up a worker's exit.
_TURN_SECONDS = 1.5
_STEP_ROWS = 100


class Retention:
    """One process's place in its round. Rounds of several processes at once do no harm."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._turn = threading.Lock()
        self._round: Iterator[object] | None = None
        self._next_round = 0.0

    def advance(self) -> None:
        """Go on with the round, or begin one if it is time."""
        if not self._turn.acquire(blocking=False):
            return
        try:
            self._take_turn()
        except VoicedriftError as error:
            if error.temporary:
                self._round, self._next_round = None, 0
            raise
        finally:
            self._turn.release()

    def _take_turn(self) -> None:
        now = time.monotonic()
        if self._round is None:
            if now < self._next_round:
                return
            # No oftener, since each round reads every calibrated fingerprint and may refit some.
            self._next_round = now + min(self._seconds / 10, 3600)
            self._round = purge.steps(Selection(time.time() - self._seconds), _STEP_ROWS)
        for _ in self._round:
            if time.monotonic() > now + _TURN_SECONDS:
                return
        self._round = None
