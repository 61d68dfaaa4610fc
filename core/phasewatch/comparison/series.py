"""A series: one part of one phase's own time, run by run."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.table import Table
from phasewatch.model import figures
from phasewatch.model.run import QUANTILES, WINDOWS, Part, Spread

_FEWEST_CALLS = 10
# With no way to know the noise, only a change by more than this factor is believed.
PLAUSIBLE = {Part.HOST: 3, Part.KERNEL: 1.25, Part.COPY: 2, Part.WAIT: 3, Part.COMMUNICATION: 3}


@dataclass(frozen=True, eq=False)
class Series:
    table: Table
    row: int
    part: Part
    ns: Floats
    base_ns: float
    head_ns: float

    @property
    def weight(self) -> float:
        return max(self.base_ns, self.head_ns)

    @property
    def bound(self) -> float:
        return math.log(PLAUSIBLE[self.part])

    @cached_property
    def logs(self) -> Floats | None:
        """None if a run of either side spent no time here."""
        if not (self.ns[: self.table.design.runs] > 0).all():
            return None
        return np.log(np.where(self.ns > 0, self.ns, np.nan))

    @cached_property
    def calls(self) -> Floats:
        calls = self.table.column("calls")[:, self.row]
        return np.where(calls > 0, calls, np.nan)

    @cached_property
    def samples(self) -> float:
        """The fewest calls that a run of either side has seen, over all its iterations."""
        runs = self.table.runs[: self.table.design.runs]
        return float(np.min(self.calls[: len(runs)] * [run.iterations or 1 for run in runs]))

    @cached_property
    def _spreads(self) -> list[Spread | None] | None:
        runs = self.table.design.runs
        if not self.samples >= _FEWEST_CALLS:
            return None
        details = (of_run.get(self.row) for of_run in self.table.details)
        spreads = [detail.spreads.get(self.part) if detail else None for detail in details]
        spreads = [s if s and min(*s.windows, *s.quantiles) > 0 else None for s in spreads]
        return spreads if all(spreads[:runs]) else None

    @cached_property
    def windows(self) -> Floats | None:
        """Runs × windows: the logarithm of a typical call, less the shape that all runs share."""
        if not self._spreads:
            return None
        missing = [math.nan] * WINDOWS
        logs = np.log([figures.stretched(s.windows) if s else missing for s in self._spreads])
        own = logs[: self.table.design.runs]
        relative = own - own.mean(axis=1, keepdims=True)
        shape = relative.mean(axis=0)
        # Only a clear shape: taking out one that is noise would spread a bad run over the others.
        flat: Floats = logs - np.where(np.abs(shape) > relative.std(axis=0), shape, 0) - own.mean()
        return flat

    @cached_property
    def quantiles(self) -> Floats | None:
        """Runs × quantiles, in nanoseconds."""
        if not self._spreads:
            return None
        return np.array(
            [s.quantiles if s else [np.nan] * len(QUANTILES) for s in self._spreads], float
        )


def all_series(table: Table) -> list[Series]:
    """Every series that both sides measured and either spent time in, heaviest first."""
    found = []
    for part, times in table.times.items():
        base, head = table.medians(times)
        measured = ~np.isnan(times[: table.design.runs]).any(axis=0) & (base + head > 0)
        found += [
            Series(table, row, part, times[:, row], float(base[row]), float(head[row]))
            for row in np.flatnonzero(measured).tolist()
        ]
    return sorted(found, key=lambda series: -series.weight)
