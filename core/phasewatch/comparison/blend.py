"""Cancelling shared noise: a series is measured against the blend of others that best tracks it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from phasewatch.arrays import Floats
from phasewatch.comparison.estimate import Estimate
from phasewatch.comparison.noise import BASE, HEAD, Design

_REWEIGHTINGS = 3
_WEIGHT_SPREAD = 0.25  # how far a weight is expected to lie from that of the best single witness
_WORTH_CHECKING = 2.0  # standard errors
_USUAL_OPTIMISM = 1.4
# How much better "the witnesses moved" must fit than "the series moved", as a squared z.
_WITNESSES_MOVED = 6.0


class Blend:
    """`target` is runs × windows and `witnesses` runs × windows × k, all logarithms.

    Weights are fitted to how runs differ within a side, so the difference between the sides, which
    is then tested, plays no part in choosing them.
    """

    def __init__(self, design: Design, target: Floats, witnesses: Floats, bound: float) -> None:
        self._design, self._bound = design, bound
        self._known = ~np.isnan(target).any(axis=1) & ~np.isnan(witnesses).any(axis=(1, 2))
        self._side = design.side[self._known]
        self._y, self._x = target[self._known], witnesses[self._known]
        self.weights = np.zeros(witnesses.shape[2])
        if len(self.weights) and len(self._side) - len(set(self._side.tolist())) >= 3:
            self._fit()

    @cached_property
    def values(self) -> Floats:
        """For each run, the series less what its witnesses say of the machine."""
        return self._by_run(_middles(self._y - self._x @ self.weights))

    @cached_property
    def alone(self) -> Estimate:
        return self._design.difference(self._by_run(_middles(self._y)), self._bound)

    @cached_property
    def estimate(self) -> Estimate:
        if not self.weights.any():
            return self.alone
        fitted = self._design.difference(self.values, self._bound)
        if abs(fitted.z) < _WORTH_CHECKING:
            return fitted.widened(_USUAL_OPTIMISM)
        witnesses = self._design.difference(self._by_run(_middles(self._x @ self.weights)))
        if witnesses.z**2 - self.alone.z**2 > _WITNESSES_MOVED and witnesses.z * fitted.z < 0:
            return self.alone
        checked = self._cross_validated(fitted)
        return replace(checked, vetoed=checked.vetoed or self.alone.vetoed)

    def _by_run(self, values: Floats) -> Floats:
        placed = np.full(len(self._design.side), np.nan)
        placed[self._known] = values
        return placed

    @cached_property
    def _averaging(self) -> Floats:
        alike = self._side[:, None] == self._side
        averaging: Floats = alike / alike.sum(axis=0)
        return averaging

    def _centred(self, values: Floats, levels: Floats) -> Floats:
        """Less the mean level of the run's side."""
        means = self._averaging @ levels
        centred: Floats = values - (means if means.ndim == values.ndim else means[:, None])
        return centred

    def _fit(self) -> None:
        """Non-negative least squares, drawn towards the best single witness taken at face value."""
        y = self._centred(self._y, _middles(self._y))
        x = self._centred(self._x, _middles(self._x))
        runs, windows, count = x.shape
        if windows == 1:
            self._gram, self._moment = x.transpose(0, 2, 1) @ x, x[:, 0] * y
            self.weights = _solved(self._gram.sum(axis=0), self._moment.sum(axis=0))
            return
        apart = _middles(y[..., None] - x)
        self.weights = single = np.eye(count)[self._centred(apart, apart).var(axis=0).argmin()]
        for _ in range(_REWEIGHTINGS):
            # Windows in which one series alone was disturbed count for little.
            misfit = y - x @ self.weights
            trust = 1 / (1 + (misfit / (3.5 * _middles(np.abs(misfit).reshape(1, -1)) + 1e-6)) ** 2)
            pull = (trust * misfit**2).sum() / runs**2 / _WEIGHT_SPREAD**2
            weighted = (x * trust[..., None]).transpose(0, 2, 1)
            self._gram = weighted @ x + pull * np.eye(count)
            self._moment = (weighted @ y[..., None])[..., 0] + pull * single
            self.weights = _solved(self._gram.sum(axis=0), self._moment.sum(axis=0))

    def _cross_validated(self, fitted: Estimate) -> Estimate:
        """Weights flatter the runs that chose them: refit without each run, and widen to match."""
        gram, moment = self._gram.sum(axis=0), self._moment.sum(axis=0)
        refits = np.array(
            [_solved(gram - g, moment - m) for g, m in zip(self._gram, self._moment, strict=True)]
        )
        drift, levels, values = refits - self.weights, _middles(self._x), self.values[self._known]
        seen = self._centred(values, values)
        unseen = seen - (drift * self._centred(levels, levels)).sum(axis=1)
        optimism = max(float((unseen**2).sum() / ((seen**2).sum() + 1e-12)), 1.0)
        # The further the witnesses moved between the sides, the more a wrong weight matters.
        moved = levels[self._side == HEAD].mean(axis=0) - levels[self._side == BASE].mean(axis=0)
        return fitted.widened(optimism, float((len(drift) - 1) * (drift @ moved).var()))


def _middles(values: Floats) -> Floats:
    """The median over windows, which are the second axis."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    middle: Floats = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    return middle


def _solved(gram: Floats, moment: Floats) -> Floats:
    ridge = 1e-6 * max(gram.trace(), 0) + 1e-10
    if len(gram) == 1:
        return np.array([max(moment[0] / (gram[0, 0] + ridge), 0)])
    # LAPACK itself: at this size, NumPy's checks take longer than the algebra.
    root = dpotrf(gram + ridge * np.eye(len(gram)))[0]
    return nnls(root, dtrtrs(root, moment, trans=1)[0], maxiter=50 * len(gram))[0]
