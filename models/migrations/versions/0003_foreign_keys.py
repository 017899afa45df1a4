"""Foreign keys, after deleting the rows whose parent is gone."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Parents come first, since deleting an orphan makes orphans of its children.
_KEYS = {
    "voicedrift_fingerprint": [("persona", "voicedrift_persona", "name")],
    "voicedrift_build": [("persona", "voicedrift_persona", "name")],
    "voicedrift_member": [("build_id", "voicedrift_build", "id")],
    "voicedrift_chunk": [("run_id", "voicedrift_run", "id")],
    "voicedrift_paid_distance": [("fingerprint_id", "voicedrift_fingerprint", "id")],
    "voicedrift_delivery": [
        ("endpoint_id", "voicedrift_endpoint", "id"),
        ("event_id", "voicedrift_event", "id"),
    ],
    "voicedrift_attempt": [("delivery_id", "voicedrift_delivery", "id")],
}


def upgrade() -> None:
    for name, keys in _KEYS.items():
        with op.batch_alter_table(name) as batch:
            for column, parent_name, key in keys:
                child = sa.table(name, sa.column(column))
                parent = sa.table(parent_name, sa.column(key))
                op.execute(
                    child.delete().where(~sa.exists().where(parent.c[key] == child.c[column]))
                )
                batch.create_foreign_key(
                    f"{name}_{column}_fkey", parent_name, [column], [key], ondelete="CASCADE"
                )
