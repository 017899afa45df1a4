"""What an import records, the model behind a build, and trials."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("voicedrift_fingerprint", sa.Column("checksum", sa.String()))
    op.add_column("voicedrift_fingerprint", sa.Column("contract", sa.String()))
    op.add_column("voicedrift_fingerprint", sa.Column("lessons", sa.Integer()))
    op.add_column("voicedrift_build", sa.Column("llm", sa.String()))
    _mark_builds_from_prompts()
    _create_work(
        "voicedrift_trial",
        _child("persona", "voicedrift_persona.name"),
        sa.Column("expires_at", sa.Float(), nullable=False),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("findings", sa.JSON()),
    )
    _create_work(
        "voicedrift_dialogue",
        _child("trial_id", "voicedrift_trial.id"),
        sa.Column("arm", sa.String(), nullable=False),
        sa.Column("script", sa.JSON(), nullable=False),
        sa.Column("replies", sa.JSON(), nullable=False),
        sa.Column("turns", sa.Integer(), nullable=False),
    )
    op.create_index("ix_voicedrift_dialogue_trial_id", "voicedrift_dialogue", ["trial_id"])


def _mark_builds_from_prompts() -> None:
    """Or `persona test` would take them for builds from examples, and excuse more."""
    columns = *map(sa.column, ["id", "members", "llm"]), sa.column("sources", sa.JSON())
    build, db = sa.table("voicedrift_build", *columns), op.get_bind()
    for row in db.execute(sa.select(build)).all():
        if row.members > len(row.sources.get("examples") or []):
            db.execute(build.update().where(build.c.id == row.id).values(llm="unknown"))


def _child(name: str, parent: str) -> sa.Column[str]:
    return sa.Column(name, sa.String(), sa.ForeignKey(parent, ondelete="CASCADE"), nullable=False)


def _create_work(table: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("holder", sa.String()),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float()),
        sa.Column("error", sa.String()),
        *columns,
    )
