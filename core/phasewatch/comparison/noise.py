"""How far a figure moves when nothing changed: within a job, and from job to job.

This module takes a value for each run, and knows nothing of phases.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.comparison.estimate import Estimate, critical
from phasewatch.comparison.outcome import Noise

BASE, HEAD, HISTORY = 0, 1, 2
FEW_RUNS = 3  # with fewer, one disturbed run decides a side

# Without history, jobs are taken to differ by half of what runs do, and by at least this much.
_PRIOR_SHARE = 0.25
_PRIOR_FLOOR = 0.005
_PRIOR_DF = 20
_JOBS_THAT_REPLACE_PRIOR = 10
_FEWEST_JOBS = 3  # with one run a side
_FINEST = 0.001  # no timing repeats more exactly, however alike a few runs look
_HEAVY_TAILS_DF = 5
_STEP_GAP = 3  # standard deviations


class Variance(NamedTuple):
    value: float
    df: float


@dataclass(frozen=True)
class Design:
    """Which run is whose: the baseline's first, then the head's, then history's, oldest first."""

    base_runs: int
    head_runs: int
    history_job: Ints
    same_job: bool
    paired: bool  # the nth runs of both sides were made in the same round

    @cached_property
    def side(self) -> Ints:
        return np.repeat(
            [BASE, HEAD, HISTORY], [self.base_runs, self.head_runs, len(self.history_job)]
        )

    @property
    def runs(self) -> int:
        return self.base_runs + self.head_runs

    @cached_property
    def noise(self) -> Noise:
        jobs = len(set(self.history_job.tolist()))
        if self.runs < 3:
            return "history" if jobs >= _FEWEST_JOBS or len(self.history_job) > 3 else "bound"
        if self.same_job:
            return "paired" if self.paired else "runs"
        return "history" if jobs > 1 else "prior"

    def sides(self, values: Floats) -> tuple[Floats, Floats]:
        return values[: self.base_runs], values[self.base_runs : self.runs]

    def difference(self, values: Floats, bound: float = math.inf, trim: bool = False) -> Estimate:
        """`values` may be NaN in history only. With `trim`, the slowest runs are set aside."""
        (base, base_variance, n_base), (head, head_variance, n_head) = (
            _summary(side, trim) for side in self.sides(values)
        )
        past = _Past(values[self.runs :], self.history_job, base)
        own = _pooled(base_variance, head_variance)
        run = own if own.df >= 4 else _pooled(own, past.run_variance)
        scale = 1 / n_base + 1 / n_head
        within = Variance(run.value * scale, run.df)
        if self.paired and self.base_runs >= 3 and not trim:
            within = min(within, _of_pairs(*self.sides(values)), key=_width)
        elif not self.same_job and min(base_variance.df, head_variance.df) >= 2:
            within = _summed(_over(base_variance, n_base), _over(head_variance, n_head))

        between = Variance(0, _PRIOR_DF)
        if not run.df:
            # Single runs: history's spread holds both kinds of noise.
            if len(past.means) < _FEWEST_JOBS:
                return Estimate(head - base, 0, 0, 0, bound)
            within = Variance(2 * past.spread.value, past.spread.df)
        elif not self.same_job:
            noisier = max(
                run.value, *(v.value for v in (base_variance, head_variance) if v.df > 1), 0
            )
            between = past.job_variance(run.value, _PRIOR_SHARE * noisier + _PRIOR_FLOOR**2)
            between = Variance(2 * between.value, between.df)
        # A prior that scales with the runs' spread is known no better than that spread.
        df = min(_summed(within, between).df, max(run.df, within.df) + max(len(past.means) - 1, 0))
        if min(self.base_runs, self.head_runs) < FEW_RUNS:
            df = min(df, _HEAVY_TAILS_DF)  # no mean tames a single disturbed run
        estimate = Estimate(head - base, within.value + _FINEST**2, between.value, df, bound)
        vetoed = not self.same_job and past.vetoes(base, head, estimate.se)
        return Estimate(estimate.shift, estimate.within, estimate.between, df, bound, vetoed)


