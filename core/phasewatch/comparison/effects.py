"""Testing a case's series: did the typical call move, the whole time, or the slow calls?"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.attribution import shared
from phasewatch.attribution.ledger import Effect, Exposure, Ledger, Support
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison import counts, layers, ranks, tails
from phasewatch.comparison.adjusting import Adjuster
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.series import SHARING, Series, bound_of
from phasewatch.comparison.significance import SeriesTest, on_one_scale
from phasewatch.model.policy import Limits
from phasewatch.model.run import Part
from phasewatch.stats import tuning
from phasewatch.stats.common_mode import common_mode
from phasewatch.stats.estimates import ratio


class Effects:
    """All tests of one case's times, which together raise a false alarm with the chance `alpha`."""

    def __init__(self, series: Series, limits: Limits, alpha: float) -> None:
        self.series, self.limits, self._table = series, limits, series.table
        table = series.table
        # Heavier series get more of the budget, so that many small ones cost them little.
        stacks = layers.stacks_of(table, limits)
        others = [*self._come_and_gone(), *(stack.weight for stack in stacks)]
        claims = np.sqrt(series.weight).sum() + np.sqrt(others).sum()
        self._unit = alpha * tuning.BUDGET_OF_SERIES / max(claims, 1)
        self.total = of_total(table, table.total, alpha * (tuning.BUDGET_OF_TOTAL if claims else 1))

        self.machine = 0.0  # the largest shift of a common mode that is put down to the machine
        self._common = list(self._common_modes(alpha * tuning.BUDGET_OF_COMMON_MODE))
        least = limits.followed(ROOT).min_change
        large = [e for e in self._common if _stands(e) and abs(e.delta) >= least * e.before]
        self._shared = [effect for effect in large if effect.support == Support.CERTAIN]
        self._nearly_shared = [effect for effect in large if effect.support == Support.LIKELY]

        self._adjuster = Adjuster(series, self._shared)
        uneven, each = ranks.more_uneven(series, self._unit * np.sqrt(series.weight))
        found = {(effect.row, effect.part): effect for effect in self._test(each, uneven)}
        for stack in stacks:
            for effect in layers.moved_together(
                table, stack, limits, self._adjuster, self._measure
            ):
                own = found.get(key := (effect.row, effect.part), effect)
                found[key] = (
                    replace(own, among=effect.among) if own.support == Support.CERTAIN else effect
                )
        self._of_series = list(found.values())

    def _come_and_gone(self) -> Iterator[float]:
        """The times that only one side has, if they are large enough to matter."""
        table = self._table
        for ns in table.times.values():
            longest = np.fmax.reduce(ns[table.tree.changed, : table.design.runs], axis=1)
            yield from longest[longest >= self.limits.general.min_share * table.size]

    def _common_modes(self, alpha: float) -> Iterator[Effect]:
        series, table, design = self.series, self._table, self._table.design
        per_call = series.ns / np.nan_to_num(series.calls, nan=1)
        levels = np.log(np.where(per_call > 0, per_call, np.nan))
        levels[series.spread] = median_of_known(series.windows, 2)
        # A phase whose calls were split or joined has another typical call, and no other speed.
        calls = table.tree.calls[:, series.row]
        timed = series.always & np.isclose(calls[0], calls[1], rtol=tuning.LEAST_COUNT_CHANGE)
        present = [part for part in SHARING if part in series.part]
        for part in present:
            main = np.flatnonzero(series.of(part) & timed)[: tuning.MOST_FOR_COMMON_MODE]
            if len(main) < tuning.FEWEST_FOR_COMMON_MODE:
                continue
            mode = common_mode(design, levels[main], bound_of(part))
            self.machine = max(self.machine, mode.machine, key=abs)
            slack = median_of_known(table.rounding[series.row[main]] / series.base_ns[main])
            estimate, flat = replace(mode.estimate, slack=slack), table.tree.flat
            # A list has no sum, so its longest phase stands for all.
            ns = series.ns[main[0]] if flat else np.nansum(table.times[part], axis=0)
            effect = SeriesTest("common mode", estimate, alpha / len(present)).effect(
                table, ROOT, part, ns
            )
            shift, weights = float(estimate.shift), series.weight[main]
            if effect.support and shared.nearly_all_went(shift, mode.shifts, weights, flat):
                yield effect

    def _test(self, alpha: Floats, uneven: dict[int, Effect]) -> Iterator[Effect]:
        """Picks each series' sharpest test, and gives the effects of those that may have moved."""
        series, adjuster = self.series, self._adjuster
        whole, typical = adjuster.whole.estimates, adjuster.typical.estimates
        has_calls = np.isin(np.arange(len(series)), series.spread)
        of_whole = alpha * np.where(has_calls, tuning.BUDGET_OF_WHOLE, 1)
        of_typical = alpha * tuning.BUDGET_OF_TYPICAL
        # Where calls differ in size, the typical one may move while their sum does not.
        agrees = np.abs(typical.shift - whole.shift) <= whole.margin(tuning.CONTROL_MOVED)
        sure_whole, sure_typical = whole.significant(of_whole), typical.significant(of_typical)
        better = np.where(sure_whole == sure_typical, typical.se < whole.se, sure_typical)
        by_typical = has_calls & agrees & (whole.df > 0) & better
        self.estimates = whole.unless(by_typical, typical)
        self.alpha, self._by_typical = np.where(by_typical, of_typical, of_whole), by_typical

        of_tail, unsure = alpha * tuning.BUDGET_OF_TAIL, ~(by_typical & sure_typical)
        found = tails.slower_or_faster(series, whole, of_tail, unsure) | uneven
        yield from found.values()
        notable = (self.estimates.p < tuning.CONFIRMED) | (self.estimates.df < tuning.FEW_DF)
        # Then the typical call may still prove a change, and the whole time gives its size.
        confirmed = sure_typical & (whole.p < tuning.CONFIRMED) & (whole.shift * typical.shift > 0)
        # A main phase is a near miss sooner, if it may be as much slower as an all-clear denies.
        # Lockstep is asked to see far less, and its few pairs make a near miss hard to reach.
        denied = 0 if self._table.design.lockstep else tuning.RULED_OUT
        suspect = series.main & (self.estimates.p < tuning.CONFIRMED)
        suspect &= ratio(self.estimates.shift + self.estimates.margin()) >= denied
        for k in np.flatnonzero(notable | ~series.always).tolist():
            if k not in found:
                controls = adjuster.controls_of(k, bool(by_typical[k]))
                test = SeriesTest("whole time", self.estimates[k], float(self.alpha[k]), controls)
                test = replace(test, name="typical call") if by_typical[k] else test
                effect = test.effect(self._table, int(series.row[k]), series.part[k], series.ns[k])
                if confirmed[k] and effect.support < Support.CERTAIN:
                    test = replace(
                        SeriesTest.of(effect),
                        name="typical call",
                        estimate=typical[k],
                        alpha=float(of_typical[k]),
                        controls=adjuster.controls_of(k, True),
                    )
                    effect = replace(effect, support=Support.CERTAIN, test=test)
                elif suspect[k] and not effect.support:
                    effect = replace(effect, support=Support.LIKELY)
                yield counts.backed(self._table, effect)

    def levels(self, k: int) -> Floats:
        """For each run, the unadjusted logarithm that the chosen test takes from a series."""
        series = self.series
        if not self._by_typical[k]:
            return np.asarray(np.log(series.ns[k].clip(1)))
        typical = median_of_known(series.windows[series.spread == k], 2)[0]
        return np.asarray(typical + np.log(series.calls[k]))

    def _measure(self, ns: Floats, row: int, part: Part | None) -> Effect:
        """The effect of a sum of series of one part; or with None, of any time as measured."""
        table = self._table
        ns = np.where((table.design.group > 1) & (ns == 0), np.nan, ns)
        estimate, controls = self._adjuster.of_sum(ns, part)
        scale = max(np.abs(table.medians(ns)).max(), 1)
        estimate = replace(estimate, slack=table.rounding[row] / scale)
        alpha = min(self._unit * math.sqrt(scale), tuning.LIKELY)
        return SeriesTest("whole time", estimate, alpha, controls).effect(table, row, part, ns)

    @cached_property
    def in_doubt(self) -> list[Effect]:
        """The changes that would be findings, were the baseline not so unlike its history."""
        return [
            effect
            for effect in filter(None, [*self._of_series, *self._common, self.total])
            if effect.support == Support.CERTAIN and not _stands(effect)
            if not (limits := self.limits.of(effect.row, effect.part)).mute
            if limits.passed_by(effect.delta, effect.before, self._table.size / effect.among)
        ]

    def ledger(self) -> Ledger:
        table, total, design = self._table, self.total, self._table.design
        times = {part: np.nan_to_num(ns) for part, ns in table.times.items()}
        effects = [effect for effect in self._of_series if effect.support and _stands(effect)]
        for part, ns in times.items() if table.tree.changed.any() else ():
            rows = np.flatnonzero(table.tree.changed & ns[:, : design.runs].any(axis=1))
            base, head = design.sides(ns[rows])
            head = head / shared.factor_of(self._shared, part)
            se = np.sqrt(sum(side.var(axis=1) / max(side.shape[1] - 1, 1) for side in (base, head)))
            sizes = np.array([base.mean(axis=1), head.mean(axis=1) - base.mean(axis=1), se]).T
            for row, (before, delta, error) in zip(rows.tolist(), sizes.tolist(), strict=True):
                effects.append(Effect(row, part, before, delta, error, Support.CERTAIN))
        if total:
            shift = SeriesTest.of(total).estimate.shift
            ours = _stands(total) and self.machine * np.sign(shift) <= tuning.MOST * abs(shift)
            # A range that no longer ends takes its time out of the total, and that is no gain.
            is_lost = shift < 0 and table.newly_unclosed.any()
            effects.append(total if ours and not is_lost else replace(total, support=Support.NONE))

        def known(ns: Floats) -> Floats | None:
            return np.nan_to_num(ns) * table.head.ranks if table.is_known(ns) else None

        before, _, margins = table.margins
        return Ledger(
            tree=table.tree,
            times=times,
            total=np.nan_to_num(table.total) * table.head.ranks,
            effects=effects,
            measure=self._measure,
            limits=self.limits,
            size=table.size,
            ranks=table.head.ranks,
            shared=self._shared + self._nearly_shared,
            overlapped=known(table.of_runs(lambda run: run.overlapped_ns)),
            margins=known(margins),
            first_margin=known(before),
            margin_slack=table.lifetime_slack * table.head.ranks,
            gaps_placed=table.gaps_placed,
            exposure=_exposure(table),
            busiest=np.nan_to_num(table.column("busiest_ns")) * table.head.ranks
            if table.head.ranks > 1
            else None,
        )


