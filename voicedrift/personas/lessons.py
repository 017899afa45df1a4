"""Taking purged replies out of what fingerprints have learnt from traffic."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlmodel import col, select, update

from voicedrift.errors import InvalidInput, UnknownPersona
from voicedrift.models import Persona, Reply, StoredFingerprint
from voicedrift.models.database import reading, writing
from voicedrift.models.selection import Selection
from voicedrift.personas import fingerprints
from voicedrift.voice import Sample


@dataclass
class Lessons:
    """Those of a selection. One is as old as its reply, or its first version."""

    selection: Selection
    #: The personas with a version that could not be looked into.
    unreadable: set[str] = field(default_factory=set)

    def count(self) -> int:
        return sum(len(self._find(name)[0]) for name in self._calibrated())

    def remove(self) -> int:
        """Each version that holds any is fitted again, under its own number."""
        removed = 0
        for name in self._calibrated():
            gone: set[Sample] = set()
            # Again, since a version may have come of an unpurged one meanwhile.
            while (found := self._find(name, gone))[1]:
                gone |= found[0]
                # The oldest last, so that an interrupted purge can still tell their age.
                for key in reversed(found[1]):
                    _refit(name, key, gone)
            removed += len(gone)
        return removed

    def _calibrated(self) -> list[str]:
        learnt = (col(StoredFingerprint.origin) == "calibration") | (
            col(StoredFingerprint.lessons) > 0
        )
        query = select(StoredFingerprint.persona).where(learnt)
        with reading() as db:
            return [name for name in db.exec(query.distinct()) if self.selection.has_persona(name)]

    def _find(self, name: str, gone: set[Sample] | None = None) -> tuple[set[Sample], list[str]]:
        """The persona's lessons to remove, and the ids of the versions that hold any."""
        chosen, versions = set(gone or ()), []
        before, holds = self.selection.before, self.selection.holds
        for key, created_at, lessons in self._versions(name):
            chosen |= self._of_live_replies(name, lessons)
            if before is None or created_at < before:
                chosen |= {one for one in lessons if holds(name, one.group, one.origin)}
            if not chosen.isdisjoint(lessons):
                versions.append(key)
        return chosen, versions

    def _versions(self, name: str) -> Iterator[tuple[str, float, tuple[Sample, ...]]]:
        query = select(StoredFingerprint.id, StoredFingerprint.created_at)
        query = query.where(StoredFingerprint.persona == name)
        with reading() as db:
            versions = db.exec(query.order_by(col(StoredFingerprint.version))).all()
        for key, created_at in versions:
            try:
                yield key, created_at, fingerprints.read(key).lessons
            except UnknownPersona:
                return
            except InvalidInput:
                self.unreadable.add(name)

    def _of_live_replies(self, name: str, lessons: tuple[Sample, ...]) -> set[Sample]:
        own = select(Reply.id, Reply.conversation_id, Reply.draft)
        own = own.where(Reply.persona == name, *self.selection.replies())

        def chosen(condition: Any) -> dict[str, str | None]:
            with reading() as db:
                found = db.exec(own.where(condition)).all()
            return {
                id: draft for id, group, draft in found if self.selection.holds(name, group, id)
            }

        ids = chosen(col(Reply.id).in_({one.origin for one in lessons if one.origin}))
        # 0.1.0 did not note where a lesson came from.
        texts = {one.text for one in lessons if not one.origin}
        drafts = set(chosen(col(Reply.draft).in_(texts)).values()) if texts else set()
        return {one for one in lessons if one.origin in ids or one.text in drafts}


def _refit(name: str, key: str, gone: set[Sample]) -> None:
    this = col(Persona.name) == name
    with reading() as db:
        revision = db.scalar(select(Persona.revision).where(this))
    old = fingerprints.read(key)
    try:
        new = old.refit(old.sources, [one for one in old.lessons if one not in gone])
    except InvalidInput:  # The labels that are left overrule too many of its examples.
        new = old.refit(old.sources, [])
    columns = fingerprints.columns_of(new.shifted(old.voice.scorer.shift))
    # Or this would undo another purge. The caller looks again.
    unchanged = update(Persona).where(this, col(Persona.revision) == revision)
    with writing() as db:
        if db.exec(unchanged.values(revision=Persona.revision + 1)).rowcount:
            version = update(StoredFingerprint).where(col(StoredFingerprint.id) == key)
            db.exec(version.values(columns))