class _Past:
    """The jobs of history, split where the code really changed."""

    def __init__(self, values: Floats, job: Ints, base: float) -> None:
        self._base = base
        self.means, self.run_variance = values[:0], Variance(0, 0)
        known = ~np.isnan(values)
        if not known.any():
            return
        values, job = values[known], job[known]
        sizes = np.bincount(job)
        means = np.bincount(job, values) / np.maximum(sizes, 1)
        self.means, self._sizes = means[sizes > 0], sizes[sizes > 0]
        df = len(values) - len(self.means)
        self.run_variance = Variance(float(((values - means[job]) ** 2).sum()) / max(df, 1), df)

    @cached_property
    def _levels(self) -> list[Floats]:
        # The baseline is the latest evidence that a recent step has lasted.
        *earlier, last = _split_at_steps(
            np.append(self.means, self._base), _robust_scale(self.means)
        )
        return [*earlier, last[:-1]]

    @cached_property
    def spread(self) -> Variance:
        """Of job means around their level. One wild job counts, but cannot blind the rest."""
        df = len(self.means) - len(self._levels)
        deviations = np.concatenate([level - _middle(level) for level in self._levels])
        if len(self.means) >= 6:
            limit = 6 * max(_robust_scale(self.means), _PRIOR_FLOOR)
            deviations = np.clip(deviations, -limit, limit)
        return Variance(float((deviations**2).sum()) / max(df, 1), df)

    def job_variance(self, run_variance: float, prior: float) -> Variance:
        if len(self.means) < 2:
            return Variance(prior, _PRIOR_DF)
        of_runs = self.run_variance.value if self.run_variance.df else run_variance
        seen = max(self.spread.value - of_runs * float((1 / self._sizes).mean()), 0)
        # A few quiet jobs do not prove a quiet machine; one wild one does prove the opposite.
        trust = min(self.spread.df / _JOBS_THAT_REPLACE_PRIOR, 1) if seen < prior else 1
        return Variance(trust * seen + (1 - trust) * prior, max(self.spread.df, _PRIOR_DF))

    def vetoes(self, base: float, head: float, se: float) -> bool:
        """The head is where history has been, and the baseline is not."""
        if len(self.means) < _FEWEST_JOBS:
            return False
        level = _middle(self._levels[-1])
        direction = math.copysign(1, head - base)
        # A baseline that the job before it bears out is no outlier.
        alone = min(direction * (level - base), direction * (self.means[-1] - base))
        return bool(direction * (head - level) < 2 * se < alone)


def _middle(values: Floats) -> float:
    ordered = sorted(values.tolist())  # np.median takes ten times as long for a few values
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _robust_scale(series: Floats) -> float:
    """The standard deviation, from the differences of neighbours: a step is only one of them."""
    return _middle(np.abs(np.diff(series))) / 0.954 if len(series) > 1 else 0.0


def _split_at_steps(series: Floats, scale: float) -> list[Floats]:
    """A step leaves a clear gap between the three jobs before it and the three after."""
    jumps = np.abs(np.diff(series))
    for at in (np.argsort(-jumps)[:3] + 1).tolist():
        before, after = series[:at], series[at:]
        if min(len(before), len(after)) >= 3:
            near = before[-3:], after[:3]
            gap = max(near[1].min() - near[0].max(), near[0].min() - near[1].max())
            if gap > _STEP_GAP * max(scale, _FINEST):
                return _split_at_steps(before, scale) + _split_at_steps(after, scale)
    return [series]


def _summary(values: Floats, trim: bool) -> tuple[float, Variance, int]:
    """Mean, variance and count; trimmed as in Yuen's test, but only at the slow end."""
    cut = len(values) * 2 // 5 if trim and len(values) > 3 else 0
    kept = clipped = values.tolist()
    if cut:
        kept = sorted(kept)[:-cut]
        clipped = kept + kept[-1:] * cut
    centre, df = sum(clipped) / len(clipped), len(kept) - 1
    squares = sum((value - centre) ** 2 for value in clipped)
    return sum(kept) / len(kept), Variance(squares / max(df, 1), df), len(kept)


def _of_pairs(base: Floats, head: Floats) -> Variance:
    return _over(_summary(head - base, trim=False)[1], len(base))


def _width(variance: Variance) -> float:
    """Pairing halves the degrees of freedom, so it must earn its place at a strict level."""
    return critical(1e-5, variance.df) ** 2 * variance.value


def _over(variance: Variance, count: int) -> Variance:
    return Variance(variance.value / count, variance.df)


def _pooled(*variances: Variance) -> Variance:
    df = sum(variance.df for variance in variances)
    return Variance(sum(v.value * v.df for v in variances) / max(df, 1), df)


def _summed(*variances: Variance) -> Variance:
    """With Satterthwaite's degrees of freedom."""
    total = sum(variance.value for variance in variances)
    spread = sum((v.value / total) ** 2 / v.df for v in variances if v.value)
    return Variance(total, 1 / spread if spread else variances[0].df)
