"""Ancestry, packed summaries, steps, token scopes and the queue of tasks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def _owner(column: str, table: str, primary_key: bool = False) -> sa.Column[int]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(column, sa.Integer, key, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    _extend()
    _history()
    _summaries()
    _steps()
    _tasks()


def _extend() -> None:
    op.add_column("tokens", sa.Column("scope", sa.String, nullable=False, server_default="upload"))
    op.add_column("tokens", sa.Column("label", sa.String, nullable=False, server_default=""))
    op.add_column("tokens", sa.Column("revoked_at", _TIME))
    op.add_column("results", sa.Column("head_sha", sa.String))
    op.add_column(
        "results", sa.Column("trial", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("results", sa.Column("excluded", sa.String))
    op.add_column("results", sa.Column("placement", sa.JSON))
    op.drop_index("ix_results_branch", "results")
    op.create_index(
        "ix_results_branch",
        "results",
        ["project_id", "branch", "commit_sha", "committed_at", "pr", "trial"],
    )
    op.create_index("ix_results_head", "results", ["project_id", "head_sha"])
    op.create_index("ix_results_order", "results", ["project_id", "id"])
    op.create_table(
        "awaited",
        _owner("result_id", "results", primary_key=True),
        sa.Column("sha", sa.String, primary_key=True),
    )
    op.create_index("ix_awaited_sha", "awaited", ["sha"])


def _history() -> None:
    op.create_table(
        "commits",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("sha", sa.String, primary_key=True),
        sa.Column("parent", sa.String),
        sa.Column("subject", sa.String),
        sa.Column("committed_at", _TIME),
    )
    op.create_index("ix_commits_parent", "commits", ["project_id", "parent"])
    op.create_table(
        "places",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("branch", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sha", sa.String, nullable=False),
    )
    op.create_index("ix_places_sha", "places", ["project_id", "sha", "branch"])
    op.create_table(
        "cases",
        _id(),
        _owner("project_id", "projects"),
        sa.Column("testbed_key", sa.String, nullable=False),
        sa.Column("testbed_name", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("ranks", sa.Integer, nullable=False),
        sa.UniqueConstraint("project_id", "testbed_key", "name", "ranks", name="uq_cases_name"),
    )
    op.create_table(
        "renames",
        _owner("case_id", "cases", primary_key=True),
        sa.Column("new_key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("old_key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("old_name", sa.String, nullable=False),
    )


def _summaries() -> None:
    # The old ones hold nothing that their results do not. The service derives the new ones.
    op.drop_table("summaries")
    op.create_table("unindexed", _owner("result_id", "results", primary_key=True))
    op.execute("INSERT INTO unindexed (result_id) SELECT id FROM results")
    op.create_table(
        "layouts",
        _id(),
        _owner("case_id", "cases"),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("keys", sa.LargeBinary, nullable=False),
        sa.Column("phases", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("case_id", "digest", name="uq_layouts_digest"),
    )
    op.create_table(
        "summaries",
        _owner("result_id", "results", primary_key=True),
        _owner("case_id", "cases", primary_key=True),
        _owner("layout_id", "layouts"),
        sa.Column("commit_sha", sa.String, nullable=False),
        sa.Column("excluded", sa.Boolean, nullable=False),
        sa.Column("dirty", sa.Boolean, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("total_ns", sa.Double),
        sa.Column("steady_ns", sa.Double),
        sa.Column("setting", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("records", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_summaries_commit", "summaries", ["case_id", "commit_sha"])
    op.create_index("ix_summaries_layout", "summaries", ["layout_id"])
    if op.get_bind().dialect.name == "postgresql":
        # Uncompressed, so that one phase can be read without the others.
        op.execute("ALTER TABLE summaries ALTER COLUMN records SET STORAGE EXTERNAL")


def _steps() -> None:
    op.create_table(
        "steps",
        _id(),
        _owner("case_id", "cases"),
        sa.Column("commit_sha", sa.String, nullable=False),
        sa.Column("good_sha", sa.String, nullable=False),
        sa.Column("bad_sha", sa.String, nullable=False),
        sa.Column("slower", sa.Boolean, nullable=False),
        sa.Column("found_at", _TIME, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("decided_at", _TIME),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    op.create_index("ix_steps_case", "steps", ["case_id"])


def _tasks() -> None:
    op.create_table(
        "tasks",
        _id(),
        _owner("project_id", "projects"),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", _TIME),
        sa.Column("held_until", _TIME, nullable=False),
        sa.Column("holder", sa.String),
        sa.Column("failure", sa.String),
        sa.Column("failed_at", _TIME),
        sa.UniqueConstraint("project_id", "kind", "key", name="uq_tasks_key"),
    )
    op.create_index("ix_tasks_due", "tasks", ["kind", "due_at"])
