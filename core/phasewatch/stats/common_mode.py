"""The change that all series share. Measuring them against each other would hide it."""

from dataclasses import dataclass, replace

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.stats import tuning
from phasewatch.stats.design import Design
from phasewatch.stats.estimates import Estimates


@dataclass(frozen=True)
class CommonMode:
    """The shift of logarithms that all series share, head minus base, and each one's own."""

    estimate: Estimates  # of one series
    shifts: Floats  # of each series, the machine's part left out
    machine: float = 0.0  # the shift that is put down to the machine, and left out of `estimate`


def middle(design: Design, levels: Floats) -> Floats:
    """For each run, the median series, which a few real changes do not move."""
    return median_of_known(levels - design.sides(levels)[0].mean(axis=1, keepdims=True))


def common_mode(design: Design, levels: Floats, bound: float) -> CommonMode:
    """Estimate the shift of the median series. `levels` are series × runs, of logarithms.

    Between jobs, a shift with the pattern of a busier machine is put down to the machine.
    """
    base, head = design.sides(levels)
    shifts = head.mean(axis=1) - base.mean(axis=1)
    found = CommonMode(design.difference(middle(design, levels)[None], bound)[0], shifts)
    return found if design.same_job else _apart_from_the_machine(design, levels, found)


def _apart_from_the_machine(design: Design, levels: Floats, found: CommonMode) -> CommonMode:
    """A busier machine has a signature: it slows some series more than others.

    The runs of one job show how much each series feels it. If the sides differ by that pattern,
    only the rest, which is the same for all series, is a change of the code.
    """
    known = ~np.isnan(levels).any(axis=0)
    group, noise, shifts = np.minimum(design.group[known], 2), levels[:, known], found.shifts
    if len(shifts) < tuning.FEWEST_FOR_A_PATTERN or len(group) < tuning.RUNS_FOR_A_PATTERN:
        return found
    alike = group[:, None] == group
    noise = noise - noise @ (alike / alike.sum(axis=0))
    state = median_of_known(noise)
    feels = noise @ state / (state @ state or np.inf)
    contrast, df = feels - feels.mean(), len(shifts) - 2
    if np.isclose(spread := float(contrast @ contrast), 0):
        return found
    machine = float(contrast @ shifts / spread)
    rest = shifts - machine * feels
    scatter = rest.var() * len(rest) / df
    if machine**2 <= tuning.CLEAR_PATTERN**2 * scatter / spread:
        return found
    figures = {
        "shift": rest.mean(),
        "within": scatter * (1 / len(shifts) + feels.mean() ** 2 / spread),
        "between": (tuning.MACHINE_ERROR * machine) ** 2,
        "df": df,
        "odd_baseline": False,
    }
    estimate = replace(found.estimate, **{name: np.asarray(v) for name, v in figures.items()})
    return CommonMode(estimate, rest, machine)
