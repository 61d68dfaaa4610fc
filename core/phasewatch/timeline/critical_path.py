"""The critical path of one process: which work the run's time depends on, and which is hidden.

The path is followed backwards from the end. It stays on the host until it meets a wait that GPU
work ended. From there it goes to the work that this was queued behind, and so on, until it reaches
work that began as soon as it was launched. There it returns to the host.
"""

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.timeline import groups
from phasewatch.timeline.events import ApiCalls, GpuWork, Intervals
from phasewatch.timeline.intervals import Coverage, uncovered
from phasewatch.timeline.tree import PhaseTree

LAUNCH_LATENCY_NS = 10_000  # an idle GPU starts work about this long after its launch began


class CriticalPath:
    """Tells the work that one process's time depends on from the work that runs beside it.

    `hidden_work_ns` is the time of each piece of GPU work that lies off the path.
    """

    def __init__(self, work: GpuWork, launched: Ints, waits: Intervals, host_end: int) -> None:
        """`launched` says when each piece of work was, and `host_end` when the host last acted."""
        order = np.argsort(work.end, kind="stable")
        start, end, launched = work.start[order], work.end[order], launched[order]
        places = np.arange(len(work))

        before = np.minimum(np.searchsorted(end, start, side="right"), places) - 1
        queued = (before >= 0) & (end[before] > launched + LAUNCH_LATENCY_NS)
        woken, by = _released(waits, end)
        earlier = np.append(by, -1)[np.searchsorted(woken, launched[~queued], side="right") - 1]
        before[~queued] = np.minimum(earlier, places[~queued] - 1)
        last = len(work) - 1 if len(work) and end[-1] >= host_end else int(np.append(-1, by)[-1])
        path = _chain(before, last)

        began = np.where(queued[path], end[before[path]], launched[path])
        self._on_gpu = Coverage(Intervals(np.minimum(began, start[path]), end[path]))
        del before, earlier, launched, places
        hidden = end - start
        hidden[path] = 0
        # Work that starts before its predecessor has ended is passed over, and fills such gaps.
        if len(rest := np.flatnonzero(hidden)):
            gaps = Coverage(Intervals(began, start[path]).forward())
            hidden[rest] -= gaps.within(uncovered(Intervals(start[rest], end[rest])))
        self.hidden_work_ns: Ints = np.empty_like(hidden)
        self.hidden_work_ns[order] = hidden

    def hidden_self_ns(self, tree: PhaseTree) -> Ints:
        """For each range, the part of its self time in which the path was on the GPU."""
        within = self._on_gpu.within(tree.ranges) * tree.timed
        within -= groups.sums(tree.parent, within, len(within))
        return within.clip(0, tree.self_ns)

    def hidden_in(self, calls: ApiCalls, tree: PhaseTree) -> Ints:
        """For each range, the same of these calls."""
        owner = tree.owner(calls.thread, calls.start)
        return groups.sums(owner, self._on_gpu.within(calls), len(tree.ranges))


def _released(waits: Intervals, ends: Ints) -> tuple[Ints, Ints]:
    """When the waits ended in which any work did, in order; and the last such work of each."""
    last = np.searchsorted(ends, waits.end, side="right") - 1
    real = np.flatnonzero(np.append(ends, np.iinfo(np.int64).min)[last] > waits.start)
    real = real[np.argsort(waits.end[real], kind="stable")]
    return waits.end[real], last[real]


def _chain(before: Ints, last: int) -> Ints:
    """In order, what the pointers lead through from `last`. Each points to a lower place."""
    # Most pointers go to the place just below, and such a stretch is taken in one step.
    jumps = before != np.arange(len(before)) - 1
    jumps[:1] = True
    stops = np.maximum.accumulate(np.arange(len(before)) * jumps)
    edges = np.zeros(len(before) + 1, np.int8)
    stop_of, before_of, edge = stops.data, np.ascontiguousarray(before).data, edges.data
    while last >= 0:
        edge[last + 1] -= 1
        edge[stop := stop_of[last]] += 1
        last = before_of[stop]
    return np.flatnonzero(np.cumsum(edges[:-1], dtype=np.int8))


def share_beside_others(tree: PhaseTree) -> Floats | None:
    """For each range, how much of it ran beside the main thread, or beside an earlier peer.

    None where all ranges are the main thread's, one at a time.
    """
    ranges, on_main = tree.ranges, tree.ranges.thread == tree.main_thread
    if on_main.all() and not tree.concurrent.any():
        return None
    share, outermost = np.zeros(len(ranges)), tree.top == np.arange(len(ranges))
    roots = outermost & ~on_main & ~tree.concurrent
    awaited = roots & (tree.parent >= 0)
    for peers, first in (
        (roots & ~awaited, outermost & on_main & tree.timed),
        (awaited, on_main & np.isin(tree.parent, tree.parent[awaited])),
        (tree.concurrent, np.zeros_like(on_main)),
    ):
        own = ranges.take(peers)
        fresh = uncovered(own)
        alone = fresh.duration - Coverage(ranges.take(first)).within(fresh)
        share[peers] = 1 - alone / np.maximum(own.duration, 1)
    return np.where(tree.concurrent, share, share[tree.top])
