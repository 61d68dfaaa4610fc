"""Which range lies in which: one tree a thread, by containment in time."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.errors import PhasewatchError
from phasewatch.timeline import groups
from phasewatch.timeline.events import Ending, Intervals, Ranges
from phasewatch.timeline.intervals import EndIndex, uncovered

_OFTEN = 0.02  # of a name's ranges


class Axis:
    """Lays threads end to end on one time line, so that one search serves them all."""

    def __init__(self, threads: Ints, span: tuple[int, int]) -> None:
        self.threads = threads
        self._origin, self._length = span[0], span[1] - span[0] + 1
        if self._length * (len(threads) + 1) >= 2**63:
            raise PhasewatchError("its time stamps lie years apart. Export the trace again.")

    def place(self, thread: Ints, time: Ints) -> Ints:
        """Each time of a thread as a point on the shared line.

        Threads that the axis lacks share its last stretch, where no range lies.
        """
        lane = np.searchsorted(self.threads, thread)
        lane[np.append(self.threads, -1)[lane] != thread] = len(self.threads)
        lane *= self._length
        lane += time
        lane -= self._origin
        return lane


class Nesting:
    """Ranges in order of thread and start, each with the innermost range that holds it whole.

    A `concurrent` range holds no other: it is one of several at once, as a coroutine's is.
    """

    def __init__(self, ranges: Ranges, span: tuple[int, int]) -> None:
        self._axis = Axis(groups.numbered(ranges.thread)[0], span)
        start = self._axis.place(ranges.thread, ranges.start)
        order = np.argsort(start, kind="stable")
        self._starts = start[order]
        if (self._starts[1:] == self._starts[:-1]).any():
            order = order[np.lexsort((-ranges.end[order], self._starts))]
        self.ranges = ranges.take(order)
        ends = self._starts + self.ranges.duration
        self._ends = EndIndex(ends)
        self.concurrent = self._find_concurrent(ends)
        holders = (
            EndIndex(np.where(self.concurrent, -1, ends)) if self.concurrent.any() else self._ends
        )
        self.parent = holders.last_reaching(np.arange(len(ranges)) - 1, ends)

    def _find_concurrent(self, ends: Ints) -> Flags:
        """The names whose ranges cross each other, and those whose ranges cross theirs."""
        name, starts = self.ranges.name, self._starts
        names = int(name.max(initial=0)) + 1
        often = np.maximum(_OFTEN * groups.sums(name, None, names), 2)
        # NumPy sorts narrow numbers in linear time.
        order = np.argsort(name.astype(np.min_scalar_type(names)), kind="stable")
        own, end = name[order], ends[order]
        crossed = (own[:-1] == own[1:]) & (starts[order[1:]] < end[:-1]) & (end[:-1] < end[1:])
        found = groups.sums(own[1:][crossed], None, names) >= often
        if found.any():
            later = np.flatnonzero(found[name])
            around = self._ends.last_reaching(later - 1, starts[later] + 1)
            outlasted = around[(around >= 0) & (ends[around] < ends[later])]
            found |= groups.sums(name[outlasted], None, names) >= often
        concurrent: Flags = found[name]
        return concurrent

    @property
    def threads(self) -> Ints:
        return self._axis.threads

    def holding(self, thread: Ints, start: Ints, end: Ints | None = None) -> Ints:
        """The latest-started range of `thread` that is open from `start` to `end`, or -1."""
        at = self._axis.place(thread, start)
        started = np.searchsorted(self._starts, at, side="right") - 1
        # At the very moment when a range ends, it is no longer open.
        at += 1 if end is None else np.maximum(end - start, 1)
        return self._ends.last_reaching(started, at)

    @cached_property
    def top(self) -> Ints:
        """The outermost range above each."""
        return follow(np.where(self.parent < 0, np.arange(len(self.parent)), self.parent))

    def time_in_children(self) -> Ints:
        """For each range, the time that its children cover. Where they overlap, it counts once."""
        ranges, parent = self.ranges, self.parent
        if self.concurrent.any():
            return self._time_in_concurrent_children()
        order = np.argsort(parent, kind="stable")
        parent, start, end = parent[order], ranges.start[order], ranges.end[order]
        # No sibling holds another, so their ends rise with their starts.
        follows: Flags = parent[1:] == parent[:-1]
        np.maximum(start[1:], end[:-1], out=start[1:], where=follows)
        return groups.sums(parent, np.maximum(end - start, 0), len(ranges))

    def _time_in_concurrent_children(self) -> Ints:
        """The same where a sibling may hold another."""
        ranges, parent = self.ranges, self.parent
        family = parent + 1
        start = Axis(groups.numbered(family)[0], span_of(ranges)).place(family, ranges.start)
        siblings = Intervals(start, start + ranges.duration)
        return groups.sums(parent, uncovered(siblings).duration, len(ranges))


def follow(pointer: Ints) -> Ints:
    """Where each chain of pointers ends, at an element that points to itself."""
    while not np.array_equal(further := pointer[pointer], pointer):
        pointer = further
    return pointer


def nest(ranges: Ranges, span: tuple[int, int]) -> Nesting:
    """The ranges' nesting, in which one with no end holds all that follows, up to `span`'s end.

    If a closed range was open at its start, it holds nothing: it cannot have been meant to outlast
    that range and take its children.
    """
    endless = np.flatnonzero(ranges.ending == Ending.UNKNOWN)
    if len(endless):
        closed = Nesting(ranges.take(ranges.ending != Ending.UNKNOWN), span)
        inside = closed.holding(ranges.thread[endless], ranges.start[endless]) >= 0
        end = ranges.end.copy()
        end[endless] = np.where(inside, ranges.start[endless], span[1])
        ranges = replace(ranges, end=end)
    return Nesting(ranges, span)


def span_of(*events: Intervals) -> tuple[int, int]:
    """The earliest start and the latest end of all the events; (0, 0) if there are none."""
    filled = [e for e in events if len(e)]
    return (
        min((int(e.start.min()) for e in filled), default=0),
        max((int(e.end.max()) for e in filled), default=0),
    )
