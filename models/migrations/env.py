"""Alembic runs this on the connection that `schema.upgrade` hands it."""

from alembic import context

from voicedrift.models.base import Base
from voicedrift.models.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
