"""The dashboard's sessions, when a persona's drift began and ended, and what its filters need."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ALERTS = "alerted_at IS NOT NULL"
_INDEXES = {
    "voicedrift_reply_alert": (["alerted_at", "reason_kinds"], _ALERTS),
    "voicedrift_reply_persona_alert": (
        ["persona", "alerted_at", "outcome", "reason_kinds"],
        _ALERTS,
    ),
    "voicedrift_reply_outcome": (["outcome", "alerted_at", "reason_kinds"], _ALERTS),
    "voicedrift_reply_label": (["persona", "created_at"], "label IS NOT NULL"),
}
# For each bit of `reason_kinds`, what its reasons hold in the stored JSON.
_REASONS = [
    ['"assistant-speak'],
    ['"talk of being an AI'],
    ['"rudeness'],
    ['"slang'],
    ['"gushing'],
    ['"sales talk'],
    ['"boilerplate'],
    ['"therapy-speak'],
    ['"the wrong form of address'],
    ['"wording unlike this voice'],
    ['than usual"', ", which this voice"],
    ['"breaks a rule'],
    ['"a person labelled'],
    ['"a cosine distance'],
]


def upgrade() -> None:
    _add_sessions()
    _date_episodes()
    op.add_column("voicedrift_reply", sa.Column("reason_kinds", sa.Integer()))
    reply = sa.table("voicedrift_reply", *map(sa.column, ["alerted_at", "reasons", "reason_kinds"]))
    stored = sa.cast(reply.c.reasons, sa.String)
    bits = sum(
        sa.case((sa.or_(*map(stored.contains, marks)), 1 << place), else_=0)
        for place, marks in enumerate(_REASONS)
    )
    op.execute(reply.update().where(reply.c.alerted_at.is_not(None)).values(reason_kinds=bits))
    for name, (columns, where) in _INDEXES.items():
        op.drop_index(name)
        _index(name, "voicedrift_reply", columns, where)


def _add_sessions() -> None:
    op.create_table(
        "voicedrift_login",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("key_id", sa.String(), nullable=False),
        sa.Column("key_mac", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Float(), nullable=False),
    )
    login = sa.ForeignKey("voicedrift_login.id", ondelete="CASCADE")
    op.create_table(
        "voicedrift_memo",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("login_id", sa.String(), login, nullable=False, index=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("sealed", sa.String(), nullable=False),
    )


def _date_episodes() -> None:
    """Only of a drift that still goes on is the start known."""
    for name in ("started_at", "ended_at"):
        op.add_column("voicedrift_event", sa.Column(name, sa.Float()))
    columns = ["persona", "type", "created_at"]
    _index("voicedrift_event_episode", "voicedrift_event", columns, "reply_id IS NULL")
    op.execute(
        """UPDATE voicedrift_event SET started_at = (
            SELECT drifting_since FROM voicedrift_persona WHERE name = voicedrift_event.persona)
        WHERE type = 'persona.drifted' AND (persona, created_at) IN (
            SELECT persona, max(created_at) FROM voicedrift_event
            WHERE type = 'persona.drifted' GROUP BY persona)"""
    )


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    only = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=only, postgresql_where=only)
