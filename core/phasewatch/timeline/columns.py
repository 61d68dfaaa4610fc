"""The columns of a run: sums over the calls of each phase."""

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.timeline import attribution, groups
from phasewatch.timeline.events import CallKind, Ending, GpuWork, Memory, Timeline, WorkKind
from phasewatch.timeline.spreads import CallOrder
from phasewatch.timeline.tree import PhaseTree


def of_ranges(tree: PhaseTree, order: CallOrder) -> dict[str, Ints]:
    """By column name, each phase's counts of calls, its wall and self time, and a call's times.

    `timed` is no stored column: it counts the calls that have a duration, for `stored`.
    """
    duration = tree.ranges.duration
    # Time in a recursive call is already part of the call around it, if that one has a time.
    counted = tree.timed & ~(tree.recursive & tree.timed[tree.parent])
    calls = duration[order.ranges]
    median, p95 = order.quantiles(calls, 0.5, 0.95).T
    return {
        "calls": groups.sums(tree.phase, None, order.phases),
        "unclosed": groups.sums(tree.phase, tree.ranges.ending != Ending.CLOSED, order.phases),
        "timed": order.sizes,
        "wall_ns": groups.sums(tree.phase, duration * counted, order.phases),
        "self_ns": groups.sums(tree.phase, tree.self_ns, order.phases),
        "first_ns": order.first(calls),
        "median_ns": median,
        "p95_ns": p95,
    }


def of_blocked_time(
    timeline: Timeline, tree: PhaseTree, blocked: attribution.Blocked
) -> dict[str, Ints]:
    """By column name, each phase's time in waits, allocation and MPI, and its calls that waited.

    A column is absent if the trace has no calls of its kind, or nothing was inferred for it.
    """
    is_mpi = timeline.calls.kind == CallKind.MPI
    traced: dict[str, Ints] = {}
    if not is_mpi.all():
        traced |= {"wait_ns": blocked.wait_ns, "alloc_ns": blocked.alloc_ns, "syncs": blocked.syncs}
    inferred = {"inferred_wait_ns": blocked.inferred_ns, "lent_ns": tree.lent_ns}
    traced |= {name: ns for name, ns in inferred.items() if ns.any()}
    if is_mpi.any() or blocked.mpi_ns.any():
        traced["mpi_ns"] = blocked.mpi_ns
    return {name: groups.sums(tree.phase, ns, len(tree.domains)) for name, ns in traced.items()}


def of_work(work: GpuWork, phase: Ints, nccl: Flags, phases: int) -> dict[str, Ints]:
    """By column name, each phase's GPU times, launches and bytes, without its children's.

    `phase` and `nccl` have an element for each piece of work. Work of the phase -1 is left out.
    """
    slot, slots = np.where(phase < 0, -1, phase * len(WorkKind) + work.kind), phases * len(WorkKind)
    time, count, size = (
        groups.sums(slot, values, slots).reshape(phases, len(WorkKind)).T
        for values in (work.duration, None, work.extra)
    )
    return {
        "kernel_ns": time[WorkKind.KERNEL],
        "graph_ns": time[WorkKind.GRAPH],
        "memset_ns": time[WorkKind.MEMSET],
        "copy_ns": time[WorkKind.COPY_IN :].sum(axis=0),
        "nccl_ns": groups.sums(phase[nccl], work.duration[nccl], phases),
        "launches": count[WorkKind.KERNEL] + count[WorkKind.GRAPH],
        "h2d_bytes": size[WorkKind.COPY_IN],
        "d2h_bytes": size[WorkKind.COPY_OUT],
        "d2d_bytes": size[WorkKind.COPY_WITHIN],
    } | of_memory(work, phase, phases)


def of_memory(work: GpuWork, phase: Ints, phases: int) -> dict[str, Ints]:
    """By column name, each phase's bytes copied to or from pageable memory, and its migrations."""
    pageable, moved = work.memory == Memory.PAGEABLE, work.memory >= Memory.MIGRATION
    return {
        "pageable_bytes": groups.sums(phase[pageable], work.extra[pageable], phases),
        "migration_ns": groups.sums(phase[moved], work.take(moved).duration, phases),
        "migrations": groups.sums(phase[moved], None, phases),
    }


def stored(columns: dict[str, Ints]) -> dict[str, list[int | None]]:
    """The columns as lists for `Columns`. A phase with no timed call has None for its durations."""
    found = {name: values.tolist() for name, values in columns.items() if name != "timed"}
    for phase in np.flatnonzero(columns["timed"] == 0).tolist():
        for name in ("wall_ns", "self_ns", "first_ns", "median_ns", "p95_ns"):
            found[name][phase] = None
    return found
