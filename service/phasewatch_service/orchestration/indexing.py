"""Entering a result into the project's history."""

import logging

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.result import Result
from phasewatch_service.history import ancestry, branches, summaries, verdicts
from phasewatch_service.history.tables import ActiveTestbed
from phasewatch_service.orchestration import aliasing
from phasewatch_service.projects import registry
from phasewatch_service.results import baselines, renaming
from phasewatch_service.results.loading import ResultLoader, context_of, is_dirty
from phasewatch_service.steps import tracking
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import (
    Awaited,
    Project,
    StoredComparison,
    StoredResult,
    Unindexed,
)

_log = logging.getLogger(__name__)


def index(db: Session, project: Project, row: StoredResult, result: Result) -> set[str]:
    """Add a result to ancestry, summaries and its branch; return the commits with a new parent.

    The caller holds the project's lock. A pull request's or trial's result is not added.
    """
    if not (context := context_of(row)).is_history:
        return set()
    # Any other branch may hold unreviewed code, which must not rewrite what is known.
    on_main = row.branch == project.baseline_branch
    if on_main and aliasing.declare(db, project.id, result.policy.case_aliases or ()):
        tracking.look_again(db, project)
    _note_testbed(db, row)
    linked = ancestry.record(db, row, context, may_correct=on_main)
    measured = [case for case in result.cases if case.runs]
    summaries.store(db, row, measured, is_dirty(result, row.commit_sha))
    if row.branch:
        moved = branches.place(db, project.id, row.branch, row.commit_sha, linked)
        if on_main:
            tracking.look_again_at(db, project, moved)
    return linked


def _note_testbed(db: Session, row: StoredResult) -> None:
    db.merge(ActiveTestbed(project_id=row.project_id, key=row.testbed_key, name=row.testbed_name))


def catch_up(db: Session) -> None:
    """Index what a migration left. Replicas that start together share the work."""
    while result_id := db.scalar(
        select(Unindexed.result_id).order_by(Unindexed.result_id).limit(1)
    ):
        row = db.get_one(StoredResult, result_id)
        registry.lock(db, project := db.get_one(Project, row.project_id))
        if db.scalar(delete(Unindexed).filter_by(result_id=row.id).returning(Unindexed.result_id)):
            _index_stored(db, project, row)
            _log.info("indexed a result", extra={"result_id": row.id})
        db.commit()


def _index_stored(db: Session, project: Project, row: StoredResult) -> None:
    loader, context = ResultLoader(db), context_of(row)
    result = loader.open(row.id)
    if not summaries.refresh(db, row, result.cases):
        for sha in context.lineage[:1]:
            db.merge(Awaited(result_id=row.id, sha=sha))
        if context.is_history:
            base = baselines.find(db, loader, project, context, result, with_history=False).base
            index(db, project, row, result)
            renaming.record(db, row, renaming.find(db, loader, row, base, result))
    if context.is_history:
        _note_testbed(db, row)
        comparison = unpack(Comparison, db.get_one(StoredComparison, row.id).content)
        verdicts.store(db, row, result, comparison)
        tracking.look_again_near(db, project, row)
