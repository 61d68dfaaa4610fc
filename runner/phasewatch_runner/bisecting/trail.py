"""The time that a bisection follows, and how it differs between two commits.

A verdict gives figures only for what changed. A bisection must also know what did not, so this
reads one estimate from the tests that a comparison makes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from phasewatch import words
from phasewatch.arrays import Floats, median_of_known
from phasewatch.comparison import figures
from phasewatch.comparison.adjusting import Adjuster
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.common_ground import on_common_ground
from phasewatch.comparison.outcome import Cause, Finding
from phasewatch.comparison.series import bound_of, series_of
from phasewatch.comparison.significance import on_one_scale
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.case import Case
from phasewatch.model.policy import Limits, Policy, Thresholds
from phasewatch.model.run import OUTSIDE, Part
from phasewatch.reports import phrases
from phasewatch.stats import tuning
from phasewatch.stats.common_mode import common_mode
from phasewatch.stats.estimates import Estimates

# The chance that noise exceeds a margin, in one direction. It only steers the search: a commit is
# named by a verdict, which has the policy's budget.
_BEYOND_MARGIN = 0.01

Measure = Literal[
    "typical call", "whole time", "with children", "unadjusted", "common mode", "total", "figure"
]
_WITH_CHILDREN = ("with children", "unadjusted")
_OF_NO_PHASE = ("common mode", "total", "figure")


class Shift(Model):
    """A difference of natural logarithms, so nearly a share. Plus means slower."""

    size: float
    margin: float
    unadjusted: float  # the size without controls

    @property
    def low(self) -> float:
        return self.size - self.margin

    @property
    def high(self) -> float:
        return self.size + self.margin


class Trail(Model):
    """The one time or figure that a bisection follows: its case, phase and kind of measure."""

    case: str
    suite: str | None  # the case of phasewatch.toml, if it has another name
    title: str
    paths: list[PhasePath]  # the phase or its repeated layers, under every name seen so far
    part: Part | None
    measure: Measure
    # Added to both sides where the good end has no such time, so that there is a ratio.
    padding_ns: float = 0

    @property
    def is_outside(self) -> bool:
        """Whether it is the time that a verdict leaves out, which only `Look.with_outside` has."""
        return self.measure == "figure" and self.paths == [(OUTSIDE,)]

    def is_touched_by(self, finding: Finding) -> bool:
        """Whether the finding is of this time, of a phase around it, or of one inside it."""
        if finding.metric or self.measure == "figure":
            return bool(finding.metric) and finding.path in self.paths
        if self.measure in _OF_NO_PHASE:
            return True
        return any(_are_nested(finding.path, path) for path in self.paths)


class Sides:
    """One case on two commits that were measured in turn."""

    def __init__(self, base: Case, head: Case, policy: Policy) -> None:
        before, after = on_common_ground(base, head, [])
        self._table = AlignedRuns(before, after, [], policy.aliases)
        self._design = self._table.design
        self._limits = Limits(policy, head.name, self._table.paths)
        self._series = series_of(self._table, self._limits)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return Adjuster(self._series, shared=[])

    def trail_of(
        self, finding: Finding, others: Sequence[Finding], named: Sequence[PhasePath] = ()
    ) -> Trail:
        """How to follow a finding of these two sides. `others` may hold its repeated layers.

        Of a change that all phases share, only that of the `named` ones is followed, if any.
        """
        layers = [other.path for other in others if finding.group and other.group == finding.group]
        is_new = finding.relative_to == "case"
        trail = Trail(
            case=finding.case,
            suite=self._table.head.suite,
            title=phrases.place(finding),
            paths=layers or [finding.path],
            part=finding.part,
            measure=self._measure_of(finding),
            padding_ns=abs(finding.delta_ns) if is_new and finding.cause != Cause.OVERLAP else 0,
        )
        return self.with_names(self._summed(trail, named) if finding.is_shared else trail)

    def _summed(self, shared: Trail, named: Sequence[PhasePath]) -> Trail:
        """The common mode jumps only once most phases are slower. Their sum shows each commit."""
        if shared.measure != "common mode":
            return shared
        summed = shared.model_copy(update={"measure": "unadjusted"})
        if named:
            return summed.model_copy(update={"paths": list(named), "title": words.path(named[0])})
        shift = self.shift(summed)
        return summed if shift and shift.low > tuning.MOST * shift.size > 0 else shared

    def timed_with(self, paths: Sequence[PhasePath]) -> set[PhasePath]:
        """These phases, and where the ranges changed, those that they traded time with."""
        return {self._table.paths[row] for row in self._traded(self._own(paths))}

    def has_on_both(self, is_wanted: Callable[[PhasePath], bool]) -> bool:
        """Whether both sides have measured any wanted phase or figure."""
        return any(True for _ in self._main_shifts(is_wanted))

    def _measure_of(self, finding: Finding) -> Measure:
        method = finding.evidence and finding.evidence.method
        if finding.metric:
            return "figure"
        if not finding.part or finding.cause == Cause.OVERLAP or method == "busiest rank":
            return "total"
        if finding.is_shared:
            return "common mode"
        if finding.cause == Cause.CALLS:
            return "with children"
        k = self._series_at(self._table.rows[finding.path], finding.part)
        if k is None or finding.cause == Cause.TAIL:
            return "whole time"
        typical, whole = self._adjuster.typical.estimates[k], self._adjuster.whole.estimates[k]
        shows_it = method == "typical call" or typical.shift >= tuning.MOST * whole.shift
        return "typical call" if shows_it else "whole time"

    def with_names(self, trail: Trail) -> Trail:
        """The trail, with the new names and the pieces that its phase has on these sides."""
        if trail.measure in _OF_NO_PHASE:
            return trail
        table = self._table
        paths = trail.paths + [table.paths[r] for r in self._rows(trail) if table.tree.changed[r]]
        paths += [path for pair in table.renamed.items() if set(pair) & set(paths) for path in pair]
        return trail.model_copy(update={"paths": list(dict.fromkeys(paths))})

    def shift(self, trail: Trail) -> Shift | None:
        """How much slower the head is in `trail`. None if these sides have not measured it."""
        if trail.measure == "figure":
            return self._of_figure(trail.paths[0][0])
        if trail.measure == "total" or not trail.part:
            return self._as_measured(self._table.total)
        if trail.measure == "common mode":
            return self._of_common_mode(trail.part) or self._as_measured(self._table.total)
        rows = self._rows(trail)
        if trail.part not in self._table.times or not (rows or trail.padding_ns):
            return None
        if len(rows) == 1 and trail.measure not in _WITH_CHILDREN and not trail.padding_ns:
            k = self._series_at(rows[0], trail.part)
            if k is not None:
                return self._of_series(k, trail.measure == "typical call")
        times = self._table.times[trail.part][rows]
        ns = (np.nansum if trail.measure == "unadjusted" else np.sum)(times, 0) + trail.padding_ns
        if not (plain := self._as_measured(ns)) or trail.measure == "unadjusted":
            return plain
        estimate, _ = self._adjuster.of_sum(ns, trail.part)
        slack = self._table.rounding[rows].sum() / max(np.median(ns), 1)
        return _shift(replace(estimate, slack=slack), plain.size)

    def rules_out(self, slowdown: float, is_wanted: Callable[[PhasePath], bool] | None) -> bool:
        """Whether no main time of the wanted phases looks slower, or may be by that share."""
        for shift, limits in self._main_shifts(is_wanted):
            least = math.log1p(limits.min_change)
            looks_slower = shift.low > 0 and shift.size >= least
            if not limits.mute and (looks_slower or shift.high >= max(math.log1p(slowdown), least)):
                return False
        return True

    def _main_shifts(
        self, is_wanted: Callable[[PhasePath], bool] | None
    ) -> Iterator[tuple[Shift, Thresholds]]:
        series, table = self._series, self._table
        rows = series.row.tolist()
        wanted = [k for k, row in enumerate(rows) if not is_wanted or is_wanted(table.paths[row])]
        main = tuning.MAIN_PHASE * series.weight[wanted].sum()
        for k in wanted:
            if series.weight[k] >= main:
                yield self._of_series(k, typical=True), self._limits.of(rows[k], series.part[k])
        if not table.head.phases.name and (total := self._as_measured(table.total)):
            yield total, self._limits.general
        for name in figures.measured_throughout(table):
            if is_wanted and is_wanted((name,)) and (shift := self._of_figure(name)):
                yield shift, self._limits.general

    def _rows(self, trail: Trail) -> list[int]:
        """Its own, and those that its time went to or came from where the ranges changed."""
        table, own = self._table, self._own(trail.paths)
        if trail.measure in _WITH_CHILDREN:
            own = {row for row in table.rows.values() if own.intersection(table.tree.line(row))}
        if not own and not trail.padding_ns:  # not marked yet, so it is part of what lies around it
            path = trail.paths[0]
            own = {max(self._own([path[:depth] for depth in range(len(path))]))}
        return self._traded(own)

    def _own(self, paths: Sequence[PhasePath]) -> set[int]:
        table = self._table
        renamed = (table.renamed.get(path, path) for path in paths)
        return {table.rows[path] for path in renamed if path in table.rows}

    def _traded(self, rows: set[int]) -> list[int]:
        tree = self._table.tree
        own = rows | {tree.parent[tree.branch[row]] for row in rows if tree.changed[row]}
        changed = np.flatnonzero(tree.changed).tolist()
        return sorted(own | {row for row in changed if tree.parent[tree.branch[row]] in own})

    def _series_at(self, row: int, part: Part) -> int | None:
        found = np.flatnonzero((self._series.row == row) & self._series.of(part))
        return int(found[0]) if len(found) else None

    def _of_series(self, k: int, typical: bool) -> Shift:
        """By its typical call, if that is allowed and sharper than its whole time."""
        series, adjuster = self._series, self._adjuster
        whole, of_calls = adjuster.whole.estimates[k], adjuster.typical.estimates[k]
        if typical and k in series.spread and of_calls.se < whole.se:
            windows = series.windows[series.spread == k]
            levels = median_of_known(windows, 2) + np.log(series.calls[k])
            return _shift(of_calls, float(self._design.difference(levels).shift[0]))
        return _shift(whole, float(self._difference(series.ns[k]).shift))

    def _of_common_mode(self, part: Part) -> Shift | None:
        series = self._series
        levels = median_of_known(series.windows, 2)[series.of(part)[series.spread]]
        if len(levels) < tuning.FEWEST_FOR_COMMON_MODE:
            return None
        estimate = common_mode(self._design, levels, bound_of(part)).estimate
        return _shift(estimate, float(estimate.shift))

    def _of_figure(self, name: str) -> Shift | None:
        if name not in figures.measured_throughout(self._table):
            return None
        estimate = self._difference(self._table.of_runs(lambda run: run.metrics[name].value))
        if self._table.runs[0].metrics[name].better == "higher":
            estimate = replace(estimate, shift=-estimate.shift)
        return _shift(estimate, float(estimate.shift))

    def _as_measured(self, ns: Floats) -> Shift | None:
        if np.isnan(ns).any():
            return None
        estimate = self._difference(ns)
        return _shift(estimate, float(estimate.shift))

    def _difference(self, values: Floats) -> Estimates:
        return self._design.difference(*on_one_scale(self._design, values[None], bound_of(None)))[0]


def _shift(estimate: Estimates, unadjusted: float) -> Shift:
    margin = float(estimate.margin(_BEYOND_MARGIN))
    return Shift(size=float(estimate.shift), margin=margin, unadjusted=unadjusted)


def _are_nested(one: PhasePath, other: PhasePath) -> bool:
    return one[: len(other)] == other[: len(one)]
