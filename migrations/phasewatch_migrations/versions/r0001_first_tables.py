"""Projects, their tokens and results, and what is derived from those."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _owner(column: str, table: str, primary_key: bool = False) -> sa.Column[int]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, key, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("baseline_branch", sa.String, nullable=False),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("project_id", "projects"),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "results",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("project_id", "projects"),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("commit_sha", sa.String, nullable=False),
        sa.Column("parent_sha", sa.String),
        sa.Column("base_sha", sa.String),
        sa.Column("branch", sa.String),
        sa.Column("pr", sa.Integer),
        sa.Column("subject", sa.String),
        sa.Column("testbed_key", sa.String, nullable=False),
        sa.Column("testbed_name", sa.String, nullable=False),
        sa.Column("committed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("uploaded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("project_id", "digest", name="uq_results_digest"),
    )
    op.create_index("ix_results_commit", "results", ["project_id", "commit_sha"])
    op.create_index("ix_results_pr", "results", ["project_id", "pr"])
    op.create_index("ix_results_branch", "results", ["project_id", "branch", "committed_at"])
    op.create_table(
        "summaries",
        _owner("result_id", "results", primary_key=True),
        sa.Column("case_name", sa.String, primary_key=True),
        sa.Column("total_ns", sa.Double),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "comparisons",
        _owner("result_id", "results", primary_key=True),
        sa.Column("verdict", sa.String, nullable=False),
        sa.Column("headline", sa.String, nullable=False),
        sa.Column("link_key", sa.String, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "comments",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("pr", sa.Integer, primary_key=True),
        sa.Column("github_id", sa.BigInteger, nullable=False),
    )
