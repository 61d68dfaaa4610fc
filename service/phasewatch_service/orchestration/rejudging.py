"""Storing a result's comparison, and making it again when what it rests on changes."""

import secrets
from collections.abc import Collection

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from phasewatch.comparison.compare import HISTORY_RESULTS
from phasewatch.reports import headlines
from phasewatch_service.github import outbox
from phasewatch_service.history import branches, verdicts
from phasewatch_service.history.tables import BranchPosition
from phasewatch_service.projects import registry
from phasewatch_service.results import renaming, spikes
from phasewatch_service.results.judging import Judgement, judge, same_place
from phasewatch_service.results.loading import ResultLoader, context_of
from phasewatch_service.steps import tracking
from phasewatch_service.storage.packing import pack
from phasewatch_service.storage.tables import Awaited, Project, StoredComparison, StoredResult
from phasewatch_service.tasks import queue

TASK = "compare"


def store(db: Session, project: Project, row: StoredResult, judgement: Judgement) -> None:
    """Store or replace a result's comparison, verdicts and renames, and queue what follows.

    The caller holds the project's lock, and commits.
    """
    stored = db.get(StoredComparison, row.id) or StoredComparison(
        result_id=row.id, link_key=secrets.token_urlsafe(16)
    )
    stored.verdict = judgement.comparison.verdict
    stored.headline = headlines.headline([judgement.comparison])
    stored.content = pack(judgement.comparison)
    db.add(stored)
    db.execute(delete(Awaited).filter_by(result_id=row.id))
    db.add_all(Awaited(result_id=row.id, sha=sha) for sha in judgement.awaited)
    renaming.record(db, row, judgement.moves)
    if context_of(row).is_history:
        verdicts.store(db, row, judgement.result, judgement.comparison)
        tracking.look_again_near(db, project, row)
        tell_those_on_a_spike(db, row)
    if _overtaken(db, row, judgement):
        queue.enqueue(db, project.id, TASK, str(row.id))
    outbox.comparison_stored(db, project, row)


def judge_again(db: Session, project: Project, key: str) -> None:
    """Compare the result whose id is `key` again and store that, unless it has been deleted.

    Locks the project after comparing, and leaves the last commit to the caller.
    """
    if not (row := db.get(StoredResult, int(key))) or row.project_id != project.id:
        return
    loader = ResultLoader(db)
    judgement = judge(db, project, row, loader.open(row.id), loader.weights(row.id))
    registry.lock(db, project)
    if db.scalar(select(StoredResult.id).filter_by(id=row.id)):  # it may have been deleted
        store(db, project, row, judgement)


def tell_those_waiting(db: Session, news: StoredResult, linked: Collection[str] = ()) -> None:
    """Queue new comparisons for the results whose baseline may change as `news` comes or goes.

    `linked` are the commits whose parents have just been learned.
    """
    if news.trial:
        return
    shas = {news.commit_sha, news.head_sha or news.commit_sha, *linked}
    waiting = select(Awaited.sha, StoredResult).join(StoredResult).where(Awaited.sha.in_(shas))
    # Sifted here: told the project, SQLite would walk through all its results.
    for sha, row in db.execute(waiting).all():
        may_use = row.testbed_key == news.testbed_key and (
            not news.pr or row.pr not in (None, news.pr)
        )
        if row.project_id == news.project_id and row.id != news.id and (may_use or sha in linked):
            queue.enqueue(db, news.project_id, TASK, str(row.id))


def tell_later_runs(db: Session, row: StoredResult) -> None:
    """Queue new comparisons for later uploads of this commit, which pool this upload's runs."""
    later = select(StoredResult.id).where(same_place(row), StoredResult.id > row.id)
    for result_id in db.scalars(later).all():
        queue.enqueue(db, row.project_id, TASK, str(result_id))


def tell_those_after(db: Session, row: StoredResult) -> None:
    """Queue new comparisons for the results whose noise estimate uses this one.

    Those are the results of the next commits on its branch, and of pull requests on them.
    """
    if not context_of(row).is_history or not row.branch:
        return
    for position in branches.positions(db, row.project_id, row.branch, [row.commit_sha]).values():
        alike = (StoredResult.project_id == row.project_id) & (
            StoredResult.testbed_key == row.testbed_key
        )
        measured = exists().where(alike, StoredResult.commit_sha == BranchPosition.sha)
        later = select(BranchPosition.sha).where(branches.on(row.project_id, row.branch), measured)
        later = later.where(BranchPosition.position > position).order_by(BranchPosition.position)
        shas = db.scalars(later.limit(HISTORY_RESULTS)).all()
        based_on = select(StoredResult.id).join(Awaited).where(alike, Awaited.sha.in_(shas))
        for result_id in db.scalars(based_on.distinct()).all():
            queue.enqueue(db, row.project_id, TASK, str(result_id))


def tell_those_on_a_spike(db: Session, row: StoredResult) -> None:
    """Queue new comparisons for pull requests and trials whose baseline it may prove a spike."""
    if not context_of(row).is_history or not spikes.follows_a_rise(db, row):
        return
    waiting = select(StoredResult).join(Awaited).where(Awaited.sha == row.parent_sha)
    for each in db.scalars(waiting).all():
        is_alike = (each.project_id, each.testbed_key) == (row.project_id, row.testbed_key)
        if is_alike and not context_of(each).is_history:
            queue.enqueue(db, row.project_id, TASK, str(each.id))


def _overtaken(db: Session, row: StoredResult, judgement: Judgement) -> bool:
    """Whether a result that matters was stored while this one was being compared."""
    shas = judgement.awaited
    awaited = StoredResult.commit_sha.in_(shas) | StoredResult.head_sha.in_(shas)
    late = select(StoredResult.id).where(
        StoredResult.project_id == row.project_id,
        StoredResult.id > judgement.newest_seen,
        StoredResult.id != row.id,
        awaited | (same_place(row) & (StoredResult.id < row.id)),
    )
    return db.scalar(late.limit(1)) is not None
