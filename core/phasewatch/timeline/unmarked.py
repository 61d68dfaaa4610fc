"""The time of one process that no range covers: how much there is, and where it lies."""

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.timeline import groups
from phasewatch.timeline.events import ApiCalls, CallKind, GpuWork, Intervals
from phasewatch.timeline.intervals import Coverage
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.tree import PhaseTree

_BLOCKING = (CallKind.WAIT, CallKind.POLL, CallKind.ASYNC_COPY, CallKind.MPI)


class Marked:
    """The time in which a range was open or the GPU was at work."""

    def __init__(self, tree: PhaseTree, work: GpuWork) -> None:
        outermost = tree.timed & ((tree.parent < 0) | ~tree.timed[tree.parent])
        self._ranges = Intervals(tree.ranges.start[outermost], tree.ranges.end[outermost])
        self._phase, self._phases, self._work = tree.phase[outermost], len(tree.domains), work
        self._coverage = Coverage(self._ranges, work)
        self.total_ns = self._coverage.total if len(self._ranges) or len(work) else None

    def overlapped_ns(self, calls: ApiCalls) -> int:
        """The time in which the GPU worked, while the host was in no range and did not wait."""
        if not len(self._work):
            return 0
        named = self._ranges, calls.take(np.isin(calls.kind, _BLOCKING))
        return Coverage(*named, self._work).total - Coverage(*named).total

    def gaps(self, before_ns: int = 0, after_ns: int = 0) -> dict[str, Ints]:
        """The columns that say, for each phase, how much unmarked time lies before and after it.

        `before_ns` and `after_ns` are added before the first event and after the last.
        """
        if not len(ranges := self._ranges):
            return {}
        # Between the nth end and the next start no range is open, however ranges overlap.
        ending, starting = np.argsort(ranges.end), np.argsort(ranges.start)
        first, last = np.add(span_of(ranges, self._work), (-before_ns, after_ns))
        start, end = np.append(first, ranges.end[ending]), np.append(ranges.start[starting], last)
        between = Intervals(start, np.maximum(end, start))
        idle = between.duration - self._coverage.within(between)
        return {
            "gap_before_ns": groups.sums(self._phase[starting], idle[:-1], self._phases),
            "gap_after_ns": groups.sums(self._phase[ending], idle[1:], self._phases),
        }
