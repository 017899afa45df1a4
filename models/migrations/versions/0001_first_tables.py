"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "voicedrift_api_key",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("revoked_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "voicedrift_attempt",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("delivery_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        op.f("ix_voicedrift_attempt_delivery_id"), "voicedrift_attempt", ["delivery_id"]
    )
    op.create_table(
        "voicedrift_build",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("persona", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("embedder", sa.String(), nullable=False),
        sa.Column("members", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_voicedrift_build_persona"), "voicedrift_build", ["persona"])
    op.create_table(
        "voicedrift_chunk",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("stored_at", sa.Float(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("replies", sa.Integer(), nullable=False),
        sa.Column("judged", sa.Integer(), nullable=False),
        sa.Column("alerts", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("terms", sa.JSON(), nullable=False),
        sa.Column("conversations", sa.String(), nullable=False),
        sa.Column("results", sa.LargeBinary(), nullable=True),
        sa.Column("records", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_voicedrift_chunk_run_id"), "voicedrift_chunk", ["run_id"])
    op.create_index(op.f("ix_voicedrift_chunk_stored_at"), "voicedrift_chunk", ["stored_at"])
    op.create_index(
        "voicedrift_chunk_open",
        "voicedrift_chunk",
        ["number"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_table(
        "voicedrift_delivery",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("endpoint_id", sa.String(), nullable=False),
        sa.Column("event_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("digest_id", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        op.f("ix_voicedrift_delivery_created_at"), "voicedrift_delivery", ["created_at"]
    )
    op.create_index(op.f("ix_voicedrift_delivery_event_id"), "voicedrift_delivery", ["event_id"])
    op.create_index(
        "voicedrift_delivery_due",
        "voicedrift_delivery",
        ["endpoint_id", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("voicedrift_delivery_state", "voicedrift_delivery", ["endpoint_id", "state"])
    op.create_table(
        "voicedrift_endpoint",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("format", sa.String(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("personas", sa.JSON(), nullable=False),
        sa.Column("include_text", sa.Boolean(), nullable=False),
        sa.Column("allow_private", sa.Boolean(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("secret", sa.String(), nullable=False),
        sa.Column("old_secret", sa.String(), nullable=True),
        sa.Column("old_secret_until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "voicedrift_event",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("type", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("persona", sa.String(), nullable=True),
        sa.Column("conversation_id", sa.String(), nullable=True),
        sa.Column("reply_id", sa.String(), nullable=True),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_voicedrift_event_created_at"), "voicedrift_event", ["created_at"])
    op.create_index(
        "voicedrift_event_conversation", "voicedrift_event", ["conversation_id", "persona"]
    )
    op.create_index("voicedrift_event_persona", "voicedrift_event", ["persona", "created_at"])
    op.create_index("voicedrift_event_reply", "voicedrift_event", ["reply_id"])
    op.create_index("voicedrift_event_type", "voicedrift_event", ["type", "created_at"])
    op.create_table(
        "voicedrift_fingerprint",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("persona", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("previous_id", sa.String(), nullable=True),
        sa.Column("embedder", sa.String(), nullable=False),
        sa.Column("dimension", sa.Integer(), nullable=False),
        sa.Column("replies", sa.Integer(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("health", sa.JSON(), nullable=False),
        sa.Column("prompt", sa.String(), nullable=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("persona", "version"),
    )
    op.create_table(
        "voicedrift_member",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("build_id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("group", sa.String(), nullable=True),
        sa.Column("messages", sa.JSON(), nullable=False),
        sa.Column("text", sa.String(), nullable=True),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_voicedrift_member_build_id"), "voicedrift_member", ["build_id"])
    op.create_table(
        "voicedrift_paid_distance",
        sa.Column("fingerprint_id", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("distance", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("fingerprint_id", "digest"),
    )
    op.create_table(
        "voicedrift_persona",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("threshold", sa.Float(), nullable=True),
        sa.Column("action", sa.String(), nullable=True),
        sa.Column("scoring", sa.String(), nullable=False),
        sa.Column("fingerprint_id", sa.String(), nullable=True),
        sa.Column("last_version", sa.Integer(), nullable=False),
        sa.Column("drifting_since", sa.Float(), nullable=True),
        sa.Column("announced_until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "voicedrift_plain_reply",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "voicedrift_provider_use",
        sa.Column("provider", sa.String(), nullable=False),
        sa.Column("requests_until", sa.Float(), nullable=False),
        sa.Column("tokens_until", sa.Float(), nullable=False),
        sa.Column("errors", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("provider"),
    )
    op.create_table(
        "voicedrift_reply",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("persona", sa.String(), nullable=False),
        sa.Column("conversation_id", sa.String(), nullable=True),
        sa.Column("turn", sa.Integer(), nullable=True),
        sa.Column("said_at", sa.Float(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("error_code", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("fingerprint_version", sa.Integer(), nullable=True),
        sa.Column("score", sa.Float(), nullable=True),
        sa.Column("distance", sa.Float(), nullable=True),
        sa.Column("voice_score", sa.Float(), nullable=True),
        sa.Column("threshold", sa.Float(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("alerted_at", sa.Float(), nullable=True),
        sa.Column("watch_at", sa.Float(), nullable=True),
        sa.Column("label", sa.Boolean(), nullable=True),
        sa.Column("recover_by", sa.Float(), nullable=True),
        sa.Column("recovery", sa.String(), nullable=True),
        sa.Column("rewrite_score", sa.Float(), nullable=True),
        sa.Column("rewrite_distance", sa.Float(), nullable=True),
        sa.Column("reasons", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("meta", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("draft", sa.String(), nullable=True),
        sa.Column("rewrite", sa.String(), nullable=True),
        sa.Column("submission", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "voicedrift_reply_alert",
        "voicedrift_reply",
        ["alerted_at"],
        sqlite_where=sa.text("alerted_at IS NOT NULL"),
        postgresql_where=sa.text("alerted_at IS NOT NULL"),
    )
    op.create_index(
        "voicedrift_reply_conversation",
        "voicedrift_reply",
        ["conversation_id", "persona"],
        sqlite_where=sa.text("conversation_id IS NOT NULL"),
        postgresql_where=sa.text("conversation_id IS NOT NULL"),
    )
    op.create_index(
        "voicedrift_reply_due",
        "voicedrift_reply",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "voicedrift_reply_error",
        "voicedrift_reply",
        ["created_at"],
        sqlite_where=sa.text("error IS NOT NULL"),
        postgresql_where=sa.text("error IS NOT NULL"),
    )
    op.create_index(
        "voicedrift_reply_label",
        "voicedrift_reply",
        ["persona"],
        sqlite_where=sa.text("label IS NOT NULL"),
        postgresql_where=sa.text("label IS NOT NULL"),
    )
    op.create_index(
        "voicedrift_reply_outcome",
        "voicedrift_reply",
        ["outcome", "alerted_at"],
        sqlite_where=sa.text("alerted_at IS NOT NULL"),
        postgresql_where=sa.text("alerted_at IS NOT NULL"),
    )
    op.create_index("voicedrift_reply_persona", "voicedrift_reply", ["persona", "created_at"])
    op.create_index(
        "voicedrift_reply_persona_alert",
        "voicedrift_reply",
        ["persona", "alerted_at"],
        sqlite_where=sa.text("alerted_at IS NOT NULL"),
        postgresql_where=sa.text("alerted_at IS NOT NULL"),
    )
    op.create_index("voicedrift_reply_time", "voicedrift_reply", ["created_at"])
    op.create_index(
        "voicedrift_reply_watch",
        "voicedrift_reply",
        ["watch_at"],
        sqlite_where=sa.text("watch_at IS NOT NULL"),
        postgresql_where=sa.text("watch_at IS NOT NULL"),
    )
    op.create_table(
        "voicedrift_run",
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Float(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("finished_at", sa.Float(), nullable=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("format", sa.String(), nullable=False),
        sa.Column("broken", sa.Integer(), nullable=False),
        sa.Column("problems", sa.JSON(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("skipped", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_voicedrift_run_created_at"), "voicedrift_run", ["created_at"])
    op.create_index(op.f("ix_voicedrift_run_key"), "voicedrift_run", ["key"])
    op.create_index(op.f("ix_voicedrift_run_state"), "voicedrift_run", ["state"])
    op.create_table(
        "voicedrift_tally",
        sa.Column("persona", sa.String(), nullable=False),
        sa.Column("hour", sa.Integer(), nullable=False),
        sa.Column("replies", sa.Integer(), nullable=False),
        sa.Column("judged", sa.Integer(), nullable=False),
        sa.Column("alerts", sa.Integer(), nullable=False),
        sa.Column("blocked", sa.Integer(), nullable=False),
        sa.Column("recoveries", sa.Integer(), nullable=False),
        sa.Column("recovered", sa.Integer(), nullable=False),
        sa.Column("score_sum", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("persona", "hour"),
    )
    op.create_index(op.f("ix_voicedrift_tally_hour"), "voicedrift_tally", ["hour"])
    _compress_quickly()


def _compress_quickly() -> None:
    """PostgreSQL's default method takes a sixth of a backfill's CPU. Not every build has lz4."""
    offered = "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression'"
    bind = op.get_bind()
    if bind.dialect.name == "postgresql" and bind.scalar(
        sa.text(f"{offered} AND 'lz4' = ANY(enumvals)")
    ):
        for column in ("records", "results"):
            op.execute(f"ALTER TABLE voicedrift_chunk ALTER {column} SET COMPRESSION lz4")
        op.execute("ALTER TABLE voicedrift_reply ALTER draft SET COMPRESSION lz4")
