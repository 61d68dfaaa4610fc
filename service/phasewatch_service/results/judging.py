"""Comparing an upload with its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.case import Case
from phasewatch.model.result import Result
from phasewatch.verdicts import compare, with_own_base
from phasewatch_service.history import aliases
from phasewatch_service.results import baselines, batches, renaming
from phasewatch_service.results.batches import Batch
from phasewatch_service.results.loading import ResultLoader, commit_of, context_of, is_dirty
from phasewatch_service.results.pooling import MOST_POOLED, fitted, pooled
from phasewatch_service.results.siblings import Siblings
from phasewatch_service.storage.tables import Project, StoredResult


@dataclass(frozen=True)
class Judgement:
    """An upload's comparison, with what is stored beside it.

    `awaited` are the commits whose news could change its baseline; `moves` its renamed phases.
    """

    result: Result  # with its cases under their newest names
    comparison: Comparison
    awaited: list[str]
    moves: renaming.ByCase
    newest_seen: int  # results after this one came too late for it


def judge(
    db: Session, project: Project, row: StoredResult, result: Result, weights: Mapping[str, int]
) -> Judgement:
    """Compare an upload, pooled with earlier ones of its commit, with its baseline.

    Writes nothing, but commits `db` so that the slow comparison runs outside any transaction.
    `weights` are the bytes of memory that its cases take, in their order.
    """
    newest = select(func.max(StoredResult.id)).filter_by(project_id=project.id)
    newest_seen, context = db.scalar(newest) or 0, context_of(row)
    dirty, declared = is_dirty(result, row.commit_sha), result.policy.case_aliases or ()
    placed = result.model_copy(update={"commit": commit_of(row, dirty)})
    if context.takes_base_of(result):
        db.commit()
        return Judgement(result, batches.joined([with_own_base(placed)]), [], {}, newest_seen)
    known = [*aliases.of_project(db, project.id), *declared]
    result, placed = result.aliased(known), placed.aliased(known)
    weights = {case.name: each for case, each in zip(result.cases, weights.values(), strict=True)}
    # Runs of uncommitted changes are of other code, and join no others.
    earlier = [] if dirty else _earlier_uploads(db, row)
    siblings = Siblings(db, context)

    def of_batch(batch: Batch) -> tuple[Comparison, list[str], renaming.ByCase]:
        loader = ResultLoader(db, declared, batch.names)
        loader.allow(batch.allowance // 3)
        clean = [each for each in earlier if not loader.is_dirty(each)]

        def with_earlier_runs(case: Case) -> Case:
            holding = [each for each in clean if case.name in loader.weights(each)]
            return pooled([*loader.cases(siblings.without(holding), case.name), case])

        cases = [with_earlier_runs(case) for case in placed.cases if case.name in batch.names]
        head = placed.model_copy(update={"cases": cases})
        loader.allow(2 * batch.allowance // 3)
        found = baselines.find(db, loader, project, context, head, row.id or 0, others=weights)
        moves = renaming.find(db, loader, row, found.base, head) if context.is_history else {}
        db.commit()
        base, head = fitted(found.base, head, batch.share)
        shares = dict.fromkeys(batch.names, batch.share)
        comparison = compare(base, head, found.history, budget_shares=shares, chosen=found.chosen)
        return comparison, found.awaited, moves

    parts, awaited, moved = zip(*map(of_batch, batches.of(weights)), strict=True)
    moves = {name: paths for each in moved for name, paths in each.items()}
    return Judgement(result, batches.joined(parts), max(awaited, key=len), moves, newest_seen)


def same_place(row: StoredResult) -> ColumnElement[bool]:
    """The SQL condition for the uploads whose runs are pooled with this one's, itself included."""
    return (
        (StoredResult.project_id == row.project_id)
        & (StoredResult.commit_sha == row.commit_sha)
        & (StoredResult.testbed_key == row.testbed_key)
        & (StoredResult.pr == row.pr)
        & (StoredResult.trial == row.trial)
    )


def _earlier_uploads(db: Session, row: StoredResult) -> Sequence[int]:
    earlier = select(StoredResult.id).where(same_place(row), StoredResult.excluded.is_(None))
    if row.id:
        earlier = earlier.where(StoredResult.id < row.id)
    return db.scalars(earlier.order_by(StoredResult.id.desc()).limit(MOST_POOLED)).all()[::-1]
