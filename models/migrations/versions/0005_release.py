"""A contract says how a streamed reply is released."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    release = sa.Column("release", sa.String(), nullable=False, server_default="reply")
    op.add_column("voicedrift_persona", release)
