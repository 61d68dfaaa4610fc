"""The noise of series, told apart from their steps. The last axis is always the commits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from phasewatch.arrays import Flags, Floats
from phasewatch.stats import tuning
from phasewatch.stats.tuning import LASTING

_WINDOW = 2 * LASTING - 1


@dataclass(frozen=True)
class Despiked:
    """Series, or one of them, with what is known of the noise before anything is fitted."""

    raw: Floats
    trend: Floats  # the running median
    values: Floats
    variance: Floats  # from one commit to the next, around each commit
    long_run: Floats  # the variance of a long mean, times its length

    def __getitem__(self, row: int) -> "Despiked":
        return Despiked(*(column[row] for column in vars(self).values()))


def despiked(raw: Floats, present: Flags) -> Despiked:
    """The series with spikes replaced by the running median, and the variance of their noise.

    Series × commits. Where a phase is not `present`, its stillness says nothing of noise.
    """
    trend = running_median(raw)
    near, squares = _half_squares(raw, present, 1)
    far, _ = _half_squares(raw, present, min(LASTING, raw.shape[1] // 10))
    far = far.clip(near, tuning.MOST_WANDER * near)
    variance = np.maximum(near, ndimage.uniform_filter1d(squares, tuning.NEARBY))
    deviation, off = np.sqrt(variance * far / near), raw - trend
    kept = np.where(np.abs(off) > tuning.SPIKE * deviation, 0, off)
    values = trend + np.clip(kept, -tuning.CLIP * deviation, tuning.CLIP * deviation)
    calm = np.diff(values - trend, prepend=0) ** 2 / 2
    variance = np.maximum(near, ndimage.uniform_filter1d(calm, tuning.NEARBY))
    long_run = far * _inflation(1 - near / far)
    return Despiked(raw, trend, values, variance, long_run[:, 0])


def straightened(series: Despiked) -> Despiked:
    """One series, with each quick succession of clear jumps made into one straight ramp.

    The levels between them do not last, so nothing may fit them. On a quiet machine that misfit
    would be far above the noise, and be made up for with changes that never happened.
    """
    trend, values = series.trend, series.values.copy()
    jumps = 1 + np.flatnonzero(np.diff(trend) ** 2 > tuning.SPIKE**2 * series.variance[1:])
    for flight in np.split(jumps, 1 + np.flatnonzero(np.diff(jumps) >= LASTING)):
        if len(flight) > 1 and (length := flight[-1] - flight[0] + 1) < tuning.SHORTEST_CREEP:
            ramp = np.linspace(trend[flight[0] - 1], trend[flight[-1]], length + 1)
            values[flight[0] : flight[-1]] = ramp[1:-1]
    return replace(series, values=values)


def running_median(series: Floats) -> Floats:
    """Of series × commits, the median of the commits around each. The shape stays the same.

    It is padded with the median of each end, so that a spike there is a spike too.
    """
    ends = (series[:, :_WINDOW], series[:, -_WINDOW:])
    head, tail = (np.median(end, axis=1, keepdims=True).repeat(LASTING, axis=1) for end in ends)
    padded = np.hstack([head, series, tail])
    # SciPy filters one long line many times faster than a table.
    trend = ndimage.median_filter(padded.ravel(), _WINDOW).reshape(padded.shape)
    return trend[:, LASTING:-LASTING]


def persistence(residuals: Floats, fitted: int) -> float:
    """How many commits are worth one independent value, given the number of fitted changes.

    Blocks of commits reveal slow wander that the noise of single commits would hide.
    """
    variance, found = float(np.mean(residuals**2)), 1.0
    if variance < tuning.LEAST_NOISE**2:
        return found
    for block in (1, 4):
        if (count := len(residuals) / block) < 8:
            continue
        means = np.convolve(residuals, np.ones(block) / block, "valid")
        if power := float(means @ means):
            correlation = float(means[block:] @ means[:-block] / power)
            correlation += (1 + fitted) * (1 + max(correlation, 0)) / count  # what fitting took
            share = power / len(means) / variance
            found = max(found, block * share * float(_inflation(np.array(correlation))))
    return found


def _inflation(correlation: Floats) -> Floats:
    bounded = np.clip(correlation, 0, tuning.MOST_CORRELATION)
    return (1 + bounded) / (1 - bounded)


def _half_squares(raw: Floats, present: Flags, lag: int) -> tuple[Floats, Floats]:
    """The variance that commits `lag` apart show, in all and one by one. Jumps are left out."""
    squares = (raw[:, lag:] - raw[:, :-lag]) ** 2 / 2
    # Coming and going is noise too, but at a long lag one arrival would be most of what is counted.
    counted = (np.logical_or if lag == 1 else np.logical_and)(present[:, lag:], present[:, :-lag])
    middle = np.maximum(counted.sum(axis=1, keepdims=True) - 1, 0) // 2
    median = np.take_along_axis(np.sort(np.where(counted, squares, np.inf)), middle, axis=1)
    rough = np.nan_to_num(median, posinf=0) / 0.455  # the median of a squared normal value
    jumps = counted & (squares > tuning.SPIKE**2 * rough)
    # A series that jumps all the time has that for its noise.
    counted &= ~jumps | (jumps.sum(axis=1) > tuning.RARE * counted.sum(axis=1))[:, None]
    mean = (squares * counted).sum(axis=1, keepdims=True) / counted.sum(axis=1).clip(1)[:, None]
    variance = np.maximum(mean, tuning.LEAST_NOISE**2)
    each = np.where(squares > (2 * tuning.SPIKE) ** 2 * variance, variance, squares)
    return variance, np.pad(each.clip(max=tuning.SPIKE**2 * variance), ((0, 0), (lag, 0)), "edge")
