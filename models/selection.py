"""Which replies a purge takes, as conditions on rows and as a test of their copies."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sqlalchemy import String, Table, cast, false, select

from voicedrift import limits
from voicedrift.errors import InvalidInput
from voicedrift.models.base import table_of
from voicedrift.models.database import reading
from voicedrift.models.reach import EVERY_PERSONA, Reach
from voicedrift.models.replies import Reply, Tally

_reply, _tally = table_of(Reply), table_of(Tally)
_HASH = re.compile("[0-9a-f]+")
IS_SETTLED = _reply.c.state.in_(["done", "failed"])


@dataclass(frozen=True)
class Selection:
    """A reply must meet every filter that is given."""

    #: Seconds since 1970. A reply's age counts from when it was stored.
    before: float | None = None
    persona: str | None = None
    conversation: str | None = None
    ids: frozenset[str] = frozenset()
    #: Values by key. A key with dots is also a path into nested objects.
    metadata: Mapping[str, str] = field(default_factory=dict)
    reach: Reach = EVERY_PERSONA
    #: Once `resolved`: the id and persona of each live reply with that metadata.
    tagged: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if {self.before, self.persona, self.conversation} == {None} and not self.is_by_reply:
            raise InvalidInput(
                "A purge needs an age, a persona, a conversation, ids or a metadata value."
            )
        if self.persona is not None:
            self.reach.require(self.persona)

    @property
    def is_by_reply(self) -> bool:
        return bool(self.ids or self.metadata)

    def resolved(self) -> Self:
        """With what takes a look through the replies, so that it is done once."""
        return replace(self, ids=self.ids | self._renamed())._with_tagged()

    def _renamed(self) -> set[str]:
        """A reply that was sent under a taken id is stored as that id, `~` and eight digits."""
        if not self.ids:
            return set()
        stems = {one[: limits.ID_CHARS - 9] for one in self.ids}
        with reading() as db:
            found = db.scalars(select(_reply.c.id).where(_reply.c.id.like("%~________")))
            return {one for one in found if one[:-9] in stems and _HASH.fullmatch(one[-8:])}

    def _with_tagged(self) -> Self:
        """Metadata has no index, and a reply's copies lack it."""
        if not self.metadata:
            return self
        stored = cast(_reply.c.meta, String)
        # Stored JSON may or may not escape any other character.
        plain = (max(re.findall("[A-Za-z0-9_-]*", one), key=len) for one in self.metadata.values())
        query = select(_reply.c.id, _reply.c.persona, _reply.c.meta).where(
            *self.of(_reply), *(stored.contains(one, autoescape=True) for one in plain)
        )
        with reading() as db:
            tagged = {
                reply_id: persona
                for reply_id, persona, meta in db.connection().execute(query)
                if all(value in _values(meta, key) for key, value in self.metadata.items())
                if not self.ids or reply_id in self.ids
            }
        return replace(self, tagged=tagged)

    def has_persona(self, name: str) -> bool:
        return self.persona in (None, name) and name in self.reach

    def holds(self, persona: str, conversation: str | None, reply_id: str | None) -> bool:
        """Whether a reply or a copy of it meets every filter but the age."""
        return (
            self.has_persona(persona)
            and self.conversation in (None, conversation)
            and (not self.ids or reply_id in self.ids)
            and (not self.metadata or self.tagged.get(reply_id or "") == persona)
        )

    def of(self, table: Table) -> list[Any]:
        """The conditions on replies or events, but for ids and metadata."""
        named = {"persona": self.persona, "conversation_id": self.conversation}
        conditions = [table.c[name] == value for name, value in named.items() if value is not None]
        conditions.append(self.reach.covers(table.c.persona))
        return conditions + ([] if self.before is None else [table.c.created_at < self.before])

    def replies(self) -> list[Any]:
        """Likewise, sparing from an age the replies that await a verdict."""
        return self.of(_reply) + ([] if self.before is None else [IS_SETTLED])

    def parts(self, size: int) -> Iterator[list[Any]]:
        """The conditions for ids and metadata, in parts that one statement can take."""
        if not self.is_by_reply:
            yield []
        ids = sorted(self.tagged if self.metadata else self.ids)
        for first in range(0, len(ids), size):
            yield [_reply.c.id.in_(ids[first : first + size])]

    def tallies(self) -> list[Any]:
        """Whole hours only. A tally holds no text, and knows no conversation or reply."""
        conditions = [self.reach.covers(_tally.c.persona)]
        if self.persona is not None:
            conditions.append(_tally.c.persona == self.persona)
        if self.before is not None:
            conditions.append(_tally.c.hour < int(self.before // 3600))
        return conditions if self.conversation is None and not self.is_by_reply else [false()]


def _values(found: object, path: str) -> Iterator[str]:
    """What stands at a path, as text, so that 42 is "42". A list stands for its items."""
    if isinstance(found, list):
        for item in found:
            yield from _values(item, path)
    elif isinstance(found, dict):
        for key, value in found.items():
            if path == key or path.startswith(f"{key}."):
                yield from _values(value, path[len(key) + 1 :])
    elif not path:
        yield found if isinstance(found, str) else json.dumps(found)
