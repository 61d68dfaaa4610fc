"""Which series vouch for the machine's speed while each other one is measured."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.attribution.ledger import Effect
from phasewatch.attribution.shared import factor_of
from phasewatch.comparison.series import SHARING, Series, bound_of
from phasewatch.comparison.significance import on_one_scale
from phasewatch.model.base import PhasePath
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.common_mode import middle
from phasewatch.stats.controls import Adjusted, Controls, moved, unmoved
from phasewatch.stats.estimates import Estimates

Weights = list[tuple[PhasePath, float]]  # () is the median phase


class Adjuster:
    """Estimates each series' change with the machine's noise taken out, by control variates.

    `typical` is of its typical call, `whole` of its whole time. Both leave out `shared` changes.
    """

    def __init__(self, series: Series, shared: Sequence[Effect]) -> None:
        self._series, self._design, self._shared = series, series.table.design, shared
        factors = np.array([factor_of(shared, part) for part in series.part])
        self._factors = factors[:, None] ** (self._design.group == 1)
        # In a flat list, one phase may hold another, and would cancel its change.
        self._steady = series.of(*WORK) & (not series.table.tree.flat)
        for family in series.table.families:
            members = np.flatnonzero(np.isin(series.row, family))
            if len(series) - len(members) >= tuning.CONTROLS_A_FAMILY:  # or too few are left
                self._steady[members[tuning.CONTROLS_A_FAMILY :]] = False
        self.typical = self._typical_calls()
        self.whole = self._whole_times()

    def _typical_calls(self) -> Adjusted:
        """Window by window, against the typical calls of other phases that did not move."""
        series, design, spread = self._series, self._design, self._series.spread
        self._pool = spread[:0]
        if not len(spread):
            return Adjusted(design.difference(series.ns[:0]), np.zeros((0, 0))).placed(
                spread, len(series)
            )
        windows = series.windows - np.log(self._factors[spread, :, None])
        alone = design.difference(median_of_known(windows, 2))
        self._steady[spread[moved(alone, tuning.CONTROL_MOVED / tuning.MOST_CONTROLS)]] = False
        # A control that history lacks would cost every other series its history.
        usual = np.isnan(windows[..., 0]).mean(axis=1) <= 1 - tuning.NEARLY_ALL
        pool = np.flatnonzero(self._steady[spread] & usual)[: tuning.MOST_CONTROLS]
        self._pool = spread[pool]
        # Host and GPU time of one phase tend to change for one reason.
        allowed = series.row[spread, None] != series.row[self._pool]
        kept, fitted = unmoved(design, windows, pool, allowed, series.bound[spread])
        self._steady[self._pool[~kept]] = False

        calls = design.difference(np.log(series.calls[spread]))
        varies = np.ptp(series.calls[spread, : design.runs], axis=1) > 0
        found = fitted.estimates.widened(extra=calls.within * varies)
        found = replace(
            found, shift=found.shift + calls.shift, odd_baseline=found.odd_baseline & ~varies
        )
        return Adjusted(found, fitted.weights).placed(spread, len(series))

    def _whole_times(self) -> Adjusted:
        """Against the median of the series of the same part that did not move."""
        series, design = self._series, self._design
        values, bound = on_one_scale(design, series.ns / self._factors, series.bound)
        steady = self._steady & series.always & ~moved(design.difference(values))
        paces = {
            part: middle(design, members)
            for part in SHARING
            if len(members := values[steady & series.of(part)][: tuning.MOST_CONTROLS])
            > tuning.FEWEST_FOR_COMMON_MODE
        }
        self._paced = list(paces)
        self._pace = Controls(design, np.reshape([*paces.values()], (-1, len(design.group), 1)))
        found = self._adjusted(values, series.part, bound)
        least = np.minimum(series.base_ns, series.head_ns)
        slack = series.table.rounding[series.row] / np.where(least > 0, least, series.weight)
        return replace(found, estimates=replace(found.estimates, slack=slack))

    def _adjusted(self, values: Floats, parts: Sequence[Part | None], bound: Floats) -> Adjusted:
        allowed = np.array([part == each for part in parts for each in self._paced], bool)
        return self._pace.adjust(
            values[..., None], allowed.reshape(len(parts), len(self._paced)), bound
        )

    def of_sum(self, ns: Floats, part: Part | None) -> tuple[Estimates, Weights]:
        """As `whole`, for any one time of this part. With None, nothing is adjusted."""
        found = self._of_times(ns[None], part)
        return found.estimates[0], [((), weight) for weight in found.weights[0] if weight]

    def of_each(self, ns: Floats, part: Part) -> Estimates:
        """The same for each of several times."""
        return self._of_times(ns, part).estimates

    def _of_times(self, ns: Floats, part: Part | None) -> Adjusted:
        ns = ns / factor_of(self._shared, part) ** (self._design.group == 1)
        values, bound = on_one_scale(self._design, ns, bound_of(part))
        return self._adjusted(values, [part] * len(ns), bound)

    def controls_of(self, k: int, typical: bool) -> Weights:
        if not typical:
            return [((), weight) for weight in self.whole.weights[k] if weight]
        paths = [self._series.table.paths[row] for row in self._series.row[self._pool]]
        return [pair for pair in zip(paths, self.typical.weights[k], strict=True) if pair[1]]
