"""The difference between two sides, with the run as the unit of replication."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.stats import tuning
from phasewatch.stats.estimates import Estimates, Values, Variance, critical, pooled, summed
from phasewatch.stats.jobs import History, Jobs

# Where the noise is known from: the runs of one job, those taken in pairs, pairs that took turns,
# an assumption about jobs, history, or nowhere.
Noise = Literal["runs", "paired", "lockstep", "prior", "history", "bound"]


@dataclass(frozen=True)
class Design:
    """Which run is whose. Runs stand in the order: the baseline's, the head's, then history's.

    Each of the three arrays gives the job of each run, counted from 0.
    """

    base_job: Ints
    head_job: Ints
    history_job: Ints
    same_job: bool  # both sides met the same machine, so nothing varies between jobs
    paired: bool  # the nth runs of both sides were made in the same round
    lockstep: bool = False  # and took turns, so that only their difference means anything

    @property
    def base_runs(self) -> int:
        return len(self.base_job)

    @property
    def head_runs(self) -> int:
        return len(self.head_job)

    @property
    def runs(self) -> int:
        return self.base_runs + self.head_runs

    @cached_property
    def group(self) -> Ints:
        """For each run: 0 for the baseline, 1 for the head, and from 2 its job of history."""
        return np.concatenate([0 * self.base_job, 0 * self.head_job + 1, self.history_job + 2])

    @cached_property
    def noise(self) -> Noise:
        jobs = self.history_job.max(initial=-1) + 1
        if self.runs < tuning.FEW_RUNS:
            known = jobs >= tuning.FEWEST_JOBS or len(self.history_job) > jobs
            return "history" if known else "bound"
        if self.same_job:
            return "lockstep" if self.lockstep else "paired" if self.paired else "runs"
        return "history" if jobs > 1 else "prior"

    def sides(self, values: Floats) -> tuple[Floats, Floats]:
        """The baseline's runs and the head's, along the last axis."""
        return values[..., : self.base_runs], values[..., self.base_runs : self.runs]

    def difference(
        self, values: Floats, bound: Values = np.inf, trim: bool = False, shrink: bool = False
    ) -> Estimates:
        """A t-test of each series. `values` are series × runs, and may be NaN in history only.

        Within a job it is Student's test, or the paired one if that is sharper. Between jobs it
        is Welch's, with more variance. With `trim`, the slowest runs are set aside (Yuen).
        With `shrink`, a baseline of one job is drawn towards the level of its history.
        """
        sides, none = self.sides(values), np.zeros(len(values))
        (base, of_base, n_base), (head, of_head, n_head) = (_summary(s, trim) for s in sides)
        run, past, tries = pooled(of_base, of_head), None, 1
        if len(self.history_job):
            past = History(values[:, self.runs :], self.history_job, base)
            if n_base + n_head - 2 < tuning.FEW_DF:
                run = pooled(run, past.run_variance)
        within = run.times(1 / n_base + 1 / n_head)
        if self.paired and self.base_runs >= tuning.FEW_RUNS and not trim:
            of_pairs = _summary(sides[1] - sides[0])[1].times(1 / n_base)
            sharper = self.lockstep | (_width(of_pairs) < _width(within))
            within, tries = within.unless(sharper, of_pairs), 1 if self.lockstep else 2
        elif not self.same_job and min(n_base, n_head) >= tuning.FEW_RUNS:
            within = summed(of_base.times(1 / n_base), of_head.times(1 / n_head))

        between = Variance(none, tuning.PRIOR_DF)
        if not self.same_job:
            ours, theirs = (side.value * (side.df > 1) for side in (of_base, of_head))
            noisier = np.maximum(run.value, np.maximum(ours, theirs))
            between = self._between_jobs(sides, past, run.value, noisier)
        # A prior that scales with the runs' spread is known no better than that spread.
        df = np.maximum(run.df, within.df) + (np.maximum(past.count - 1, 0) if past else none)
        df = np.minimum(summed(within, between).df, df) * (np.asarray(run.df) > 0)
        if past:  # for single runs, history's spread holds both kinds of noise
            single = (run.df == 0) & (past.count >= tuning.FEWEST_JOBS)
            within = within.unless(single, past.spread.times(2))
            between, df = between.times(~single), np.where(single, past.spread.df, df)
        if min(self.base_runs, self.head_runs) < tuning.FEW_RUNS:
            df = np.minimum(df, tuning.HEAVY_TAILS_DF)

        # Pairs in lockstep share the machine's drift, so for them `FINEST` is only a floor.
        finest = np.maximum if self.lockstep else np.add
        variances = finest(within.value, tuning.FINEST**2) + none, between.value + none
        odd, bound = none > 0, np.inf if self.lockstep else bound  # its few pairs are a real test
        if past and not self.same_job and not self.base_job.any():
            margin = 2 * np.sqrt(np.add(*variances))
            odd = past.doubts_baseline(head, margin)
            base = np.where(odd, base, past.shrunk_baseline(margin)) if shrink else base
        return Estimates(head - base, *variances, df, bound + none, none, tries + none, odd)

    def _between_jobs(
        self, sides: tuple[Floats, Floats], past: History | None, run: Values, noisier: Floats
    ) -> Variance:
        """A side of several jobs averages over them, and shows how far they differ."""
        prior = tuning.PRIOR_SHARE * noisier + tuning.PRIOR_FLOOR**2
        job = past.job_variance(run, prior) if past else Variance(prior, tuning.PRIOR_DF)
        variances = []
        for values, jobs in zip(sides, (self.base_job, self.head_job), strict=True):
            seen = Jobs(values, jobs).disagreement(run).value if jobs.any() else 0
            shares = np.bincount(jobs) / len(jobs)
            variances.append(np.maximum(job.value, seen) * (shares @ shares))
        return Variance(np.add(*variances), job.df)


def _summary(values: Floats, trim: bool = False) -> tuple[Floats, Variance, int]:
    """Mean, variance and count; trimmed as in Yuen's test, but only at the slow end."""
    kept = winsorised = values
    if trim and (count := values.shape[1]) > tuning.FEW_RUNS:
        kept = np.sort(values)[:, : count - int(count * tuning.TRIMMED)]
        winsorised = np.minimum(values, kept[:, -1:])
    count, centred = kept.shape[1], winsorised - winsorised.sum(1, keepdims=True) / values.shape[1]
    variance = Variance(np.vecdot(centred, centred) / max(count - 1, 1), count - 1)
    return kept.sum(axis=1) / count, variance, count


def _width(variance: Variance) -> Floats:
    return critical(tuning.STRICT, variance.df) ** 2 * variance.value
