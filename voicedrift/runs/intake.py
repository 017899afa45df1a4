"""One pass over a source's replies, which keeps count of everything else in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.errors import InvalidInput
from voicedrift.runs.routing import Router
from voicedrift.runs.sources import Source

_KEPT_PROBLEMS = 1000


@dataclass
class Intake:
    name: str
    source: Source
    #: With none, replies keep the speakers that the source gives them.
    router: Router | None
    on_broken: Callable[[Broken], None]
    broken: int = 0
    problems: list[Broken] = field(default_factory=list)

    def __iter__(self) -> Iterator[LoggedReply]:
        any_reply = False
        for record in self.router.route(self.source) if self.router else self.source:
            if isinstance(record, LoggedReply):
                any_reply = True
                yield record
                continue
            self.broken += 1
            if self.broken <= _KEPT_PROBLEMS:
                self.problems.append(record)
            self.on_broken(record)
        if not any_reply:
            raise InvalidInput(f"There is no assistant reply to score in {self.name}{self._why()}.")

    def _why(self) -> str:
        causes = [f"{position}: {problem}" for position, problem in self.problems[:1]]
        causes += [f"{count:,} skipped: {why}" for why, count in self.source.skipped.items()]
        return f" ({'; '.join(causes)})" if causes else ""

    def summary(self) -> dict[str, Any]:
        return {
            "format": self.source.format,
            "broken": self.broken,
            "problems": [problem._asdict() for problem in self.problems],
            "skipped": dict(self.source.skipped),
            "notes": [*self.source.notes, *(self.router.notes if self.router else ())],
        }
