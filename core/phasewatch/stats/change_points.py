"""The lasting changes of one series: proposed freely, kept if they pass two tests, then placed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from phasewatch.arrays import Flags, Floats
from phasewatch.stats import tuning
from phasewatch.stats.despiking import Despiked, despiked, persistence, straightened
from phasewatch.stats.ramps import Ramp, design, proposed, refined, stretches
from phasewatch.stats.tuning import LASTING

FEWEST_COMMITS = 2 * LASTING


@dataclass(frozen=True)
class ChangePoint:
    """A step has its first commit in `first`…`last`; a creep runs from one to the other."""

    creep: bool
    at: int
    first: int
    last: int
    before: float
    after: float


@dataclass(frozen=True)
class Fit:
    """The lasting changes of a series, and its fitted level at each commit."""

    changes: list[ChangePoint]
    levels: Floats


def change_points(values: Floats, false_alarms: float = 0.01) -> list[int]:
    """The first index at each new level; for creep, its last. NaN stands for not measured."""
    values = np.asarray(values, float)
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < FEWEST_COMMITS or not (spread := np.ptp(values := values[known])):
        return []
    scaled = np.log(values) if values.min() > 0 else values / spread
    return sorted(int(known[change.at]) for change in fit_one(scaled, false_alarms).changes)


def fit_one(values: Floats, alpha: float) -> Fit:
    """Despike and fit a single series, which must have a value at every commit.

    `alpha` is the chance of any change in a series that has none.
    """
    return fit(despiked(values[None], np.ones((1, len(values)), bool))[0], alpha)


def restless(series: Despiked, alpha: float) -> Flags:
    """Which of many series are worth fitting."""
    gains, _ = stretches(series.values - series.values.mean(axis=1, keepdims=True))
    least = _least_gain(alpha, series.values.shape[1])
    worth: Flags = gains.max(axis=1) >= least * series.long_run
    return worth


def fit(series: Despiked, alpha: float) -> Fit:
    """The lasting changes of one despiked series, and the levels between them.

    `alpha` is the chance of any change in a series that has none.
    """
    series = straightened(series)
    values, noise, commits = series.values, float(series.long_run), len(series.values)
    least_gain = _least_gain(alpha, commits)
    ramps = proposed(values, noise, least_gain)
    while True:
        columns = design(ramps, commits)
        weights = np.linalg.pinv(columns).astype(float)
        sizes, levels = (weights[1:] @ values).tolist(), columns @ (weights @ values)
        chances = np.maximum(
            _chance_of_noise(series, levels, weights[1:]),
            [_chance_of_spikes(series, levels, ramps, k, size) for k, size in enumerate(sizes)],
        )
        if not ramps or chances.max() <= alpha / commits:
            break
        del ramps[chances.argmax()]
        ramps = refined(values, ramps, noise, least_gain)
    return Fit([_placed(series, levels, ramps, k, size) for k, size in enumerate(sizes)], levels)


def _least_gain(alpha: float, commits: int) -> float:
    return tuning.PROPOSED * float(special.ndtri(alpha / commits / 2)) ** 2


def _chance_of_noise(series: Despiked, levels: Floats, weights: Floats) -> Floats:
    """A t-test of each ramp's size, with commits counted for what they are worth."""
    residuals, ramps = series.values - levels, len(weights)
    commits, memory = len(residuals), persistence(residuals, ramps)
    overall = residuals @ residuals / max(commits - 2 * ramps - 1, 1)
    local = series.variance * np.clip(overall / series.variance.mean(), 1, tuning.MOST_MISFIT)
    # However alike its commits are, a mean varies no more than one of them.
    worst = np.abs(weights) @ np.sqrt(local) / np.sqrt(2)
    error = np.minimum(np.sqrt(weights**2 @ local * memory), worst)
    freedom = max(commits / memory / 2, min(commits / 2, tuning.LEAST_FREEDOM))
    chance: Floats = 2 * special.stdtr(freedom, -np.abs(weights @ series.values) / error)
    return chance


def _chance_of_spikes(
    series: Despiked, levels: Floats, ramps: Sequence[Ramp], k: int, size: float
) -> float:
    """The chance that the shorter level beside a step is only spikes that fell close together."""
    if (ramp := ramps[k]).slow:
        return 0
    start, stop = _between(ramps, k, len(levels))
    shorter = slice(ramp.last, stop)
    if ramp.first - start < stop - ramp.last:
        shorter, size = slice(start, ramp.first), -size
    stayed = (series.raw - levels)[shorter] / size > -0.5
    if stayed.sum() < LASTING:
        return 1
    spikes = (series.raw - series.trend) / size > 0.5
    rate = (spikes.sum() + 1) / (len(spikes) + 2)
    return float(special.bdtrc(stayed.sum() - 1, len(stayed), rate))


def _between(ramps: Sequence[Ramp], k: int, commits: int) -> tuple[int, int]:
    """The commits from the step before this one to the step after it."""
    start = max((ramp.last for ramp in ramps[:k] if not ramp.slow), default=0)
    return start, min((ramp.first for ramp in ramps[k + 1 :] if not ramp.slow), default=commits)


def _placed(
    series: Despiked, levels: Floats, ramps: Sequence[Ramp], k: int, size: float
) -> ChangePoint:
    """A step is placed on the raw values: the running median shifts one that has a spike near."""
    ramp, commits = ramps[k], len(levels)
    before = float(levels[ramp.first - 1])
    if ramp.slow:
        return ChangePoint(True, ramp.last, ramp.first, ramp.last, before, before + size)
    start, stop = _between(ramps, k, commits)
    old = (series.raw - levels + size * design([ramp], commits)[:, 1])[start:stop]
    residuals = series.values - levels
    variance = max(series.variance[ramp.first], np.mean(residuals**2))
    alike = max(float(residuals[1:] @ residuals[:-1] / commits / variance), 0)
    chances = _chances(old / np.sqrt(variance), size / np.sqrt(variance), alike)
    first, at, last = (start + 1 + np.searchsorted(chances.cumsum(), tuning.SUSPECTS)).tolist()
    if ramp.last > ramp.first:
        first, last = min(first, ramp.first), max(last, ramp.last)
    return ChangePoint(False, at, first, last, before, before + size)


def _chances(old: Floats, size: float, alike: float) -> Floats:
    """For each commit but the first, the chance that the step is there. In standard deviations.

    `old` is measured from the old level. A commit inherits `alike` of the noise of the one
    before it, unless that was a spike; and a spike speaks for neither level.
    """
    spread = np.sqrt(1 - alike**2)

    def surprise(value: Floats, previous: Floats) -> Floats:
        news = (value - alike * previous * (np.abs(previous) < 3)) / spread
        usual = np.exp(-(news**2) / 2) / (spread * np.sqrt(2 * np.pi))
        found: Floats = -np.log(usual + tuning.SPIKES / (tuning.SPIKE_REACH + abs(size)))
        return found

    new = old - size
    stays, moved = surprise(old[1:], old[:-1]), surprise(new[1:], new[:-1])
    unlikely = np.cumsum(stays - moved) - stays + surprise(new[1:], old[:-1])
    return special.softmax(-unlikely)
