"""One statistical test of one series, and the effect that it shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.ledger import Effect, Support
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Evidence, Fact, Method
from phasewatch.model.base import PhasePath
from phasewatch.model.run import Part
from phasewatch.stats import tuning
from phasewatch.stats.design import Design
from phasewatch.stats.estimates import Estimates, Values, ratio


def on_one_scale(design: Design, ns: Floats, bound: Values) -> tuple[Floats, Floats]:
    """Series × runs as logarithms, or where a run has no time, as shares of the larger side.

    Also returns `bound`, a shift of logarithms, on each series' scale.
    """
    positive = np.asarray((ns[:, : design.runs] > 0).all(axis=1))
    logs = np.log(np.where(ns > 0, ns, np.nan))
    values = np.where(positive[:, None], logs, ns / _scale(design, ns)[:, None])
    return values, np.where(positive, bound, -np.expm1(-bound))


def _scale(design: Design, ns: Floats) -> Floats:
    base, head = (np.abs(side).mean(axis=-1) for side in design.sides(ns))
    return np.asarray(np.maximum(base, head).clip(1))


@dataclass(frozen=True)
class SeriesTest:
    """One statistical test of one series: its method, its estimate, and its level `alpha`."""

    name: Method
    estimate: Estimates  # of one series
    alpha: float
    controls: Sequence[tuple[PhasePath, float]] = ()  # and their weights; () is the median phase
    exact: bool = False  # an exact count changed with it, or only one side has the time
    tail: Fact | None = None  # which calls are the slow ones, and how long they take
    ns: Floats = field(default_factory=lambda: np.zeros(0))  # each run, as measured
    reach: tuple[float, float] = (0, 0)  # of the effect's 95% interval, below it and above

    @staticmethod
    def of(effect: Effect) -> "SeriesTest":
        assert isinstance(effect.test, SeriesTest)
        return effect.test

    def evidence(self) -> Evidence:
        estimate = self.estimate
        few = estimate.df < tuning.FEW_DF and np.isfinite(estimate.bound)
        return Evidence(
            method=self.name,
            estimate=float(estimate.shift),
            se=float(estimate.se) if estimate.df else None,
            df=float(estimate.df),
            p=float(estimate.p) if estimate.df else None,
            threshold=self.alpha,
            bound=float(estimate.bound) if few else None,
            exact=self.exact,
            controls=sorted(self.controls, key=lambda control: -abs(control[1])),
        )

    def effect(
        self, table: AlignedRuns, row: int, part: Part | None, ns: Floats, mean: bool = False
    ) -> Effect:
        """The estimate in nanoseconds, with how sure it is. `ns` are the runs that were tested.

        The size is taken of the baseline's median, or with `mean`, of its geometric mean.
        """
        estimate, (base, head) = self.estimate, table.design.sides(ns)
        shifts = estimate.shift + estimate.margin() * np.array([0, -1, 1])
        if (base > 0).all() and (head > 0).all():
            geometric = float(np.exp(np.log(base).mean()))
            before = geometric if mean else float(table.medians(ns)[0])
            # Runs near zero make the ratio huge, and it is then no ratio of the median.
            size = geometric if 2 * geometric < before else before
            delta, low, high = (size * ratio(shifts)).tolist()
            se = (size + delta) * float(estimate.se)
        else:
            before, scale = float(base.mean()), float(_scale(table.design, ns))
            delta, low, high = (scale * shifts).tolist()
            delta = delta if head.any() else -before
            se = scale * float(estimate.se)
        # Time that is there in every run of one side and in none of the other is no accident.
        exact = (base.all() and not head.any()) or (head.all() and not base.any())
        exact = bool(exact and abs(estimate.shift) > estimate.slack)
        sure = bool(estimate.significant(self.alpha)) or exact
        likely = bool(estimate.p < tuning.LIKELY)
        if min(len(base), len(head)) < tuning.FEW_RUNS and part not in (Part.KERNEL, Part.COPY):
            # Any one phase of a single run may have been hit by a hiccup of the machine.
            large = abs(delta) >= tuning.STALL * table.size
            sure = sure and (large or self.name == "typical call")
            likely = (likely or not estimate.df) and large
        elif not estimate.df:
            likely = abs(delta) >= tuning.STALL * table.size
        support = Support.CERTAIN if sure else Support.LIKELY if likely else Support.NONE
        record = replace(self, ns=ns, reach=(delta - low, high - delta), exact=exact)
        return Effect(row, part, before, delta, se if estimate.df else 0, support, test=record)
