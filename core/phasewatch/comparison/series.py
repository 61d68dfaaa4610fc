"""A series is one part of one phase's own time, run by run. All of a case's stand in one table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.comparison.align import AlignedRuns
from phasewatch.model import figures
from phasewatch.model.policy import Limits
from phasewatch.model.run import QUANTILES, WINDOWS, WORK, Part
from phasewatch.stats import tuning

SHARING = (Part.HOST, Part.KERNEL)  # the parts that have a common mode
_PLAUSIBLE = {Part.KERNEL: tuning.PLAUSIBLE_KERNEL, Part.COPY: tuning.PLAUSIBLE_COPY}
_NO_SPREAD = [0.0] * (WINDOWS + len(QUANTILES))


def bound_of(part: Part | None) -> float:
    """The largest shift of logarithms that noise could plausibly make in a single run."""
    return math.log(_PLAUSIBLE.get(part or Part.HOST, tuning.PLAUSIBLE_OTHER))


@dataclass(frozen=True)
class Series:
    """The first axis of every array is the series, the heaviest first; the second, the runs."""

    table: AlignedRuns
    row: Ints
    part: list[Part]
    ns: Floats
    base_ns: Floats  # the medians
    head_ns: Floats

    def __len__(self) -> int:
        return len(self.row)

    def of(self, *parts: Part) -> Flags:
        return np.array([part in parts for part in self.part], bool)

    @cached_property
    def weight(self) -> Floats:
        return np.maximum(self.base_ns, self.head_ns)

    @cached_property
    def main(self) -> Flags:
        """The work that is a large part of the case, not counting its unmarked time."""
        return self.of(*WORK) & (self.weight >= self.table.main_ns)

    @cached_property
    def always(self) -> Flags:
        """Whether every run of both sides spent time in it."""
        return np.asarray(self.ns[:, : self.table.design.runs].all(axis=1))

    @cached_property
    def bound(self) -> Floats:
        return np.array(list(map(bound_of, self.part)))

    @cached_property
    def calls(self) -> Floats:
        calls = self.table.column("calls")[self.row]
        return np.where(calls > 0, calls, np.nan)

    @cached_property
    def samples(self) -> Floats:
        """The fewest calls that a run of either side has seen, over all its iterations."""
        seen = self.calls * self.table.of_runs(lambda run: run.iterations or 1)
        fewest: Floats = seen[:, : self.table.design.runs].min(axis=1)
        return fewest

    @cached_property
    def spread(self) -> Ints:
        """The series that have `windows` and `quantiles`, which count only these."""
        return self._spreads[0]

    @cached_property
    def quantiles(self) -> Floats:
        """Series × runs × quantiles of the time of a call."""
        return self._spreads[1][..., WINDOWS:]

    @cached_property
    def windows(self) -> Floats:
        """Series × runs × windows: a typical call's logarithm, less the shape that runs share.

        In lockstep, the two runs of a pair share the shape, and the machine's every change.
        """
        logs, design = np.log(self._spreads[1][..., :WINDOWS]), self.table.design
        if design.lockstep:
            base, head = np.split(logs, 2, axis=1)
            return np.concatenate([(base - head) / 2, (head - base) / 2], axis=1)
        own = logs[:, : self.table.design.runs]
        levels = own.mean(axis=2, keepdims=True)
        shape, spread = (own - levels).mean(1, keepdims=True), (own - levels).std(1, keepdims=True)
        # Only a clear shape: taking out one that is noise would spread a bad run over the others.
        flat: Floats = logs - shape * (np.abs(shape) > spread) - levels.mean(1, keepdims=True)
        return flat

    @cached_property
    def _spreads(self) -> tuple[Ints, Floats]:
        runs, details = self.table.design.runs, self.table.details
        enough = np.flatnonzero((self.samples >= tuning.FEWEST_CALLS) & self.always)
        flat: list[float] = []
        for k, row in zip(enough.tolist(), self.row[enough].tolist(), strict=True):
            part = self.part[k]
            for of_run in details:
                if row in of_run and (spread := of_run[row].spreads.get(part)):
                    flat += figures.stretched(spread.windows)
                    flat += spread.quantiles
                else:
                    flat += _NO_SPREAD
        values = np.fromiter(flat, float, len(flat))
        values = values.reshape(len(enough), len(details), len(_NO_SPREAD))
        known = np.asarray(values.all(axis=2))
        values[~known] = np.nan
        whole = known[:, :runs].all(axis=1)
        return enough[whole], values[whole]


def series_of(table: AlignedRuns, limits: Limits) -> Series:
    """The series of the phases that both sides have, if every run measured them and they matter."""
    parts, count = list(table.times), len(table.paths)
    ns = np.concatenate([np.zeros((0, len(table.runs))), *table.times.values()])
    base, head = table.medians(ns)
    weight, row = np.maximum(base, head), np.arange(len(ns)) % count
    measured = ~np.isnan(ns[:, : table.design.runs]).any(axis=1) & ~table.tree.changed[row]
    large = [
        k
        for k in np.flatnonzero(measured & (weight > 0)).tolist()
        if weight[k] >= limits.followed(k % count, parts[k // count]).min_share * table.size
    ]
    kept = np.array(sorted(large, key=lambda k: -weight[k]), np.int64)
    part = [parts[k] for k in (kept // count).tolist()]
    return Series(table, row[kept], part, ns[kept], base[kept], head[kept])
