"""What the pages need from the database."""

import gzip
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from phasewatch.model.case import Case
from phasewatch.model.summary import Summary
from phasewatch.readers import result_file
from phasewatch_dashboards.views import CaseLine, Measured, UploadLine
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult, StoredSummary

TREND_COMMITS = 200
_RECENT_UPLOADS = 30


def visible_projects(db: Session, own: Project | None) -> Sequence[Project]:
    visible = or_(Project.public, Project.id == (own.id if own else None))
    return db.scalars(select(Project).where(visible).order_by(Project.name)).all()


def _on_main(project: Project) -> list[ColumnElement[bool]]:
    return [
        StoredResult.project_id == project.id,
        StoredResult.branch == project.baseline_branch,
        StoredResult.pr.is_(None),
    ]


_NEWEST_FIRST = StoredResult.committed_at.desc(), StoredResult.id.desc()


def cases(db: Session, project: Project) -> list[CaseLine]:
    """The newest total of each case on each testbed."""
    series = StoredSummary.case_name, StoredResult.testbed_key
    ranked = (
        select(
            *series,
            StoredResult.testbed_name,
            StoredResult.commit_sha,
            StoredSummary.total_ns,
            func.row_number().over(partition_by=series, order_by=_NEWEST_FIRST).label("age"),
        )
        .join(StoredResult)
        .where(*_on_main(project))
        .subquery()
    )
    newest = (
        select(ranked).where(ranked.c.age == 1).order_by(ranked.c.case_name, ranked.c.testbed_name)
    )
    return [CaseLine(*row[:-1]) for row in db.execute(newest)]


def recent_uploads(db: Session, project: Project) -> list[UploadLine]:
    rows = db.execute(
        select(StoredResult, StoredComparison)
        .join(StoredComparison)
        .where(StoredResult.project_id == project.id)
        .order_by(StoredResult.id.desc())
        .limit(_RECENT_UPLOADS)
    )
    return [
        UploadLine(r.id, r.commit_sha, r.branch, r.pr, r.uploaded_at, c.verdict, c.headline)
        for r, c in rows
    ]


def history(db: Session, project: Project, case: str, testbed: str) -> list[Measured]:
    """A case on the baseline branch, in commit order; of a commit measured twice, the later."""
    rows = db.execute(
        select(StoredResult, StoredSummary.content)
        .join(StoredSummary)
        .where(
            *_on_main(project), StoredSummary.case_name == case, StoredResult.testbed_key == testbed
        )
        .order_by(*_NEWEST_FIRST)
        .limit(TREND_COMMITS)
    ).all()
    by_commit = {result.commit_sha: (result, content) for result, content in reversed(rows)}
    ordered: list[tuple[StoredResult, bytes]] = []
    # Dates may tie or be missing, so a commit is always put after its parent.
    for sha in list(by_commit):
        line = []
        while sha in by_commit:
            line.append(by_commit.pop(sha))
            sha = line[-1][0].parent_sha or ""
        ordered += reversed(line)
    return [
        Measured(r.id, r.commit_sha, r.subject, r.testbed_name, unpack(Summary, content))
        for r, content in ordered
    ]


def case_of(db: Session, result_id: int, name: str) -> Case:
    result = result_file.parse(gzip.decompress(db.get_one(StoredResult, result_id).content))
    return next(case for case in result.cases if case.name == name)
