"""What is stored. A change here needs a revision in phasewatch_migrations."""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Double, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


def _owner(table: str, primary_key: bool = False) -> Mapped[int]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=primary_key)


class Base(DeclarativeBase):
    type_annotation_map = {datetime: DateTime(timezone=True), float: Double}


class Project(Base):
    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("name", name="uq_projects_name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]  # the GitHub repository, in lower case
    public: Mapped[bool]
    baseline_branch: Mapped[str]


class Token(Base):
    __tablename__ = "tokens"
    __table_args__ = (UniqueConstraint("digest", name="uq_tokens_digest"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = _owner("projects")
    digest: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class StoredResult(Base):
    """An upload, whole and never changed."""

    __tablename__ = "results"
    __table_args__ = (
        UniqueConstraint("project_id", "digest", name="uq_results_digest"),
        Index("ix_results_commit", "project_id", "commit_sha"),
        Index("ix_results_pr", "project_id", "pr"),
        Index("ix_results_branch", "project_id", "branch", "committed_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = _owner("projects")
    digest: Mapped[str]
    commit_sha: Mapped[str]
    parent_sha: Mapped[str | None]
    base_sha: Mapped[str | None]
    branch: Mapped[str | None]
    pr: Mapped[int | None]
    subject: Mapped[str | None]
    testbed_key: Mapped[str]
    testbed_name: Mapped[str]
    committed_at: Mapped[datetime]
    uploaded_at: Mapped[datetime] = mapped_column(default=now)
    content: Mapped[bytes] = mapped_column(deferred=True)


class StoredSummary(Base):
    """The medians of one case of a result, so that a trend need not open results."""

    __tablename__ = "summaries"

    result_id: Mapped[int] = _owner("results", primary_key=True)
    case_name: Mapped[str] = mapped_column(primary_key=True)
    total_ns: Mapped[float | None]
    content: Mapped[bytes] = mapped_column(deferred=True)


class StoredComparison(Base):
    __tablename__ = "comparisons"

    result_id: Mapped[int] = _owner("results", primary_key=True)
    verdict: Mapped[str]
    headline: Mapped[str]
    link_key: Mapped[str]  # opens this comparison, and nothing else, in a private project
    content: Mapped[bytes] = mapped_column(deferred=True)


class Comment(Base):
    __tablename__ = "comments"

    project_id: Mapped[int] = _owner("projects", primary_key=True)
    pr: Mapped[int] = mapped_column(primary_key=True)
    github_id: Mapped[int] = mapped_column(BigInteger)
