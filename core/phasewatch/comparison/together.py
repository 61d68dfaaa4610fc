"""Changes that every phase shares, which measuring phases against each other would cancel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.estimate import Estimate
from phasewatch.comparison.noise import Design
from phasewatch.comparison.series import Series
from phasewatch.model import figures
from phasewatch.model.run import Part

_FEWEST_PHASES = 3
_MOST_PHASES = 200
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Together:
    part: Part
    estimate: Estimate
    members: list[Series]


def moved_together(
    design: Design, series: Sequence[Series], part: Part, alpha: float
) -> Together | None:
    """The level of the middle phase moved, and nearly all phases went along."""
    members = [s for s in series if s.part == part and s.logs is not None][:_MOST_PHASES]
    if len(members) < _FEWEST_PHASES:
        return None
    levels = np.array([_per_call(s) for s in members])
    levels -= levels[:, : design.base_runs].mean(axis=1, keepdims=True)
    # A run's middle phase, rather than the mean, so that a few real changes do not count.
    estimate = design.difference(figures.median_of_runs(levels), members[0].bound)
    if not estimate.significant(alpha) or estimate.vetoed:
        return None
    along = design.sides(levels.T)[1].mean(axis=0) / estimate.shift > 0.4
    weights = np.array([s.weight for s in members])
    if min(along.mean(), np.average(along, weights=weights)) < _NEARLY_ALL:
        return None
    return Together(part, estimate, [s for s in series if s.part == part])


def _per_call(series: Series) -> Floats:
    if series.windows is not None:
        level: Floats = np.median(series.windows, axis=1)
        return level
    assert series.logs is not None
    return series.logs - np.nan_to_num(np.log(series.calls))
