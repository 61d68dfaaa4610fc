"""Finding and listing stored results."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import Model
from phasewatch_service.errors import not_found
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

_SHORTEST_PREFIX = 7


class Upload(Model):
    """A stored result: its commit, its testbed and its present verdict, without the measurements.

    `testbed` is the key that other routes take. `excluded` is the reason, or null if it counts.
    """

    id: int
    commit: str
    subject: str | None
    parent: str | None
    base: str | None
    branch: str | None
    pr: int | None
    trial: bool
    testbed: str
    testbed_name: str
    committed_at: datetime
    uploaded_at: datetime
    verdict: Verdict
    headline: str
    excluded: str | None


def get(db: Session, project: Project, result_id: int) -> StoredResult:
    """The project's result with this id. Raises a 404 if it has none."""
    if row := db.scalar(select(StoredResult).filter_by(project_id=project.id, id=result_id)):
        return row
    raise not_found()


def listed(
    db: Session, project: Project, limit: int, before: int | None = None, **columns: object
) -> list[Upload]:
    """Up to `limit` uploads with ids below `before`, the newest first.

    `columns` are values that columns of `StoredResult` must have. One that is None matches all.
    """
    given = {column: value for column, value in columns.items() if value is not None}
    rows = select(StoredResult).filter_by(project_id=project.id, **given)
    if before is not None:
        rows = rows.where(StoredResult.id < before)
    both = rows.add_columns(StoredComparison).join(StoredComparison)
    return [
        described(*row) for row in db.execute(both.order_by(StoredResult.id.desc()).limit(limit))
    ]


def full_sha(db: Session, project: Project, commit: str) -> str:
    """The full SHA of the measured commit that starts with `commit`, or else `commit` itself.

    A prefix needs seven characters. Raises `PhasewatchError` if several commits have it.
    """
    own = select(StoredResult.commit_sha).filter_by(project_id=project.id).distinct()
    if len(commit) < _SHORTEST_PREFIX or db.scalar(own.filter_by(commit_sha=commit)):
        return commit
    starting = own.where(StoredResult.commit_sha.startswith(commit, autoescape=True))
    if len(found := db.scalars(starting.limit(2)).all()) > 1:
        raise PhasewatchError(f"Several commits start with {commit}. Give more of it.")
    return found[0] if found else commit


def described(row: StoredResult, comparison: StoredComparison) -> Upload:
    return Upload(
        id=row.id,
        commit=row.commit_sha,
        subject=row.subject,
        parent=row.parent_sha,
        base=row.base_sha,
        branch=row.branch,
        pr=row.pr,
        trial=row.trial,
        testbed=row.testbed_key,
        testbed_name=row.testbed_name,
        committed_at=row.committed_at,
        uploaded_at=row.uploaded_at,
        verdict=Verdict(comparison.verdict),
        headline=comparison.headline,
        excluded=row.excluded,
    )
