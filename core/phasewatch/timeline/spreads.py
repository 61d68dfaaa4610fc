"""How the calls of each phase differ from one another: start-up, windows and quantiles."""

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.model.run import FEWEST_CALLS_FOR_STARTUP, QUANTILES, TYPICAL, WINDOWS, Spread
from phasewatch.timeline import groups
from phasewatch.timeline.tree import PhaseTree

_STARTUP_FACTOR, _NEAR_STARTUP_FACTOR = 3, 1.5


class CallOrder:
    """The timed ranges, by phase and then by start."""

    def __init__(self, tree: PhaseTree) -> None:
        timed = np.flatnonzero(tree.timed)
        timed = timed[np.argsort(tree.ranges.start[timed], kind="stable")]
        # Phase numbers fit 16 bits, which NumPy sorts in linear time.
        self.ranges = timed[np.argsort(tree.phase[timed].astype(np.int16), kind="stable")]
        self.phase = tree.phase[self.ranges]
        self.phases = len(tree.domains)
        self.sizes = groups.sums(self.phase, None, self.phases)
        self._firsts = np.cumsum(self.sizes) - self.sizes
        position, size = np.arange(len(timed)) - self._firsts[self.phase], self.sizes[self.phase]
        self._window = (position * np.minimum(size, WINDOWS) // size).astype(np.int32)
        self._early: Flags = position < np.maximum(size // 5, 1)
        self._early &= size >= FEWEST_CALLS_FOR_STARTUP

    def first(self, values: Ints) -> Ints:
        return np.append(values, 0).take(self._firsts)

    def quantiles(self, values: Ints, *shares: float) -> Ints:
        return groups.quantiles(self.phase, values, self.phases, shares)

    def startup(self, values: Ints) -> tuple[Ints, Ints]:
        """For each call, its start-up; and for each phase, the time that just fails to be that.

        Start-up is the time beyond a typical call, in an unbroken series of first calls that are
        far slower than the slow later ones.
        """
        later = np.where(self._early, -1, self.phase)
        typical, slow = groups.quantiles(later, values, self.phases, (0.5, 0.95)).T
        early = np.flatnonzero(self._early)
        phase, ns = self.phase[early], values[early]
        firsts = np.searchsorted(phase, phase)

        def extra(factor: float) -> Ints:
            ordinary = np.append(0, np.cumsum(ns <= factor * slow[phase]))
            return np.where(ordinary[1:] == ordinary[firsts], ns - typical[phase], 0)

        startup = np.zeros_like(values)
        startup[early] = extra(_STARTUP_FACTOR)
        near = extra(_NEAR_STARTUP_FACTOR) - startup[early]
        return startup, groups.sums(phase, near, self.phases)

    def spreads(self, values: Ints, phases: list[int]) -> dict[int, Spread]:
        slots = self.phases * WINDOWS
        windows = groups.quantiles(self.phase * WINDOWS + self._window, values, slots, (TYPICAL,))
        windows, quantiles = windows.reshape(-1, WINDOWS), self.quantiles(values, *QUANTILES)
        return {
            phase: Spread(
                windows=windows[phase, : self.sizes[phase]].tolist(),
                quantiles=quantiles[phase].tolist(),
            )
            for phase in phases
            if quantiles[phase].any()
        }
