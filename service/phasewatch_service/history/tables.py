"""What is derived from the results of branches. No pull request writes here."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from phasewatch_service.storage.columns import Base, owner


class KnownCommit(Base):
    """A commit that was measured, or was named as an ancestor of one."""

    __tablename__ = "commits"
    __table_args__ = (Index("ix_commits_parent", "project_id", "parent"),)

    project_id: Mapped[int] = owner("projects", primary_key=True)
    sha: Mapped[str] = mapped_column(primary_key=True)
    parent: Mapped[str | None]
    subject: Mapped[str | None]
    committed_at: Mapped[datetime | None]


class BranchPosition(Base):
    """A commit's place on a branch, counted along first parents from the first one measured."""

    __tablename__ = "places"
    __table_args__ = (Index("ix_places_sha", "project_id", "sha", "branch"),)

    project_id: Mapped[int] = owner("projects", primary_key=True)
    branch: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    sha: Mapped[str]


class TrackedCase(Base):
    """A case on one testbed: what has a trend."""

    __tablename__ = "cases"
    __table_args__ = (
        UniqueConstraint("project_id", "testbed_key", "name", "ranks", name="uq_cases_name"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    testbed_key: Mapped[str]
    testbed_name: Mapped[str]
    name: Mapped[str]
    ranks: Mapped[int]


class PhaseLayout(Base):
    """The phases of a summary. Most commits share their parent's."""

    __tablename__ = "layouts"
    __table_args__ = (UniqueConstraint("case_id", "digest", name="uq_layouts_digest"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = owner("cases")
    digest: Mapped[str]
    keys: Mapped[bytes]  # `key_of` each path, as little-endian 64-bit integers
    phases: Mapped[bytes] = mapped_column(deferred=True)  # a packed `PhaseTable`


class Summary(Base):
    """The medians of one case of a result, so that a trend need not open results."""

    __tablename__ = "summaries"
    __table_args__ = (
        Index("ix_summaries_commit", "case_id", "commit_sha"),
        Index("ix_summaries_layout", "layout_id"),
    )

    result_id: Mapped[int] = owner("results", primary_key=True)
    case_id: Mapped[int] = owner("cases", primary_key=True)
    layout_id: Mapped[int] = owner("layouts")
    commit_sha: Mapped[str]
    excluded: Mapped[bool]
    dirty: Mapped[bool]
    runs: Mapped[int]
    total_ns: Mapped[float | None]
    steady_ns: Mapped[float | None]  # the judged time: first event to last, less start-up
    overlapped_ns: Mapped[float | None]  # see `CaseHistory` for these two
    margins_ns: Mapped[float | None]
    runs_digest: Mapped[str | None]  # the same runs may be uploaded for several branches
    setting: Mapped[dict[str, Any]]  # its environment and fingerprint
    metrics: Mapped[dict[str, Any]]
    # A `RECORD` for each path of the layout. Last, so that SQLite reads the rest without it.
    records: Mapped[bytes] = mapped_column(deferred=True)


class Rename(Base):
    """A link from a phase's new path to an earlier one, by key, so that its trend goes on."""

    __tablename__ = "renames"

    case_id: Mapped[int] = owner("cases", primary_key=True)
    new_key: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    old_key: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    old_name: Mapped[str]  # the old path, as it is shown


class StoredAlias(Base):
    """A case's earlier name. Later rows win."""

    __tablename__ = "case_aliases"
    __table_args__ = (Index("ix_case_aliases_project", "project_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    old: Mapped[str]
    new: Mapped[str]


class ActiveTestbed(Base):
    """A testbed that has measured a branch, and has not been retired since."""

    __tablename__ = "testbeds"

    project_id: Mapped[int] = owner("projects", primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]


class CaseVerdict(Base):
    """What a result's comparison says of one case. A case that failed has one too."""

    __tablename__ = "case_verdicts"
    __table_args__ = (Index("ix_case_verdicts_commit", "project_id", "testbed_key", "commit_sha"),)

    result_id: Mapped[int] = owner("results", primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int]
    ranks: Mapped[int]
    testbed_key: Mapped[str]
    commit_sha: Mapped[str]
    verdict: Mapped[str]
    reason: Mapped[str]
    excluded: Mapped[bool]
    suite: Mapped[str | None]
    change: Mapped[float | None]  # of the total
    moves: Mapped[str | None]  # `verdicts.Moves` as JSON
