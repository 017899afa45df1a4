"""Rules, settling, restated replies, and fingerprints of format 2."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_COLUMNS: dict[str, dict[str, Any]] = {
    "voicedrift_persona": {"rules": sa.JSON()},
    "voicedrift_fingerprint": {"note": sa.String()},
    "voicedrift_member": {"restate_as": sa.String(), "restated": sa.String()},
    "voicedrift_reply": {
        "readings": sa.JSON(),
        "history_digest": sa.String(),
        "sender": sa.String(),
        "episode": sa.Integer(),
    },
}
_FLAGS = {"voicedrift_fingerprint": "settles", "voicedrift_build": "forget"}

_fingerprint = sa.table(
    "voicedrift_fingerprint",
    *map(sa.column, ["id", "persona", "version", "origin", "previous_id", "data"]),
    *map(sa.column, ["embedder", "dimension", "replies", "format"]),
    sa.column("health", sa.JSON()),
    sa.column("settles", sa.Boolean()),
)
_reply = sa.table(
    "voicedrift_reply",
    *map(sa.column, ["id", "persona", "draft"]),
    sa.column("label", sa.Boolean()),
)


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind, nullable=True))
    for table, name in _FLAGS.items():
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    revision = sa.Column("revision", sa.Integer(), nullable=False, server_default="0")
    op.add_column("voicedrift_persona", revision)

    db = op.get_bind()
    versions = sa.select(*_fingerprint.c["id", "persona", "origin", "previous_id"])
    for version in db.execute(versions.order_by(_fingerprint.c.version)).all():
        _fit_again(db, *version)


def _fit_again(db: sa.Connection, key: str, persona: str, origin: str, previous: str) -> None:
    from voicedrift.voice import FORMAT_VERSION, Fingerprint

    def load(key: str) -> Fingerprint:
        data = db.scalar(sa.select(_fingerprint.c.data).where(_fingerprint.c.id == key))
        return Fingerprint.from_bytes(data or b"")

    fingerprint = load(key)
    if origin == "calibration":
        # Format 1 did not mark what it had learnt from traffic, but the version before tells.
        sources = load(previous).sources
        built = {(one.text, one.label) for one in sources}
        labelled = sa.select(_reply).where(_reply.c.persona == persona, _reply.c.label.is_not(None))
        ids = {(row.draft, row.label): row.id for row in db.execute(labelled)}
        lessons = [
            one._replace(
                label=None if one.label and (one.text, True) not in ids else one.label,
                origin=ids.get((one.text, one.label)),
            )
            for one in fingerprint.sources
            if (one.text, one.label) not in built
        ]
        fingerprint = fingerprint.refit(sources, lessons)
    values = {
        "data": fingerprint.to_bytes(),
        "format": FORMAT_VERSION,
        "embedder": fingerprint.embedder,
        "dimension": fingerprint.dimension,
        "replies": len(fingerprint.replies),
        "health": asdict(fingerprint.health()),
        "settles": origin == "build",
    }
    db.execute(sa.update(_fingerprint).where(_fingerprint.c.id == key).values(values))
