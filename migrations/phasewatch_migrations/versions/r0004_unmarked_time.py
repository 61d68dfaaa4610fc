"""Summaries hold the time that no range covers. They are made again from the stored results."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("summaries", sa.Column("overlapped_ns", sa.Double))
    op.add_column("summaries", sa.Column("margins_ns", sa.Double))
    op.execute(
        """
        INSERT INTO unindexed (result_id)
        SELECT DISTINCT result_id FROM summaries
        WHERE result_id NOT IN (SELECT result_id FROM unindexed)
        """
    )
