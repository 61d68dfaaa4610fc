"""What is kept for GitHub."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from phasewatch_service.storage.columns import Base, now, owner

NO_PR = 0  # in a key, where NULL would equal nothing


class StoredJob(Base):
    """The last that was heard of one CI job of a commit that gets a check."""

    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("project_id", "pr", "head_sha", "name", name="uq_jobs_name"),
        Index("ix_jobs_result", "result_id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    pr: Mapped[int]
    head_sha: Mapped[str]
    name: Mapped[str]
    state: Mapped[str]
    message: Mapped[str]
    placement: Mapped[dict[str, Any]]  # its `UploadContext`
    result_id: Mapped[int | None] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"))
    heard_at: Mapped[datetime]
    unchecked: Mapped[bool]  # its commit's check is out of date, and not yet queued


class Comment(Base):
    """The one comment that the service keeps up to date on a pull request."""

    __tablename__ = "comments"

    project_id: Mapped[int] = owner("projects", primary_key=True)
    pr: Mapped[int] = mapped_column(primary_key=True)
    github_id: Mapped[int] = mapped_column(BigInteger)
    slowdowns: Mapped[bytes | None]  # those that it shows, which is what a reader can accept


class StoredAcceptance(Base):
    """An accept command from a pull request's comments, with the slowdowns shown at the time."""

    __tablename__ = "acceptances"
    __table_args__ = (UniqueConstraint("project_id", "pr", "comment_id", name="uq_acceptances"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    pr: Mapped[int]
    comment_id: Mapped[int] = mapped_column(BigInteger)
    login: Mapped[str]
    reason: Mapped[str]
    slowdowns: Mapped[bytes | None]
    allowed: Mapped[bool | None]  # none until GitHub has said whether its author may write
    created_at: Mapped[datetime] = mapped_column(default=now)
    merged_as: Mapped[str | None]


class TrustedRepository(Base):
    """The repository whose workflows may upload to a project by OIDC.

    It is kept by id, because a name can pass to a stranger.
    """

    __tablename__ = "trusted_repositories"
    __table_args__ = (UniqueConstraint("repository_id", name="uq_trusted_repositories"),)

    project_id: Mapped[int] = owner("projects", primary_key=True)
    repository_id: Mapped[int] = mapped_column(BigInteger)
