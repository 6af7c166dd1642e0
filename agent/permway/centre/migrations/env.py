"""Run by Alembic, inside the transaction that `Database` opened."""

from alembic import context

from permway.centre.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
