"""Keys and runs that are limited to personas, and the user's message beside a reply."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("voicedrift_api_key", "voicedrift_run"):
        op.add_column(table, sa.Column("reach", sa.String(), nullable=False, server_default=""))
    op.add_column("voicedrift_reply", sa.Column("user_message", sa.String()))