def _exposure(table: AlignedRuns) -> Exposure | None:
    def sides(ns: Floats) -> Floats:
        return np.nan_to_num(table.medians(ns))

    if not table.hidden:
        return None
    own = {part: sides(table.times[part]) for part in table.hidden}
    hidden = {part: sides(ns) for part, ns in table.hidden.items()}
    if Part.HOST in own:
        covered = sides(table.of_runs(lambda run: run.overlapped_ns)) * table.head.ranks
        own[Part.HOST][:, ROOT] += covered
        hidden[Part.HOST][:, ROOT] = covered
    return Exposure(own, hidden, sides(table.column("syncs")))


def _stands(effect: Effect) -> bool:
    return not SeriesTest.of(effect).estimate.odd_baseline


def of_total(table: AlignedRuns, total: Floats, alpha: float) -> Effect | None:
    """The effect of a total, given for each run; None unless it is positive in all of both sides.

    It is not adjusted: nothing is left to tell the machine's part from the program's.
    """
    if not (total[: table.design.runs] > 0).all():
        return None
    ns = total * table.head.ranks
    estimate = table.design.difference(*on_one_scale(table.design, ns[None], bound_of(None)))[0]
    estimate = replace(estimate, slack=table.rounding[ROOT] / min(table.medians(total)))
    return SeriesTest("total", estimate, alpha).effect(table, ROOT, None, ns, mean=True)
