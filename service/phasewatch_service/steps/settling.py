"""Bringing the stored steps of a case in line with those that were just found."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.history.steps import Step
from phasewatch.model.merge import changed_entries
from phasewatch_service.github import accepting
from phasewatch_service.history import branches
from phasewatch_service.history.trends import Trend, TrendPoint
from phasewatch_service.projects import registry
from phasewatch_service.steps import coverage
from phasewatch_service.steps.figures import StepFigures
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.storage.tables import Project

_DRIFT = 2  # measured commits by which a known step may move as more are added


def settle(
    db: Session,
    project: Project,
    trend: Trend,
    trusted: range,
    found: Sequence[Step],
    read_at: datetime,
) -> None:
    """Make the case's stored steps at the `trusted` positions match `found`. Locks and commits.

    A step that was not found again is deleted, unless someone has decided on it or it was stored
    after `read_at`, when the trend was read.
    """
    own = select(StoredStep).filter_by(case_id=trend.case.id)
    if not found and not db.scalar(own.limit(1)):
        return
    registry.lock(db, project)
    stored = list(db.scalars(own.execution_options(populate_existing=True)))
    shas = {sha for row in stored for sha in (row.good_sha, row.commit_sha, row.bad_sha)}
    place = branches.positions(db, project.id, project.baseline_branch, shas)
    points, known = trend.points, _recognised(trend, found, stored, place)
    for number, step in enumerate(found):
        if points[step.at].position in trusted:
            row = known.get(number) or StoredStep(case_id=trend.case.id)
            _place(row, step, points)
            good, bad = points[max(step.first - 1, 0)], points[step.last]
            suspects = range(good.position + 1, bad.position + 1)
            accepted = accepting.reason_for(db, project, trend.case, step.origins, suspects)
            _judge(row, trend, accepted)
            db.add(row)
    start = points[0].position if points else 0
    for row in set(stored) - set(known.values()):
        # A creep that began before this stretch cannot be seen whole in it.
        in_view = place.get(row.good_sha, 0) >= start or trusted.start == 0
        gone = row.commit_sha not in place or (in_view and place[row.commit_sha] in trusted)
        if gone and row.decided_at is None and row.found_at < read_at:
            db.delete(row)
    db.commit()


def _recognised(
    trend: Trend, found: Sequence[Step], stored: Sequence[StoredStep], place: dict[str, int]
) -> dict[int, StoredStep]:
    """The row of each found step that is known, by its number. The closest pairs go first."""
    points, pairs = trend.points, []
    for number, step in enumerate(found):
        low = points[max(step.first - _DRIFT, 0)].position
        high = points[min(step.last + _DRIFT, len(points) - 1)].position
        for row in stored:
            near = place.get(row.good_sha, high) < high and place.get(row.bad_sha, -1) >= low
            if near and (row.slower, row.figures["shape"]) == (step.is_slower, step.shape):
                distance = abs(place.get(row.commit_sha, 0) - points[step.at].position)
                shared = any(
                    coverage.is_same(old, new, trend.renames)
                    for old in StepFigures.model_validate(row.figures).origins
                    for new in step.origins
                )
                if shared or not distance:
                    pairs.append((not shared, distance, number, row.id, row))
    known: dict[int, StoredStep] = {}
    for *_, number, _, row in sorted(pairs):
        if number not in known and row not in known.values():
            known[number] = row
    return known


def _place(row: StoredStep, step: Step, points: Sequence[TrendPoint]) -> None:
    good, bad = points[max(step.first - 1, 0)], points[step.last]
    undone_by = points[step.undone_at].commit if step.undone_at else None
    earlier = row.figures["undone_by"] if row.figures else None
    # What undid it may lie past the end of this stretch.
    if earlier not in {point.commit for point in points}:
        undone_by = undone_by or earlier
    row.commit_sha, row.good_sha, row.bad_sha = points[step.at].commit, good.commit, bad.commit
    row.slower = step.is_slower
    row.figures = StepFigures(
        shape=step.shape,
        origins=sorted(step.origins, key=lambda origin: origin.change < 0),
        total_before_ns=step.total_before_ns,
        total_after_ns=step.total_after_ns,
        environment=changed_entries(good.setting["environment"], bad.setting["environment"]),
        fingerprint=changed_entries(good.setting["fingerprint"], bad.setting["fingerprint"]),
        undone_by=undone_by,
    ).model_dump(mode="json")


def _judge(row: StoredStep, trend: Trend, accepted: str | None) -> None:
    """`accepted` is the reason that the pull requests among its suspects gave, if they did."""
    figures = StepFigures.model_validate(row.figures)
    if row.decided_at and row.decided_on:
        seen = StepFigures.model_validate(row.decided_on).origins
        if not (beyond := coverage.beyond(seen, figures.origins, trend.renames)):
            return
        decision = f"{row.state} by {row.decided_by or 'an admin'} on {row.decided_at:%Y-%m-%d}"
        decision += f" ({row.reason})" if row.reason else ""
        row.reopened, row.reason = f"It was {decision}, but since then {beyond}.", ""
        row.decided_at = row.decided_by = row.decided_on = None
    if accepted or row.state == State.ACCEPTED:
        row.reason = accepted or ""
    standing = State.ACCEPTED if accepted else State.NEW
    row.state = State.FIXED if figures.undone_by and row.slower else standing
