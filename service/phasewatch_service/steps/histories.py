"""A stretch of a trend as the search for steps takes it, with what its verdicts found."""

from itertools import accumulate, pairwise

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.arrays import Floats
from phasewatch.history.steps import CaseHistory, Step
from phasewatch.model.base import PhasePath
from phasewatch.model.run import Metric, Part
from phasewatch.model.summary import key_of
from phasewatch_service.history import verdicts
from phasewatch_service.history.trends import Trend
from phasewatch_service.steps.figures import StepFigures
from phasewatch_service.steps.tables import StoredStep


def of_trend(db: Session, trend: Trend, flat: bool) -> CaseHistory:
    """The input of `find_steps` for a trend, with its verdicts' findings and known slowdowns.

    `flat` says that the case's source does not tell which phase lies in which.
    """
    paths, records = trend.everything()
    changed = (old.setting != new.setting for old, new in pairwise(trend.points))
    total, overlapped, margins = (
        np.array([point.median_of(column) for point in trend.points], float)
        for column in ("steady_ns", "overlapped_ns", "margins_ns")
    )
    alarms, shifts = _of_verdicts(db, trend, paths)
    figures = {origin.metric.name for step in alarms for origin in step.origins if origin.metric}
    taken = [point.figures for point in trend.points]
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
        alarms=alarms,
        shifts=shifts,
        known=_known(db, trend, paths),
        metrics={name: _values(taken, name) for name in figures | taken[-1].keys()},
        searched=taken[-1],
    )


def _values(taken: list[dict[str, Metric]], name: str) -> Floats:
    """A figure at each point where it was taken as it last was; elsewhere NaN."""
    found = [figures.get(name) for figures in taken]
    last = next(filter(None, reversed(found)), None)
    return np.array([each.value if each and each.is_like(last) else None for each in found], float)


def _known(db: Session, trend: Trend, paths: list[PhasePath]) -> list[Step]:
    """The stored slowdowns that no verdict gave, as far as their commits are still in the trend."""
    index = {point.commit: k for k, point in enumerate(trend.points)}
    steps, today = [], dict[int, PhasePath]()
    for row in db.scalars(select(StoredStep).filter_by(case_id=trend.case.id, slower=True)):
        figures = StepFigures.model_validate(row.figures)
        of_a_verdict = any(o.cause or o.detail for o in figures.origins)
        if of_a_verdict or not index.keys() >= {row.good_sha, row.commit_sha, row.bad_sha}:
            continue
        today = today or {old: path for path in paths for old in trend.renames.keys(key_of(path))}
        origins = [
            origin.model_copy(update={"path": today.get(key_of(origin.path), origin.path)})
            for origin in figures.origins
        ]
        place = {
            "first": index[row.good_sha] + 1,
            "at": index[row.commit_sha],
            "last": index[row.bad_sha],
        }
        steps.append(Step.model_validate(dict(figures) | place | {"origins": origins}))
    return steps


def _of_verdicts(
    db: Session, trend: Trend, paths: list[PhasePath]
) -> tuple[list[Step], list[tuple[int, PhasePath]]]:
    """The regressions as steps, and the shifts, with their phases under today's names."""
    jobs = [[job.result_id for job in point.jobs] for point in trend.points]
    found = verdicts.moves_of(db, trend.case.name, jobs)
    index = {point.commit: k for k, point in enumerate(trend.points)}
    alarms, shifts = list[Step](), []
    for at, point in enumerate(trend.points):
        if not at or not (moves := found[at]):
            continue
        today = trend.todays_names(point, paths)
        shifts += [(at, today.get(path, path)) for path in moves.shifts]
        if moves.slowdowns:
            origins = [
                origin.model_copy(update={"path": today.get(origin.path, origin.path)})
                for origin in moves.slowdowns
            ]
            step = Step(
                shape="step",
                at=at,
                first=min(index.get(moves.baseline or "", at) + 1, at),
                last=at,
                origins=origins,
                total_before_ns=moves.total_before_ns,
                total_after_ns=moves.total_after_ns,
            )
            if not any(_is_overtaken(step, earlier) for earlier in alarms[-1:]):
                alarms.append(step)
    return alarms, shifts


def _is_overtaken(alarm: Step, earlier: Step) -> bool:
    """Whether one of its suspects has since been measured, and shows the same slowdown.

    Its own result is then about to be compared again.
    """
    own, others = ({origin.subject for origin in step.origins} for step in (alarm, earlier))
    return alarm.first <= earlier.at and own <= others
