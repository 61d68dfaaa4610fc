"""Searches and sums over intervals, vectorised."""

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.timeline.events import Intervals

_CHUNK = 1 << 15


class EndIndex:
    """Finds the last interval up to a position that lasts until a time, in logarithmic steps.

    Over intervals sorted by start, that is both a range's parent and the range open at a launch.
    """

    def __init__(self, ends: Ints) -> None:
        self._levels = [ends]
        while len(level := self._levels[-1]) > 1:
            self._levels.append(np.maximum(level[0:-1:2], level[1::2]))

    def last_reaching(self, position: Ints, time: Ints) -> Ints:
        """For each position, the last interval up to it that ends at `time` or later, or -1."""
        found = np.full(len(position), -1)
        for first in range(0, len(position), _CHUNK):
            at = first + np.flatnonzero(position[first : first + _CHUNK] >= 0)
            found[at] = self._search(0, position[at], time[at])
        return found

    def _search(self, level: int, position: Ints, time: Ints) -> Ints:
        ends, left = self._levels[level], position & ~1
        found = np.where(ends[position] >= time, position, np.where(ends[left] >= time, left, -1))
        further = np.flatnonzero((found < 0) & (position > 1))
        if len(further):
            time = time[further]
            pair = self._search(level + 1, (position[further] >> 1) - 1, time)
            found[further] = np.where(pair < 0, -1, 2 * pair + (ends[2 * pair + 1] >= time))
        return found


def uncovered_starts(start: Ints, end: Ints) -> Ints:
    """For intervals sorted by start: from where on no earlier one covers each."""
    fresh = start.copy()
    np.maximum(fresh[1:], np.maximum.accumulate(end)[:-1], out=fresh[1:])
    return np.minimum(fresh, end, out=fresh)


def uncovered(intervals: Intervals) -> Intervals:
    """Of each, the end that no interval covers which started before it."""
    order, start = np.argsort(intervals.start, kind="stable"), np.empty_like(intervals.start)
    start[order] = uncovered_starts(intervals.start[order], intervals.end[order])
    return Intervals(start, intervals.end)


class Coverage:
    """The union of intervals."""

    def __init__(self, *intervals: Intervals) -> None:
        # Sorting starts and ends apart changes the intervals, but not their union.
        self._end = np.sort(np.concatenate([i.end for i in intervals]), kind="stable")
        start = np.sort(np.concatenate([i.start for i in intervals]), kind="stable")
        self._start = uncovered_starts(start, self._end)
        self._covered = np.cumsum(self._end - self._start)

    @property
    def total(self) -> int:
        return int(self._covered[-1]) if len(self._covered) else 0

    def stretches(self) -> Intervals:
        """The union, as intervals that do not touch."""
        apart = self._start[1:] > self._end[:-1]
        edge = [True] if len(self._end) else np.zeros(0, bool)
        return Intervals(self._start[np.append(edge, apart)], self._end[np.append(apart, edge)])

    def holds(self, time: Ints) -> Flags:
        return self.before(time) > self.before(time - 1)

    def within(self, intervals: Intervals) -> Ints:
        """How much of each interval is covered."""
        return self.before(intervals.end) - self.before(intervals.start)

    def before(self, time: Ints) -> Ints:
        """How much is covered up to each time."""
        if not self.total:
            return np.zeros(len(time), np.int64)
        at = np.maximum(np.searchsorted(self._start, time, side="right") - 1, 0)
        return self._covered[at] - self._end[at] + np.clip(time, self._start[at], self._end[at])
