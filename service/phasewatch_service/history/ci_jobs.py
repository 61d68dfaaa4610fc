"""Which CI job made a result, and which jobs are siblings: those of one CI run, as in a matrix.

Siblings may measure one case on one testbed, and differ in what no result records.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch_service.storage.tables import StoredResult


class CiJob(NamedTuple):
    """The id of a CI run and the name of one of its jobs, as far as an upload gave them."""

    run: int | None = None
    name: str | None = None


def of_results(db: Session, result_ids: Collection[int]) -> dict[int, CiJob]:
    """The job of each result that still exists."""
    if not result_ids:
        return {}
    rows = select(StoredResult.id, StoredResult.placement).where(StoredResult.id.in_(result_ids))
    return {
        result_id: CiJob(context.get("run"), context.get("job")) if context else CiJob()
        for result_id, context in db.execute(rows)
    }


def siblings(jobs: Iterable[CiJob]) -> list[set[str]]:
    """For each run that has several of these jobs, their names."""
    by_run = defaultdict[int, set[str]](set)
    for run, name in jobs:
        if run and name:
            by_run[run].add(name)
    return [names for names in by_run.values() if len(names) > 1]
