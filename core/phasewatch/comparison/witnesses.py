"""Choosing witnesses: a series that changed cannot vouch for the machine."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.comparison.blend import Blend
from phasewatch.comparison.noise import HEAD, Design
from phasewatch.comparison.series import Series
from phasewatch.model.run import WORK

_POOL = 16
_FEWEST_FOR_A_LEVEL = 3
_MOVED = 0.005  # the chance at which a witness is suspected
_SMALLEST_MOVE = 0.01
_RIVALS = 4
_CLEARLY_BETTER = 6.0  # as a sum of squared z


class Witnesses:
    def __init__(
        self, design: Design, series: Sequence[Series], together: Mapping[Series, float]
    ) -> None:
        """`together` is the shift that a series shares with the whole case: it is left out."""
        self._design = design
        self._together = together
        self._levels: dict[tuple[Series, ...], Floats] = {}
        # In a flat list any other phase may hold this one, and would explain its change away.
        working = (s for s in series if s.part in WORK and not s.table.head.flat)
        self._working = [s for s in working if s.logs is not None][: 3 * _POOL]
        self._pool = [s for s in self._working if _is_usually_known(s.windows)][:_POOL]
        self._fits: dict[Series, list[tuple[frozenset[Series], set[Series], Blend]]] = defaultdict(
            list
        )

    def typical(self, series: Series) -> Blend:
        """A typical call, window by window against other phases' typical calls."""
        return self._fit(series, self._suspects)

    def total(self, series: Series) -> Blend:
        """The whole time, against the middle one of the other series."""
        others = [s for s in self._steady_totals if s.row != series.row][:_POOL]
        if (key := tuple(others)) not in self._levels:
            level = median_of_known(np.array([self._steady_totals[s] for s in others]))
            enough = len(others) >= _FEWEST_FOR_A_LEVEL
            self._levels[key] = level[:, None, None] if enough else np.zeros((len(series.ns), 1, 0))
        return Blend(self._design, self._logs(series)[:, None], self._levels[key], series.bound)

    def _shared(self, series: Series) -> Floats:
        return np.where(self._design.side == HEAD, self._together.get(series, 0.0), 0.0)

    def _logs(self, series: Series) -> Floats:
        assert series.logs is not None
        return series.logs - self._shared(series)

    def _windows(self, series: Series) -> Floats:
        assert series.windows is not None
        if series not in self._together:
            return series.windows
        return series.windows - self._shared(series)[:, None]

    @cached_property
    def _steady_totals(self) -> dict[Series, Floats]:
        logs = {s: self._logs(s) for s in self._working if s not in self._suspects}
        return {
            series: values - values[: self._design.runs].mean()
            for series, values in logs.items()
            if self._design.difference(values).p > _MOVED
        }

    def _fit(self, series: Series, excluded: frozenset[Series]) -> Blend:
        for without, used, blend in self._fits[series]:
            if without <= excluded and not used & excluded:
                return blend
        # Host and GPU time of one phase tend to change for one reason.
        pool = [s for s in self._pool if s not in excluded and s.row != series.row]
        target = self._windows(series)
        stacked = np.stack([target, *map(self._windows, pool)], axis=2)
        blend = Blend(self._design, target, stacked[..., 1:], series.bound)
        used = {s for s, weight in zip(pool, blend.weights, strict=True) if weight}
        self._fits[series].append((excluded, used, blend))
        return blend

    @cached_property
    def _suspects(self) -> frozenset[Series]:
        """When two series part, either may have moved: suspect the one that explains more."""
        suspects = frozenset(s for s in self._pool if self._moved_alone(s))
        while moved := self._moved(suspects):
            rivals = sorted(moved, key=lambda s: -abs(self._fit(s, suspects).estimate.z))[:_RIVALS]
            unrest = {rival: self._unrest(suspects | {rival}) for rival in rivals}
            best = min(unrest, key=unrest.__getitem__)
            still = self._moved(suspects | {best})
            # Where nothing tells two apart, neither vouches for the other.
            suspects |= {best} | {
                s for s in rivals if s not in still and unrest[s] < unrest[best] + _CLEARLY_BETTER
            }
        return suspects

    def _moved_alone(self, series: Series) -> bool:
        alone = self._fit(series, frozenset()).alone
        return alone.p < _MOVED / _POOL and abs(alone.shift) > _SMALLEST_MOVE

    def _moved(self, suspects: frozenset[Series]) -> list[Series]:
        estimates = {s: self._fit(s, suspects).estimate for s in self._pool if s not in suspects}
        return [s for s, e in estimates.items() if e.p < _MOVED and abs(e.shift) > _SMALLEST_MOVE]

    def _unrest(self, suspects: frozenset[Series]) -> float:
        return sum(self._fit(s, suspects).estimate.z ** 2 for s in self._pool if s not in suspects)


def _is_usually_known(windows: Floats | None) -> bool:
    """A witness that history lacks would cost every other series its history."""
    return windows is not None and bool(np.isnan(windows[:, 0]).mean() < 0.2)
