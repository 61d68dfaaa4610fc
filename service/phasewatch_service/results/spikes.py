"""Baselines that were slower than the commits on both sides, as when their job was disturbed."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Verdict
from phasewatch.stats.tuning import LEFT_OVER
from phasewatch_service.history.tables import CaseVerdict, KnownCommit
from phasewatch_service.storage.tables import StoredResult

_IS_RISE = (CaseVerdict.verdict == Verdict.REGRESSION) & (CaseVerdict.change > 0)


def among(db: Session, results: Mapping[str, int]) -> set[str]:
    """The cases whose total rose at their result, and was back at the next commit."""
    rises = select(CaseVerdict).where(CaseVerdict.result_id.in_(set(results.values())), _IS_RISE)
    own = [rise for rise in db.scalars(rises) if results.get(rise.name) == rise.result_id]
    return {rise.name for rise in own if _is_undone_at_once(db, rise)}


def follows_a_rise(db: Session, row: StoredResult) -> bool:
    """Whether a total rose at this result's parent, so that it has a say in `among`."""
    at_parent = select(CaseVerdict.result_id).filter_by(
        project_id=row.project_id, testbed_key=row.testbed_key, commit_sha=row.parent_sha
    )
    return db.scalar(at_parent.where(_IS_RISE).limit(1)) is not None


def _is_undone_at_once(db: Session, rise: CaseVerdict) -> bool:
    after = select(KnownCommit.sha).filter_by(project_id=rise.project_id, parent=rise.commit_sha)
    alike = select(CaseVerdict.change).filter_by(
        project_id=rise.project_id, testbed_key=rise.testbed_key, name=rise.name, excluded=False
    )
    size, changes = rise.change or 0, db.scalars(alike.where(CaseVerdict.commit_sha.in_(after)))
    return any((1 + size) * (1 + (change or 0)) - 1 <= LEFT_OVER * size for change in changes)
