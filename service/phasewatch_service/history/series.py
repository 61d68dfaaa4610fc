"""One figure of one phase over commits, and all figures of all phases for export."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.figures import plain
from phasewatch.model.merge import changed_entries
from phasewatch.model.run import Part
from phasewatch.model.summary import FIGURES, Figure
from phasewatch_service.history.tables import BranchPosition, TrackedCase
from phasewatch_service.history.trends import Trend, TrendPoint, measured_places

EXPORTED = (
    "case",
    "ranks",
    "testbed",
    "commit",
    "position",
    "committed_at",
    "runs",
    "phase",
    *FIGURES,
)

_EXPORTED_AT_ONCE = 50  # commits


class Sample(Model):
    """A figure at one commit: its lowest, median and highest run, or null if not measured.

    Times are in nanoseconds. A part or a metric has only `median`.
    """

    commit: str
    position: int
    subject: str | None
    committed_at: datetime | None
    result_id: int
    runs: int
    low: float | None
    median: float | None
    high: float | None
    old_name: str | None  # what the phase was called then, if it has since been renamed
    changes: list[str]  # to the environment and the fingerprint, since the commit before


def of_phase(trend: Trend, path: PhasePath, figure: Figure | Part) -> list[Sample]:
    """A phase's figure at each point of the trend, oldest first. A part has only its median."""
    stored = trend.records([path])[str(figure)][:, 0].tolist()
    extents = [[np.nan, ns, np.nan] for ns in stored] if isinstance(figure, Part) else stored
    return _samples(trend.points, extents, trend.old_names(path))


def of_metric(trend: Trend, name: str) -> list[Sample]:
    """A metric of the whole run at each point of the trend, oldest first, in `median` alone."""
    metrics = (point.figures.get(name) for point in trend.points)
    extents = [[np.nan, metric.value if metric else np.nan, np.nan] for metric in metrics]
    return _samples(trend.points, extents, [None] * len(extents))


def _samples(
    points: Sequence[TrendPoint], extents: list[list[float]], old_names: Sequence[str | None]
) -> list[Sample]:
    changes = [[], *(changes_between(old, new) for old, new in pairwise(points))]
    return [
        Sample(
            commit=point.commit,
            position=point.position,
            subject=point.subject,
            committed_at=point.committed_at,
            result_id=point.result_id,
            runs=point.runs,
            low=_rounded(low),
            median=_rounded(median),
            high=_rounded(high),
            old_name=old_name,
            changes=changed,
        )
        for point, (low, median, high), old_name, changed in zip(
            points, extents, old_names, changes, strict=False
        )
    ]


def changes_between(old: TrendPoint, new: TrendPoint) -> list[str]:
    """A line "key old → new" for each entry of the environment or fingerprint that differs."""
    was, now = old.setting, new.setting
    if was == now:
        return []
    return [entry for of in now for entry in changed_entries(was[of], now[of])]


def _rounded(value: float) -> float | None:
    """To the digits that a summary keeps."""
    return plain(float(f"{value:.7g}"))


def exported(db: Session, case: TrackedCase, branch: str) -> Iterator[list[dict[str, Any]]]:
    """Yield each commit's rows, oldest first: a phase's medians in each, keyed by `EXPORTED`.

    Renamed phases have today's names. Commits `db` between reads.
    """
    positions = db.scalars(measured_places(case, branch).order_by(BranchPosition.position)).all()
    newest = Trend(db, case, branch, 1)
    today = newest.paths_at(newest.points[0]) if newest.points else []
    for start in range(0, len(positions), _EXPORTED_AT_ONCE):
        stretch = positions[start : start + _EXPORTED_AT_ONCE]
        trend = Trend(db, case, branch, len(stretch), before=stretch[-1] + 1)
        paths, records = trend.everything(today)
        db.commit()  # the reader may be slow
        names = list(map(words.path, paths))
        medians = np.stack([records[figure][..., 1] for figure in FIGURES], axis=-1)
        for point, phases in zip(trend.points, medians.tolist(), strict=True):
            time = point.committed_at and point.committed_at.isoformat()
            of = case.name, case.ranks, case.testbed_name, point.commit, point.position, time
            rows = (
                (name, list(map(_rounded, row))) for name, row in zip(names, phases, strict=True)
            )
            yield [
                dict(zip(EXPORTED, (*of, point.runs, name, *values), strict=True))
                for name, values in rows
                if any(value is not None for value in values)
            ]
