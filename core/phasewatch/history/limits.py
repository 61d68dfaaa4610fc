"""The policy's thresholds for each path of a history, and what they are shares of."""

import numpy as np

from phasewatch.history.model import CaseHistory
from phasewatch.history.noise import running_median
from phasewatch.history.panel import Move
from phasewatch.model.policy import Policy
from phasewatch.model.run import Part

_ON_THE_CLOCK = (Part.HOST, Part.WAIT, Part.COMMUNICATION)


class Limits:
    def __init__(self, history: CaseHistory, policy: Policy) -> None:
        paths = history.paths
        usual = policy.thresholds(history.case, ())
        self._each = [policy.thresholds(history.case, p) if policy.rules else usual for p in paths]
        self.min_change = usual.min_change
        self.stricter = np.array(
            [
                t.mute or t.min_change > usual.min_change or t.min_share > usual.min_share
                for t in self._each
            ]
        )

        sums = {part: np.nansum(times, axis=1) for part, times in history.parts.items()}
        total = np.nan_to_num(history.total)
        # Own times are summed over ranks and threads, and the total is not.
        clock = sum((sums[part] for part in _ON_THE_CLOCK if part in sums), 0 * total)
        timed = total > 0
        self.ranks = max(float(np.median(clock[timed] / total[timed])), 1) if timed.any() else 1
        size = np.where(timed, total * self.ranks, np.max([clock, *sums.values()], axis=0))
        self._size = np.maximum(running_median(size[None])[0], 1)
        # A muted or lenient phase is still followed, as it may explain a wait or the total.
        shares = np.array([min(t.min_share, usual.min_share) for t in self._each])
        self.least_ns = np.maximum(shares * self._size.min(), 1)

    def size_before(self, move: Move) -> float:
        return float(self._size[move.change.first - 1])

    def large(self, move: Move) -> bool:
        limits, size = self._each[move.row or 0], abs(move.delta)
        floor = limits.min_share * self.size_before(move) if move.row is not None else 0
        return size >= max(limits.min_change * move.change.before, floor)

    def matters(self, move: Move) -> bool:
        return self.large(move) and not self._each[move.row or 0].mute
