"""Looking for steps near what has changed, and recognising those that are known.

A branch is examined in blocks, so an upload costs the same however long the history is.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from phasewatch.history.steps import CaseHistory, Step, find_steps
from phasewatch.model.merge import changed_entries
from phasewatch.model.run import Part
from phasewatch_service.github import accepting
from phasewatch_service.history import branches
from phasewatch_service.history.tables import Place, TrackedCase
from phasewatch_service.history.trends import Point, Trend, measured_places
from phasewatch_service.projects import registry
from phasewatch_service.results.shelf import Shelf
from phasewatch_service.steps.figures import StepFigures
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.storage.tables import Project, StoredResult
from phasewatch_service.tasks import queue

TASK = "steps"

_BLOCK = 100  # positions
_BEFORE, _AFTER = 250, 100  # measured commits that are read around a block
_EDGE = 50  # of those, at each end: too near it to overrule what was found with more in view
_DRIFT = 2  # measured commits by which a known step may move as more are added
_DELAY_S = 1  # uploads come in bursts


def look_again_near(db: Session, project: Project, row: StoredResult) -> None:
    placed = branches.positions(db, project.id, project.baseline_branch, [row.commit_sha])
    if placed and row.pr is None:
        _enqueue(db, project, row.testbed_key, placed[row.commit_sha] // _BLOCK)


def look_again_at(db: Session, project: Project, positions: range) -> None:
    if positions:
        testbeds = select(TrackedCase.testbed_key).filter_by(project_id=project.id).distinct()
        for testbed in db.scalars(testbeds).all():
            for block in range(positions[0] // _BLOCK, positions[-1] // _BLOCK + 1):
                _enqueue(db, project, testbed, block)


def follow(db: Session, project: Project, branch: str) -> None:
    """Make it the baseline branch."""
    project.baseline_branch = branch
    length = select(func.count()).where(branches.on(project.id, branch))
    look_again_at(db, project, range(db.scalar(length) or 0))


def _enqueue(db: Session, project: Project, testbed: str, block: int) -> None:
    queue.enqueue(db, project.id, TASK, f"{testbed} {block}", _DELAY_S)


def examine(db: Session, project: Project, key: str) -> None:
    testbed, block = key.split()
    cases = select(TrackedCase).filter_by(project_id=project.id, testbed_key=testbed)
    shelf = Shelf(db)
    for tracked in db.scalars(cases).all():
        trend, trusted = _around(db, tracked, project.baseline_branch, int(block) * _BLOCK)
        if trend.points:
            newest = shelf.open(trend.points[-1].result_id)
            flat = any(case.flat for case in newest.cases if case.name == tracked.name)
            history = _history(trend, flat)
            db.commit()
            _settle(db, project, trend, trusted, find_steps(history, newest.policy))


def _around(db: Session, tracked: TrackedCase, branch: str, start: int) -> tuple[Trend, range]:
    """The stretch to examine, and the positions in it for which its answer holds."""
    places = measured_places(tracked, branch)
    inside = db.scalars(places.where(Place.position.between(start, start + _BLOCK - 1))).all()
    later = places.where(Place.position >= start + _BLOCK).order_by(Place.position)
    after = db.scalars(later.limit(_AFTER)).all()
    wanted = _BEFORE + len(inside) + len(after)
    trend = Trend(db, tracked, branch, wanted, before=after[-1] + 1 if after else start + _BLOCK)
    low = trend.points[_EDGE].position if len(trend.points) == wanted else 0
    high = after[-_EDGE] if len(after) == _AFTER else 2**31
    return trend, range(low, high)


def _history(trend: Trend, flat: bool) -> CaseHistory:
    paths, records = trend.everything()
    changed = (old.setting != new.setting for old, new in pairwise(trend.points))
    total, overlapped, margins = (
        np.array([point.median_of(column) for point in trend.points], float)
        for column in ("steady_ns", "overlapped_ns", "margins_ns")
    )
    return CaseHistory(
        case=trend.case.name,
        paths=paths,
        total=total,
        parts={part: records[part.value].astype(float) for part in Part},
        settings=list(accumulate(changed, initial=0)),
        flat=flat,
        ranks=trend.case.ranks,
        overlapped=overlapped,
        margins=margins,
    )


def _settle(db: Session, project: Project, trend: Trend, trusted: range, found: list[Step]) -> None:
    registry.lock(db, project)
    stored = list(db.scalars(select(StoredStep).filter_by(case_id=trend.case.id)))
    shas = {sha for row in stored for sha in (row.good_sha, row.commit_sha, row.bad_sha)}
    place = branches.positions(db, project.id, project.baseline_branch, shas)
    points = trend.points

    def is_same(row: StoredStep, step: Step) -> bool:
        low = points[max(step.first - _DRIFT, 0)].position
        high = points[min(step.last + _DRIFT, len(points) - 1)].position
        return (
            (row.slower, row.figures["shape"]) == (_is_slower(step), step.shape)
            and place.get(row.good_sha, high) < high
            and place.get(row.bad_sha, -1) >= low
        )

    for step in found:
        at = points[step.at].position
        same = [row for row in stored if is_same(row, step)]
        row = min(same, key=lambda row: abs(place.get(row.commit_sha, 0) - at), default=None)
        if row:
            stored.remove(row)
        if at in trusted:
            suspects = range(
                points[max(step.first - 1, 0)].position + 1, points[step.last].position + 1
            )
            accepted = accepting.reason_for(db, project, trend.case, step.origins, suspects)
            db.add(_updated(row or StoredStep(case_id=trend.case.id), step, points, accepted))
    for row in stored:
        # A creep that began before this stretch cannot be seen whole in it.
        in_view = place.get(row.good_sha, 0) >= points[0].position
        gone = row.commit_sha not in place or (in_view and place[row.commit_sha] in trusted)
        if gone and row.decided_at is None:
            db.delete(row)
    db.commit()


def _is_slower(step: Step) -> bool:
    return step.origins[0].change > 0


def _updated(
    row: StoredStep, step: Step, points: Sequence[Point], accepted: str | None
) -> StoredStep:
    good, bad = points[max(step.first - 1, 0)], points[step.last]
    known = StepFigures.model_validate(row.figures) if row.figures else None
    undone_by = points[step.undone_at].commit if step.undone_at else None
    # What undid it may lie past the end of this stretch.
    if known and known.undone_by not in {point.commit for point in points}:
        undone_by = undone_by or known.undone_by
    row.commit_sha, row.good_sha, row.bad_sha = points[step.at].commit, good.commit, bad.commit
    row.slower = _is_slower(step)
    row.figures = StepFigures(
        shape=step.shape,
        origins=step.origins,
        total_before_ns=step.total_before_ns,
        total_after_ns=step.total_after_ns,
        environment=changed_entries(good.setting["environment"], bad.setting["environment"]),
        fingerprint=changed_entries(good.setting["fingerprint"], bad.setting["fingerprint"]),
        undone_by=undone_by,
    ).model_dump(mode="json")
    if row.decided_at is None:
        if accepted or row.state == State.ACCEPTED:
            row.reason = accepted or ""
        standing = State.ACCEPTED if accepted else State.NEW
        row.state = State.FIXED if undone_by and row.slower else standing
    return row
