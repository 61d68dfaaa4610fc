"""CI jobs, accepted slowdowns, and the repositories that may upload by OIDC."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)


def _project(primary_key: bool = False) -> sa.Column[int]:
    key = sa.ForeignKey("projects.id", ondelete="CASCADE")
    return sa.Column("project_id", sa.Integer, key, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.add_column("comments", sa.Column("slowdowns", sa.LargeBinary))
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        _project(),
        sa.Column("pr", sa.Integer, nullable=False),
        sa.Column("head_sha", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("placement", sa.JSON, nullable=False),
        sa.Column("result_id", sa.Integer, sa.ForeignKey("results.id", ondelete="CASCADE")),
        sa.Column("heard_at", _TIME, nullable=False),
        sa.Column("unchecked", sa.Boolean, nullable=False),
        sa.UniqueConstraint("project_id", "pr", "head_sha", "name", name="uq_jobs_name"),
    )
    op.create_index("ix_jobs_result", "jobs", ["result_id"])
    op.create_table(
        "acceptances",
        sa.Column("id", sa.Integer, primary_key=True),
        _project(),
        sa.Column("pr", sa.Integer, nullable=False),
        sa.Column("comment_id", sa.BigInteger, nullable=False),
        sa.Column("login", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("slowdowns", sa.LargeBinary),
        sa.Column("allowed", sa.Boolean),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("merged_as", sa.String),
        sa.UniqueConstraint("project_id", "pr", "comment_id", name="uq_acceptances"),
    )
    op.create_table(
        "trusted_repositories",
        _project(primary_key=True),
        sa.Column("repository_id", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("repository_id", name="uq_trusted_repositories"),
    )
    # So that a late job of an old push cannot take the comment of a pull request that is open.
    op.execute(
        """
        INSERT INTO jobs (project_id, pr, head_sha, name, state, message, placement, result_id,
                          heard_at, unchecked)
        SELECT project_id, pr, coalesce(head_sha, commit_sha), testbed_name, 'measured', '',
               '{}', max(id), max(uploaded_at), false
        FROM results WHERE pr IS NOT NULL
        GROUP BY project_id, pr, coalesce(head_sha, commit_sha), testbed_name
        ORDER BY min(id)
        """
    )
