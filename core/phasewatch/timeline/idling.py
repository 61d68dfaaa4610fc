"""Waiting without a CUDA call: a thread does nothing until GPU work ends, and then goes on.

Host code that merely takes as long as the GPU looks the same in any one call. So a phase waits only
if nearly all its calls say so, and either the GPU was asked to wake the host, or the host follows
the GPU more steadily than chance would have it.
"""

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.timeline import groups
from phasewatch.timeline.events import ApiCalls, CallKind, Intervals, Timeline
from phasewatch.timeline.intervals import Coverage
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.tree import PhaseTree

_SHORTEST_NS = 100_000
_WAKING_NS = 500_000  # JAX takes 200 to 400 µs to wake a thread through a host function
_STEADY_CALLS, _STEADIER = 10, 2  # the lag varies less than half as much as the whole stretch
_NEARLY_ALL = 0.8
_IDLE_CALLS = (CallKind.OTHER, CallKind.POLL, CallKind.CALLBACK)


def inferred_waits(timeline: Timeline, tree: PhaseTree, launched: Ints, real: ApiCalls) -> ApiCalls:
    """The main thread's waits for the GPU outside any CUDA call, as calls of the kind `WAIT`.

    `real` are the waits inside CUDA.
    """
    calls, main = timeline.calls, tree.main_thread
    busy = Coverage(Intervals(np.minimum(launched, timeline.work.start), timeline.work.end))
    busy_periods = busy.stretches()
    drained = busy_periods.end[busy_periods.duration >= _SHORTEST_NS]
    callbacks = np.sort(calls.start[calls.kind == CallKind.CALLBACK])
    asked = np.diff(np.searchsorted(callbacks, drained), prepend=0) > 0
    relayed = real.end[(real.thread != main) & (real.duration >= _SHORTEST_NS)]
    moments, signalled = np.append(drained, relayed), np.append(asked, np.ones(len(relayed), bool))
    free = ~Coverage(real.take(real.thread == main)).holds(moments)
    moments, signalled = moments[free], signalled[free]
    thread = np.full(len(moments), main)
    if not len(moments) or not len(tree.ranges):
        return ApiCalls.none()

    quiet = _quiet_around(moments, tree, calls)
    # Of several moments in one stretch, the last ends the wait.
    order = np.lexsort((moments, quiet.start))
    last = order[np.append(np.diff(quiet.start[order]) > 0, True)]
    signalled = np.isin(quiet.start[last], quiet.start[signalled])
    moments, quiet, thread = moments[last], quiet.take(last), thread[last]
    phase = tree.phase_of(tree.holding(thread, moments))
    waits = _are_waits(tree, phase, moments - quiet.start, quiet.end - moments, signalled)
    kind, none = np.full(waits.sum(), CallKind.WAIT), np.zeros(waits.sum(), np.int64)
    return ApiCalls(quiet.start[waits], moments[waits], thread[waits], kind, none)


def _quiet_around(moments: Ints, tree: PhaseTree, calls: ApiCalls) -> Intervals:
    """From the main thread's last event before each moment to its next one."""
    ranges = tree.ranges.take((tree.ranges.thread == tree.main_thread) | (tree.parent >= 0))
    acts = calls.take((calls.thread == tree.main_thread) & ~np.isin(calls.kind, _IDLE_CALLS))
    edges = np.concatenate([span_of(tree.ranges), ranges.start, ranges.end, acts.start, acts.end])
    edges.sort(kind="stable")
    after = np.searchsorted(edges, moments).clip(1, len(edges) - 1)
    return Intervals(edges[after - 1], edges[after])


def _are_waits(tree: PhaseTree, phase: Ints, waited: Ints, lag: Ints, signalled: Flags) -> Flags:
    phases = len(tree.domains)

    def spread(ns: Ints) -> Ints:
        return np.diff(groups.quantiles(phase, ns.clip(0), phases, (0.25, 0.75)))[:, 0]

    seen = groups.sums(phase, None, phases)
    steady = (seen >= _STEADY_CALLS) & (_STEADIER * spread(lag) < spread(waited + lag))
    prompt = (phase >= 0) & (lag <= np.minimum(waited, _WAKING_NS)) & (waited >= _SHORTEST_NS)
    prompt &= signalled | (steady[phase] & (4 * lag <= waited))
    votes, calls = groups.sums(phase, prompt, phases), groups.sums(tree.phase, None, phases)
    waiting = (votes >= _NEARLY_ALL * seen) & (2 * votes >= calls)
    # A call in which the thread woke late was a wait all the same.
    return np.asarray((phase >= 0) & waiting[phase] & (waited > 0))
