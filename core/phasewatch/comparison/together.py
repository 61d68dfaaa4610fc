"""Changes that every phase shares, which measuring phases against each other would cancel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.comparison.estimate import Estimate
from phasewatch.comparison.noise import Design
from phasewatch.comparison.series import Series
from phasewatch.model.run import Part

_FEWEST_PHASES = 3
_FEWEST_FOR_A_PATTERN = 6
_MOST_PHASES = 200
_NEARLY_ALL = 0.8
_CLEAR_PATTERN = 4  # standard errors
_MACHINE_ERROR = 0.25  # how far off the machine's part may be


@dataclass(frozen=True)
class Together:
    part: Part
    members: list[Series]
    estimate: Estimate
    certain: bool
    machine: float = 0.0  # the shift that is put down to the machine, and left out of `estimate`


def shared_change(
    design: Design, series: Sequence[Series], part: Part, alpha: float
) -> Together | None:
    """Certain if the level of the middle phase moved, and nearly all phases went along."""
    members = [s for s in series if s.part == part]
    main = [s for s in members if s.logs is not None][:_MOST_PHASES]
    if len(main) < _FEWEST_PHASES:
        return None
    levels = np.array([_per_call(s) for s in main]).T
    levels -= design.sides(levels)[0].mean(axis=0)
    shifts, machine = design.sides(levels)[1].mean(axis=0), 0.0
    # A run's middle phase, rather than the mean, so that a few real changes do not count.
    estimate = design.difference(median_of_known(levels.T), main[0].bound)
    if not design.same_job and (split := _apart_from_the_machine(design, levels, shifts)):
        estimate, machine, shifts = split
    slack = median(float(s.table.rounding[s.row]) / min(s.base_ns, s.head_ns) for s in main)
    estimate = replace(estimate, slack=slack)
    along = shifts * np.sign(estimate.shift) > 0.4 * abs(estimate.shift)
    nearly_all = min(along.mean(), np.average(along, weights=[s.weight for s in main]))
    if main[0].table.head.flat:  # the longer half may all hold one and the same phase
        nearly_all = min(nearly_all, along[len(main) // 2 :].mean())
    certain = estimate.significant(alpha) and not estimate.vetoed and nearly_all >= _NEARLY_ALL
    return Together(part, members, estimate, bool(certain), machine)


def _per_call(series: Series) -> Floats:
    if series.windows is not None:
        return median_of_known(series.windows.T)
    level: Floats = np.log(
        np.where(series.ns > 0, series.ns, np.nan) / np.nan_to_num(series.calls, nan=1)
    )
    return level


def _apart_from_the_machine(
    design: Design, levels: Floats, shifts: Floats
) -> tuple[Estimate, float, Floats] | None:
    """A busier machine has a signature: it slows some phases more than others.

    The runs of one side show how much each phase feels it. If the sides differ by that pattern,
    only the rest, which is the same for all phases, is a change of the code.
    """
    known = ~np.isnan(levels).any(axis=1)
    side, noise = design.side[known], levels[known]
    for own in np.unique(side):
        noise[side == own] -= noise[side == own].mean(axis=0)
    state = np.median(noise, axis=1)
    if len(shifts) < _FEWEST_FOR_A_PATTERN or len(side) < 8 or not state.any():
        return None
    feels = state @ noise / (state @ state)
    spread, df = float(((feels - feels.mean()) ** 2).sum()), len(shifts) - 2
    if spread < 1e-9:
        return None
    machine = float((feels - feels.mean()) @ shifts / spread)
    rest = shifts - machine * feels
    scatter = float(((rest - rest.mean()) ** 2).sum() / df)
    if machine**2 <= _CLEAR_PATTERN**2 * scatter / spread:
        return None
    within = scatter * (1 / len(shifts) + feels.mean() ** 2 / spread)
    return Estimate(float(rest.mean()), within, (_MACHINE_ERROR * machine) ** 2, df), machine, rest
