"""Giving GPU work to the range that launched it, and waiting to the range that waited."""

from dataclasses import dataclass, replace

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.timeline import groups, idling
from phasewatch.timeline.critical_path import LAUNCH_LATENCY_NS
from phasewatch.timeline.events import ApiCalls, CallKind, Memory, Timeline, WorkKind
from phasewatch.timeline.intervals import Coverage, EndIndex, uncovered_starts
from phasewatch.timeline.nesting import Axis, span_of
from phasewatch.timeline.tree import PhaseTree

# A launch takes microseconds. One that takes this long while the GPU is busy met a full queue.
_STALL_NS = 50_000


@dataclass(frozen=True)
class Blocked:
    """For each range, the part of its self time that it spent inside CUDA or MPI."""

    wait_ns: Ints
    alloc_ns: Ints
    mpi_ns: Ints
    inferred_ns: Ints  # of `wait_ns`: outside any call
    syncs: Ints  # how many calls waited
    waits: ApiCalls  # the times in which a thread stood still for the GPU
    in_mpi: ApiCalls


def launching_calls(timeline: Timeline) -> Ints:
    """For each piece of work, the API call that launched it, or -1."""
    calls, work = timeline.calls, timeline.work
    if not len(calls):
        return np.full(len(work), -1)
    order = np.argsort(calls.correlation, kind="stable")
    at = np.searchsorted(calls.correlation[order], work.correlation)
    call = order[np.minimum(at, len(calls) - 1)]
    return np.where(
        (calls.correlation[call] == work.correlation) & (work.correlation > 0), call, -1
    )


def launch_times(timeline: Timeline, launcher: Ints) -> Ints:
    """For each piece of work, when its launching call began.

    Without such a call, a time at which it counts as queued if it began right after other work.
    """
    unknown = timeline.work.start - 2 * LAUNCH_LATENCY_NS
    return np.where(launcher >= 0, np.append(timeline.calls.start, 0)[launcher], unknown)


def launched_before_capture(timeline: Timeline, launcher: Ints) -> int:
    """The time of the work whose launch is older than any that the trace holds."""
    known = timeline.calls.correlation[timeline.calls.correlation > 0]
    work = timeline.work.take(launcher < 0)
    early = (work.correlation > 0) & (work.correlation < (known.min() if len(known) else 0))
    return int(work.duration[early].sum())


def faulting_kernels(timeline: Timeline) -> tuple[Ints, Ints]:
    """The page faults that came while exactly one kernel, graph or memset ran, and that one."""
    work = timeline.work
    faults = np.flatnonzero(work.memory == Memory.FAULT)
    if not len(faults):
        return faults, faults
    kernels = np.flatnonzero(work.kind <= WorkKind.MEMSET)
    axis = Axis(groups.numbered(work.device)[0], span_of(work))
    start = axis.place(work.device, work.start)
    kernels = kernels[np.argsort(start[kernels], kind="stable")]
    ends, at = EndIndex(start[kernels] + work.duration[kernels]), start[faults]
    latest = ends.last_reaching(np.searchsorted(start[kernels], at, side="right") - 1, at + 1)
    clear = (latest >= 0) & (ends.last_reaching(latest - 1, at + 1) < 0)
    return faults[clear], kernels[latest[clear]]


def owners_of_work(timeline: Timeline, tree: PhaseTree, launcher: Ints) -> Ints:
    """For each piece of work, the range that launched it, or -1.

    A page migration has no launch. It goes with the kernel that faulted, or with the host.
    """
    work, owner = timeline.work, np.full(len(launcher), -1)
    known = launcher >= 0
    call = launcher[known]
    owner[known] = tree.owner(timeline.calls.thread[call], timeline.calls.start[call])
    by_host = ~known & (work.memory == Memory.MIGRATION)
    owner[by_host] = tree.owner(np.full(by_host.sum(), tree.main_thread), work.start[by_host])
    faults, kernels = faulting_kernels(timeline)
    owner[faults] = owner[kernels]
    return owner


