"""Alert rates by turn, time or any other key, in constant memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, compress
from typing import Any

from pydantic import BaseModel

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


class Share(BaseModel):
    label: str
    judged: int
    alerts: int

    @property
    def rate(self) -> float | None:
        return self.alerts / self.judged if self.judged else None


class Breakdown:
    def __init__(self) -> None:
        self.judged: Counter[Any] = Counter()
        self.alerts: Counter[Any] = Counter()

    def add(self, keys: Sequence[Any], alerts: Sequence[bool]) -> None:
        """One entry for each judged reply. A key of None is left out."""
        self.judged.update(keys)
        self.alerts.update(compress(keys, alerts))
        del self.judged[None], self.alerts[None]
        if len(self.judged) > _KEYS:
            self._shrink()

    def shares(self) -> list[Share]:
        """Largest first."""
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
        """In order. The thin tail of long conversations is one bar, since its rates are noise."""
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
    """Keys are ISO timestamps in UTC."""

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
        """In order, with the empty periods. A label is the period's start."""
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
