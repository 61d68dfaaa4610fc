"""What is stored. A change here needs a revision in phasewatch_migrations."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from phasewatch_service.storage.columns import Base, now, owner
from phasewatch_service.storage.ids import never_reused


class Project(Base):
    """A repository that uploads results. Deleting it deletes all that is stored for it."""

    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("name", name="uq_projects_name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]  # the GitHub repository, in lower case
    public: Mapped[bool]
    baseline_branch: Mapped[str]


class Token(Base):
    """An access token of one project. Only the SHA-256 of its secret is stored, in `digest`."""

    __tablename__ = "tokens"
    __table_args__ = (UniqueConstraint("digest", name="uq_tokens_digest"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    digest: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    scope: Mapped[str] = mapped_column(server_default="upload")
    label: Mapped[str] = mapped_column(server_default="")
    revoked_at: Mapped[datetime | None]
    form_key: Mapped[str | None]  # of the form that asked for it, which so cannot ask twice

    @property
    def holder(self) -> str:
        """Who uses it, as far as the service knows."""
        return self.label or f"token {self.id}"


@never_reused
class StoredResult(Base):
    """An upload. Its content is kept whole, and never changed."""

    __tablename__ = "results"
    __table_args__ = (
        UniqueConstraint("project_id", "digest", name="uq_results_digest"),
        Index("ix_results_commit", "project_id", "commit_sha"),
        Index("ix_results_head", "project_id", "head_sha"),
        Index("ix_results_pr", "project_id", "pr"),
        # All that ordering a branch needs: SQLite is slow to reach the columns after `content`.
        Index(
            "ix_results_branch", "project_id", "branch", "commit_sha", "committed_at", "pr", "trial"
        ),
        Index("ix_results_order", "project_id", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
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
    head_sha: Mapped[str | None]
    trial: Mapped[bool] = mapped_column(server_default=false())
    excluded: Mapped[str | None]  # the maintainer's reason
    placement: Mapped[dict[str, Any] | None]  # its `UploadContext`


class ResultContents(Base):
    """What a result holds, so that it is opened only for what is in it."""

    __tablename__ = "contents"

    result_id: Mapped[int] = owner("results", primary_key=True)
    dirty: Mapped[bool]
    size: Mapped[int]  # of its text
    weights: Mapped[dict[str, Any]]  # for each case, the bytes of memory that it takes


class Unindexed(Base):
    """Results that a migration left for the service to derive its other tables from."""

    __tablename__ = "unindexed"

    result_id: Mapped[int] = owner("results", primary_key=True)


class StoredComparison(Base):
    """A result's current comparison, packed in `content`. It is replaced when judged again."""

    __tablename__ = "comparisons"

    result_id: Mapped[int] = owner("results", primary_key=True)
    verdict: Mapped[str]
    headline: Mapped[str]
    link_key: Mapped[str]  # opens this comparison, and nothing else, in a private project
    content: Mapped[bytes] = mapped_column(deferred=True)


class Awaited(Base):
    """A commit whose results or ancestry, once they arrive, could change a result's baseline."""

    __tablename__ = "awaited"
    __table_args__ = (Index("ix_awaited_sha", "sha"),)

    result_id: Mapped[int] = owner("results", primary_key=True)
    sha: Mapped[str] = mapped_column(primary_key=True)