def blocked_time(timeline: Timeline, tree: PhaseTree, launcher: Ints, launched: Ints) -> Blocked:
    """Each range's time in waits for the GPU, in allocation and in MPI.

    Waits include copies that blocked, calls stalled by a busy GPU, and those that `idling` infers.
    `launcher` and `launched` are from `launching_calls` and `launch_times`.
    """
    calls = timeline.calls
    waits: Flags = (calls.kind == CallKind.WAIT) | (calls.kind == CallKind.POLL)
    waits |= _copies_that_blocked(timeline, launcher)
    relevant = waits | (calls.kind == CallKind.MPI) | (calls.kind == CallKind.ALLOCATE)
    chosen = np.flatnonzero(relevant | (calls.duration > _STALL_NS))

    # Each moment of a thread counts once: nsys repeats calls, and MPI makes CUDA calls of its own.
    axis = Axis(groups.numbered(calls.thread[chosen])[0], span_of(calls))
    start = axis.place(calls.thread[chosen], calls.start[chosen])
    order = np.lexsort((-calls.end[chosen], start))
    calls, waits, start = calls.take(chosen[order]), waits[chosen[order]], start[order]
    end = start + calls.duration
    fresh = end - uncovered_starts(start, end)

    is_mpi = calls.kind == CallKind.MPI
    stalled = ~waits & ~is_mpi & (fresh > _STALL_NS)
    waited = np.where(waits, fresh, 0)
    if stalled.any():
        busy = Coverage(timeline.work).within(calls.take(stalled))
        waited[stalled] = np.minimum(busy, fresh[stalled])

    owner, size = tree.owner(calls.thread, calls.start), len(tree.ranges)
    # Older releases of nsys record MPI calls as ranges of a domain.
    of_mpi = np.array([name.domain == "MPI" for name in timeline.range_names], bool)
    mpi = np.minimum(groups.sums(owner, fresh * is_mpi, size), tree.self_ns)
    mpi = np.where(of_mpi[tree.ranges.name], tree.self_ns, mpi)
    wait_ns = np.minimum(groups.sums(owner, waited, size), tree.self_ns - mpi)
    calls = replace(calls, start=calls.end - fresh)
    real = calls.take(waited > 0)
    inferred = idling.inferred_waits(
        timeline, tree, launched, real.take(real.kind != CallKind.POLL)
    )
    idle = groups.sums(tree.holding(inferred.thread, inferred.start), inferred.duration, size)
    idle = np.minimum(idle, tree.self_ns - mpi - wait_ns)
    return Blocked(
        wait_ns=wait_ns + idle,
        inferred_ns=idle,
        syncs=groups.sums(owner, waits & (calls.kind != CallKind.POLL) & (fresh > 0), size),
        waits=ApiCalls.joined(real, inferred),
        in_mpi=calls.take(is_mpi),
        alloc_ns=groups.sums(owner, fresh * (calls.kind == CallKind.ALLOCATE), size),
        mpi_ns=mpi,
    )


def _copies_that_blocked(timeline: Timeline, launcher: Ints) -> Flags:
    """An asynchronous copy of pageable memory returns only when it is done."""
    calls = timeline.calls
    blocked = np.zeros(len(calls), bool)
    copies = np.flatnonzero(np.append(calls.kind == CallKind.ASYNC_COPY, False)[launcher])
    call = launcher[copies]
    blocked[call[timeline.work.end[copies] <= calls.end[call]]] = True
    return blocked


def launches_without_work(timeline: Timeline) -> int:
    """How many launches have no GPU work in the trace, leaving out those captured into a graph."""
    calls = timeline.calls
    launches = np.flatnonzero(calls.kind == CallKind.LAUNCH)
    lost = launches[~np.isin(calls.correlation[launches], timeline.work.correlation)]
    begun, ended = (
        np.searchsorted(np.sort(calls.start[calls.kind == kind]), calls.start[lost])
        for kind in (CallKind.BEGIN_CAPTURE, CallKind.END_CAPTURE)
    )
    return len(np.unique_values(calls.correlation[lost[begun <= ended]]))
