"""Looking for steps near what has changed.

A branch is examined in blocks, so an upload costs the same however long the history is.
"""

from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from phasewatch.history.steps import find_steps
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition, TrackedCase
from phasewatch_service.history.trends import Trend, measured_places
from phasewatch_service.results.loading import ResultLoader
from phasewatch_service.steps import histories, settling
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, StoredResult
from phasewatch_service.tasks import queue

TASK = "steps"

_BLOCK = 100  # positions
_BEFORE, _AFTER = 250, 100  # measured commits that are read around a block
_EDGE = 50  # of those, at each end: too near it to overrule what was found with more in view
_MOST_CELLS = 2_000_000  # commits times phases
_AT_ONCE = 20  # cases that an upload waits for; the queue does the others
_DELAY_S = 1  # uploads come in bursts


def look_again_near(db: Session, project: Project, row: StoredResult) -> None:
    """Queue a search for steps around a result's commit, on its testbed.

    Does nothing for a pull request's result, or a commit that is not on the baseline branch.
    """
    placed = branches.positions(db, project.id, project.baseline_branch, [row.commit_sha])
    if placed and row.pr is None:
        _enqueue(db, project, row.testbed_key, placed[row.commit_sha] // _BLOCK)


def look_again_at(db: Session, project: Project, positions: range) -> None:
    """Queue a search for steps around these positions of the baseline branch, on every testbed."""
    if positions:
        testbeds = select(TrackedCase.testbed_key).filter_by(project_id=project.id).distinct()
        for testbed in db.scalars(testbeds).all():
            for block in range(positions[0] // _BLOCK, positions[-1] // _BLOCK + 1):
                _enqueue(db, project, testbed, block)


def follow(db: Session, project: Project, branch: str) -> None:
    """Make `branch` the baseline branch, and queue a search for steps along all of it."""
    project.baseline_branch = branch
    branches.rebuild(db, project.id, branch)
    look_again(db, project)


def look_again(db: Session, project: Project) -> None:
    """Queue a search for steps along the whole baseline branch, on every testbed."""
    branch = project.baseline_branch
    length = select(func.count()).where(branches.on(project.id, branch))
    look_again_at(db, project, range(db.scalar(length) or 0))


def _enqueue(db: Session, project: Project, testbed: str, block: int) -> None:
    queue.enqueue(db, project.id, TASK, f"{testbed} {block}", _DELAY_S)


def examine(db: Session, project: Project, key: str) -> None:
    """Find and store the steps of one block on one testbed. `key` is a task's: "TESTBED BLOCK"."""
    testbed, block = key.split()
    cases = select(TrackedCase).filter_by(project_id=project.id, testbed_key=testbed)
    _examine(db, project, db.scalars(cases).all(), int(block))


def examine_now(db: Session, project: Project, row: StoredResult, names: Collection[str]) -> None:
    """Find and store steps near an upload at once, for up to 20 of the cases in `names`.

    The upload's answer and the project's health then agree. The queue does the other cases.
    """
    placed = branches.positions(db, project.id, project.baseline_branch, [row.commit_sha])
    if placed and names:
        cases = select(TrackedCase).filter_by(project_id=project.id, testbed_key=row.testbed_key)
        chosen = [case for case in db.scalars(cases) if case.name in names]
        _examine(db, project, chosen[:_AT_ONCE], placed[row.commit_sha] // _BLOCK)


def _examine(db: Session, project: Project, cases: Collection[TrackedCase], block: int) -> None:
    loader = ResultLoader(db, wanted=())
    for tracked in cases:
        read_at = now()
        trend, trusted = _around(db, tracked, project.baseline_branch, block * _BLOCK)
        if trend.points:
            newest = loader.open(trend.points[-1].result_id)
            flat = any(case.flat for case in newest.cases if case.name == tracked.name)
            history = histories.of_trend(db, trend, flat)
            db.commit()
            found = find_steps(history, newest.policy)
            settling.settle(db, project, trend, trusted, found, read_at)
        else:  # all its results have gone
            settling.settle(db, project, trend, trusted, [], read_at)


def _around(db: Session, tracked: TrackedCase, branch: str, start: int) -> tuple[Trend, range]:
    """The stretch to examine, and the positions in it for which its answer holds."""
    places = measured_places(tracked, branch)
    inside = db.scalars(
        places.where(BranchPosition.position.between(start, start + _BLOCK - 1))
    ).all()
    later = places.where(BranchPosition.position >= start + _BLOCK).order_by(
        BranchPosition.position
    )
    after = db.scalars(later.limit(_AFTER)).all()
    wanted = _BEFORE + len(inside) + len(after)
    trend = Trend(db, tracked, branch, wanted, before=after[-1] + 1 if after else start + _BLOCK)
    if len(trend.points) > (most := _MOST_CELLS // max(trend.phase_count, 1)):
        wanted = most + len(after)  # so many phases get a shorter look back
        trend = Trend(db, tracked, branch, wanted, before=trend.points[-1].position + 1)
    edge = min(_EDGE, wanted // 4)
    low = trend.points[edge].position if len(trend.points) == wanted else 0
    high = after[-_EDGE] if len(after) == _AFTER else 2**31
    return trend, range(low, high)
