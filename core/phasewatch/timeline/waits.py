"""Cutting out of a trace the times in which a program in lockstep waited for its turn or a core."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from phasewatch import marks
from phasewatch.timeline.events import Ending, Intervals, RangeName, Ranges
from phasewatch.timeline.intervals import Coverage

Events = TypeVar("Events", bound=Intervals)


class Waits:
    """A clock that stands still in each wait, for all processes of the trace."""

    def __init__(self, ranges: Iterable[Ranges], names: Sequence[RangeName]) -> None:
        # For each of lockstep's names, how long before its range the wait began; else -1.
        found = (marks.PREEMPTED.fullmatch(name.name) for name in names)
        self._lead = np.array([int(delay[1]) if delay else -1 for delay in found], np.int64)
        turns = [number for number, name in enumerate(names) if name.name == marks.WAIT]
        self._lead[turns] = 0
        own = [r.take((self._lead[r.name] >= 0) & (r.ending != Ending.UNKNOWN)) for r in ranges]
        self.turns = sum(int(np.isin(r.name, turns).sum()) for r in own)
        waits = (Intervals(r.start - self._lead[r.name], r.end).forward() for r in own)
        self._coverage = Coverage(Intervals.none(), *waits)
        self.total_ns = self._coverage.total

    def uncut(self, time: int) -> int:
        """A time of this clock, converted back to the trace's own."""
        waits = self._coverage.stretches()
        return time + int(
            waits.duration[waits.start - self._coverage.before(waits.start) <= time].sum()
        )

    def cut(self, events: Events) -> Events:
        if (self._lead < 0).all():
            return events
        if isinstance(events, Ranges):
            events = events.take(self._lead[events.name] < 0)
        start, end = (time - self._coverage.before(time) for time in (events.start, events.end))
        return replace(events, start=start, end=end)
