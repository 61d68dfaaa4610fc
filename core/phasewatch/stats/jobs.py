"""How far a figure moves from job to job when nothing changed. Arrays are series × runs."""

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, median_of_known
from phasewatch.stats import tuning
from phasewatch.stats.estimates import Values, Variance

_MAD_OF_DIFFERENCES = 0.954  # the median distance of two normal values, in standard deviations


class Jobs:
    """Runs grouped by their job, which counts from 0. NaN was not measured."""

    def __init__(self, values: Floats, job: Ints) -> None:
        member, known = (
            (job[:, None] == np.arange(job.max(initial=-1) + 1)) * 1.0,
            ~np.isnan(values),
        )
        sizes = known @ member
        means = np.where(known, values, 0) @ member / np.maximum(sizes, 1)
        self.means: Floats = np.where(sizes > 0, means, np.nan)
        self.count: Floats = (sizes > 0).sum(axis=1)
        df = known.sum(axis=1) - self.count
        squares = np.where(known, values - means[:, job], 0) ** 2
        self.run_variance = Variance(squares.sum(axis=1) / np.maximum(df, 1), df)
        self._thinning = ((sizes > 0) / np.maximum(sizes, 1)).sum(axis=1) / self.count.clip(1)

    def between(self, spread: Variance, run_variance: Values) -> Floats:
        """The variance of job means, less what the noise of their runs explains; at least 0."""
        of_runs = np.where(self.run_variance.df, self.run_variance.value, run_variance)
        return np.asarray(np.maximum(spread.value - of_runs * self._thinning, 0))

    def disagreement(self, run_variance: Values) -> Variance:
        """The variance between jobs that measured the same code."""
        squares = np.var(self.means, axis=1) * self.count / np.maximum(self.count - 1, 1)
        return Variance(self.between(Variance(squares, 0), run_variance), self.count - 1)


class History(Jobs):
    """Earlier jobs, oldest first, and the baseline's mean as the latest word on their level."""

    def __init__(self, values: Floats, job: Ints, base: Floats) -> None:
        super().__init__(values, job)
        self._base, means = base, self.means
        scale = np.nan_to_num(median_of_known(np.abs(np.diff(means)), 1)) / _MAD_OF_DIFFERENCES
        stretch = _stretches(np.column_stack([means, base]), scale)[:, :-1]
        levels = means.copy()
        for number in range(stretch.max(initial=0) + 1):
            level = median_of_known(np.where(stretch == number, means, np.nan), 1)
            levels = np.where(stretch == number, level[:, None], levels)
        self.level = levels[:, -1]
        limit = tuning.WILD_JOB * np.maximum(scale, tuning.PRIOR_FLOOR)
        limit = np.where(self.count > tuning.JOBS_TO_SEE_STEPS, limit, np.inf)[:, None]
        squares = np.nansum(np.clip(means - levels, -limit, limit) ** 2, axis=1)
        df = np.maximum(self.count - stretch[:, -1] - 1, 0)
        self.spread = Variance(squares / np.maximum(df, 1), df)  # of job means, steps set aside

    def job_variance(self, run_variance: Values, prior: Values) -> Variance:
        """The variance between jobs, drawn up towards `prior` where there are few, but never down.

        A few quiet jobs do not prove a quiet machine; one wild one does prove the opposite.
        """
        seen = self.between(self.spread, run_variance)
        trust = self.spread.df / (self.spread.df + tuning.PRIOR_JOBS)
        value = np.maximum(seen, trust * seen + (1 - trust) * prior)
        return Variance(value, np.maximum(self.spread.df, tuning.PRIOR_DF))

    def shrunk_baseline(self, margin: Floats) -> Floats:
        """The baseline's mean, drawn towards history's level, as most commits change few series.

        That level counts fully within `margin`. Its weight fades to nothing at twice the margin
        (Hampel), where the baseline is a step.
        """
        gap = np.where(self.count >= tuning.FEWEST_JOBS, np.nan_to_num(self.level - self._base), 0)
        luck = np.minimum(np.abs(gap), 2 * margin - np.abs(gap)).clip(0)
        return np.asarray(self._base + tuning.WEIGHT_OF_LEVEL * np.sign(gap) * luck)

    def doubts_baseline(self, head: Floats, margin: Floats) -> Flags:
        """The head is no further than history has been, and the baseline is out the other way."""
        way = np.sign(head - self._base)
        # A baseline that the job before it bears out is no outlier.
        alone = np.fmin(way * (self.level - self._base), way * (self.means[:, -1] - self._base))
        back = way * (head - self.level) < margin
        return (self.count >= tuning.FEWEST_JOBS) & back & (alone > margin)


def _stretches(means: Floats, scale: Floats) -> Ints:
    """Numbers the stretches between steps. A step is a gap between two jobs and the next two."""
    steps = np.zeros(means.shape, bool)
    if means.shape[1] > tuning.JOBS_TO_SEE_STEPS:
        low, high = (ends(means[:, 1:], means[:, :-1]) for ends in (np.minimum, np.maximum))
        gap = np.maximum(low[:, 2:] - high[:, :-2], low[:, :-2] - high[:, 2:])
        steps[:, 2:-1] = gap > tuning.STEP_GAP * np.maximum(scale, tuning.FINEST)[:, None]
    return steps.cumsum(axis=1)
