"""Least squares for a series as a sum of ramps. A step is a ramp of one commit."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.stats import tuning
from phasewatch.stats.tuning import LASTING

_NUDGES = np.mgrid[-6:7, -6:7].reshape(2, -1)


class Ramp(NamedTuple):
    """The level starts to move at commit `first`, and has arrived at commit `last`."""

    first: int
    last: int

    @property
    def slow(self) -> bool:
        return self.last - self.first + 1 >= tuning.SHORTEST_CREEP


def design(ramps: Sequence[Ramp], commits: int) -> Floats:
    """Commits × (a constant, and each ramp from 0 to 1)."""
    first, last = np.array([(0, 0), *ramps]).T
    columns: Floats = ((np.arange(commits)[:, None] - first + 1) / (last - first + 1)).clip(0, 1)
    return columns


def stretches(residuals: Floats) -> tuple[Floats, Ints]:
    """How much a level of its own would explain, for stretches of all lengths; and their ends."""
    commits = residuals.shape[-1]
    start, stop = ends = _stretches(commits)
    sums = np.insert(residuals.cumsum(axis=-1), 0, 0, axis=-1)
    length = stop - start
    return (sums[..., stop] - sums[..., start]) ** 2 / (length * (1 - length / commits)), ends


def proposed(values: Floats, noise: float, least_gain: float) -> list[Ramp]:
    """Adds ramps while they explain `least_gain` units of noise; two at once for a short level."""
    ramps: list[Ramp] = []
    cost = _cost(values, ramps, noise, least_gain)
    while len(ramps) < tuning.MOST_RAMPS:
        best, gain = _best(values, ramps, noise)
        added = [best]
        if gain < least_gain * noise:
            gains, ends = stretches(_residuals(values, ramps)[0])
            if gains.max() < least_gain * noise:
                break
            edges = ends[:, gains.argmax()]
            added = [Ramp(at, at) for at in edges[_free(edges, edges, ramps, len(values))].tolist()]
        tried = refined(values, [*ramps, *added], noise, least_gain)
        if (lower := _cost(values, tried, noise, least_gain)) >= cost:
            break
        ramps, cost = tried, lower
    return _untangled(values, ramps, noise, least_gain)


def _untangled(values: Floats, ramps: list[Ramp], noise: float, least_gain: float) -> list[Ramp]:
    """Two steps one way can be mistaken for a steep creep with a step the other way inside it."""
    rising = _rising(values, ramps)
    for (creep, way), (step, other_way) in permutations(zip(ramps, rising, strict=True), 2):
        if creep.slow and way != other_way and creep.first <= step.first <= creep.last:
            steps = [ramp for ramp in ramps if ramp not in (creep, step)]
            for _ in range(2):
                steps.append(_best(values, steps, noise, longest=1)[0])
            tried = refined(values, steps, noise, least_gain)
            if _cost(values, tried, noise, least_gain) < _cost(values, ramps, noise, least_gain):
                return _untangled(values, tried, noise, least_gain)
    return ramps


def refined(values: Floats, ramps: Sequence[Ramp], noise: float, least_gain: float) -> list[Ramp]:
    """The ramps, each placed anew given the others, or dropped. Then two may become one."""
    ramps = list(ramps)
    for ramp in list(ramps):
        ramps.remove(ramp)
        best, gain = _best(values, ramps, noise, near=ramp)
        if gain >= least_gain * noise / 2:
            ramps.append(best)
    ramps.sort()
    rising = _rising(values, ramps)
    cost = _cost(values, ramps, noise, least_gain)
    for k in np.flatnonzero(rising[1:] == rising[:-1]).tolist():
        others = ramps[:k] + ramps[k + 2 :]
        merged = [*others, _best(values, others, noise)[0]]
        if _cost(values, merged, noise, least_gain) < cost:
            return refined(values, merged, noise, least_gain)
    return ramps


def _rising(values: Floats, ramps: Sequence[Ramp]) -> Flags:
    rises: Flags = np.linalg.lstsq(design(ramps, len(values)), values)[0][1:] > 0
    return rises


def _cost(values: Floats, ramps: Sequence[Ramp], noise: float, least_gain: float) -> float:
    residuals, _ = _residuals(values, ramps)
    price = np.sum(least_gain / 2 + _price(np.array([r.last - r.first + 1 for r in ramps])))
    return float(residuals @ residuals + price * noise)


def _price(length: Ints) -> Ints:
    return np.where(
        length < tuning.SHORTEST_CREEP, tuning.SHORT_RAMP_COST * (length > 1), tuning.CREEP_COST
    )


def _residuals(values: Floats, ramps: Sequence[Ramp]) -> tuple[Floats, Floats]:
    basis = np.linalg.qr(design(ramps, len(values)))[0]
    return values - basis @ (values @ basis), basis


def _best(
    values: Floats,
    others: Sequence[Ramp],
    noise: float,
    near: Ramp | None = None,
    longest: float = np.inf,
) -> tuple[Ramp, float]:
    """The ramp that explains most of what the others leave, and how much that is."""
    commits = len(values)
    first, last = _candidates(commits)
    if near and near.last > near.first:
        first, last = np.hstack([(first, last), _NUDGES + np.array(near)[:, None]])
    free = _free(first, last, others, commits)
    free = free[last[free] - first[free] < longest]
    first, last = first[free], last[free]
    if not len(first):
        return Ramp(0, 0), -np.inf
    # A ramp is the mean of its steps, so two running sums give its product with any vector.
    vectors = np.column_stack(_residuals(values, others))
    sums = np.vstack([vectors[::-1].cumsum(axis=0).cumsum(axis=0)[::-1], 0 * vectors[:1]])
    length = last - first + 1
    products = (sums.take(first, axis=0) - sums.take(last + 1, axis=0)) / length[:, None]
    square = commits - last - 1 + (length + 1) * (2 * length + 1) / (6 * length)
    new = square - np.einsum("ij,ij->i", products[:, 1:], products[:, 1:])
    gains = products[:, 0] ** 2 / np.maximum(new, 0.1) - noise * _price(length)
    k = gains.argmax()
    return Ramp(int(first[k]), int(last[k])), float(gains[k])


def _free(first: Ints, last: Ints, others: Sequence[Ramp], commits: int) -> Ints:
    """Which ramps may join the others: levels last, and a step may lie in a creep."""
    slow = last - first + 1 >= tuning.SHORTEST_CREEP
    margin = np.where(slow, 1, LASTING)
    free = (first <= last) & (first >= margin) & (last <= commits - margin)
    for other in others:
        gap = 1 if other.slow else LASTING
        free &= (slow != other.slow) | (first >= other.last + gap) | (last <= other.first - gap)
    return np.flatnonzero(free)


def _lengths(shortest: int, longest: int) -> list[int]:
    return sorted({min(round(shortest * 1.4**k), longest) for k in range(30)})


@lru_cache(maxsize=8)
def _candidates(commits: int) -> Ints:
    found = [(at, at) for at in range(commits)]
    for length in _lengths(3, commits - 1):
        starts = {*range(1, commits - length, max(length // 4, 1)), commits - length}
        found += [(start, start + length - 1) for start in sorted(starts)]
    return np.array(found).T.copy()


@lru_cache(maxsize=8)
def _stretches(commits: int) -> Ints:
    found = []
    for length in _lengths(LASTING, commits - LASTING):
        starts = {*range(0, commits - length, max(length // 5, 1)), commits - length}
        found += [(start, start + length) for start in sorted(starts)]
    return np.array(found).T.copy()
