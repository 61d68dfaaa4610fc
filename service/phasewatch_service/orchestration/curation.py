"""Choosing what counts: setting results and testbeds aside, deleting, and the baseline branch."""

from datetime import timedelta

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from phasewatch_service.github import outbox
from phasewatch_service.github.tables import StoredJob
from phasewatch_service.health import reports
from phasewatch_service.history import branches
from phasewatch_service.history.tables import CaseVerdict, Summary
from phasewatch_service.notifications import outbox as notifications
from phasewatch_service.orchestration import rejudging
from phasewatch_service.projects import registry
from phasewatch_service.steps import tracking
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, StoredResult

_PRUNED_AT_ONCE = 200  # so that no upload waits long for the database


def exclude(db: Session, project: Project, row: StoredResult, reason: str | None) -> None:
    """Take a result out of baselines, noise, trends, steps, health and checks; None puts it back.

    Locks the project, queues what rested on the result to be redone, and commits.
    """
    registry.lock(db, project)
    row.excluded = reason
    for table in (Summary, CaseVerdict):
        db.execute(update(table).filter_by(result_id=row.id).values(excluded=reason is not None))
    _revisit(db, project, row)
    db.commit()


def remove(db: Session, project: Project, row: StoredResult) -> None:
    """Delete a result, reorder its branch, and queue what rested on it to be redone.

    Locks the project, and commits.
    """
    registry.lock(db, project)
    _revisit(db, project, row)
    db.execute(delete(StoredResult).filter_by(id=row.id))
    if row.branch and row.pr is None:
        moved = branches.rebuild(db, project.id, row.branch)
        if row.branch == project.baseline_branch:
            tracking.look_again_at(db, project, moved)
    db.commit()


def retire(db: Session, project: Project, testbed: str) -> None:
    """Leave a testbed out of health until its next upload, and tell what that ends. Commits."""
    reports.retire(db, project, testbed)
    notifications.out_of_date(db, project)
    db.commit()


def follow(db: Session, project: Project, branch: str) -> None:
    """Make `branch` the baseline branch. What was told of another one is forgotten, and not mended.

    Locks the project, and does not commit.
    """
    registry.lock(db, project)
    if branch != project.baseline_branch:
        notifications.start_afresh(db, project)
    tracking.follow(db, project, branch)


def _revisit(db: Session, project: Project, row: StoredResult) -> None:
    rejudging.tell_those_waiting(db, row)
    rejudging.tell_later_runs(db, row)
    rejudging.tell_those_after(db, row)
    rejudging.tell_those_on_a_spike(db, row)
    tracking.look_again_near(db, project, row)
    outbox.comparison_stored(db, project, row)


def prune(db: Session, days: int | None) -> int:
    """Delete the results of pull requests with no upload for `days`, and trials that old.

    Old jobs without a result go too. Commits in batches, and returns the number of results deleted.
    With None, nothing is deleted.
    """
    if days is None:
        return 0
    cutoff, newer = now() - timedelta(days=days), aliased(StoredResult)
    still_active = exists().where(
        newer.project_id == StoredResult.project_id,
        newer.pr == StoredResult.pr,
        newer.uploaded_at >= cutoff,
    )
    old = select(StoredResult.id).where(
        StoredResult.pr.is_not(None) | StoredResult.trial,
        StoredResult.uploaded_at < cutoff,
        ~still_active,
    )
    ids = db.scalars(old).all()
    for start in range(0, len(ids), _PRUNED_AT_ONCE):
        db.execute(delete(StoredResult).where(StoredResult.id.in_(ids[start:][:_PRUNED_AT_ONCE])))
        db.commit()
    db.execute(delete(StoredJob).where(StoredJob.result_id.is_(None), StoredJob.heard_at < cutoff))
    db.commit()
    return len(ids)
