"""The figures of one process, as a case with one run."""

from collections.abc import Callable

import numpy as np

from phasewatch.arrays import Flags, Ints
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.figures import GPU_COLUMNS
from phasewatch.model.run import (
    DETAILED_PHASES,
    WORK,
    Columns,
    Detail,
    GpuTotals,
    KernelUse,
    Part,
    Run,
    Spread,
    run_id,
)
from phasewatch.timeline import attribution, checks, groups, kernels, unmarked
from phasewatch.timeline.events import CallKind, Ending, GpuWork, Timeline, WorkKind
from phasewatch.timeline.intervals import Coverage
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.spreads import CallOrder
from phasewatch.timeline.tree import PhaseTree


def summarise(timeline: Timeline, name: str) -> Case:
    tree = PhaseTree(timeline)
    launcher = attribution.launching_calls(timeline)
    owner = attribution.owners_of_work(timeline, tree, launcher)
    blocked = attribution.blocked_time(timeline, tree, launcher)
    del launcher  # a long trace has no memory to spare
    work, work_phase, nccl = timeline.work, tree.phase_of(owner), kernels.is_nccl(timeline)
    order = CallOrder(tree)

    columns = _range_columns(tree, order) | _blocked_columns(timeline, tree, blocked)
    if len(work):
        columns |= _work_columns(work, work_phase, nccl, order.phases)
    weight = columns["self_ns"] + sum(columns.get(column, 0) for column in GPU_COLUMNS)
    heaviest = sorted(np.argsort(-weight, kind="stable")[:DETAILED_PHASES].tolist())

    ranges, moves = len(tree.ranges), work.kind >= WorkKind.MEMSET
    parts: dict[Part, Callable[[], Ints]] = {
        Part.HOST: lambda: tree.self_ns - blocked.wait_ns - blocked.mpi_ns,
        Part.KERNEL: lambda: groups.sums(owner, work.duration * (~moves & ~nccl), ranges),
        Part.COPY: lambda: groups.sums(owner[moves], work.duration[moves], ranges),
        Part.WAIT: lambda: blocked.wait_ns,
        Part.COMMUNICATION: lambda: (
            blocked.mpi_ns + groups.sums(owner[nccl], work.duration[nccl], ranges)
        ),
    }
    spreads: dict[Part, dict[int, Spread]] = {}
    for part, time_of_calls in parts.items():
        if (values := time_of_calls()[order.ranges]).any():
            startup = order.startup(values)
            columns[f"startup_{part}_ns"] = groups.sums(order.phase, startup, order.phases)
            if part in WORK:
                spreads[part] = order.spreads(values - startup, heaviest)

    uses, kernel_names = kernels.main_kernels(timeline, work_phase, [-1, *heaviest])
    stored, (first, last) = _stored(columns), span_of(tree.ranges, work)
    marked = unmarked.Marked(tree, work)
    lost = attribution.launches_without_work(timeline)
    run = Run(
        id=run_id(list(tree.domains), stored, first, last, timeline.process),
        total_ns=marked.total_ns,
        outside_ns=last - first - marked.total_ns if marked.total_ns else 0,
        overlapped_ns=marked.overlapped_ns(timeline.calls) if len(work) else None,
        lost_launches=lost or None,
        startup_ns=_startup(tree, order),
        gpu=_gpu_totals(tree, work, work_phase, uses[-1]) if len(work) else None,
        columns=Columns.model_validate(stored | marked.gaps()),
        details=[
            Detail(
                phase=phase,
                spreads={part: found[phase] for part, found in spreads.items() if phase in found},
                kernels=uses[phase],
            )
            for phase in heaviest
        ],
        warnings=list(checks.doubts(timeline, tree, owner, columns, lost)),
    )
    return Case(name=name, phases=PhaseTable.of(tree.domains), kernels=kernel_names, runs=[run])


def _range_columns(tree: PhaseTree, order: CallOrder) -> dict[str, Ints]:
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


def _blocked_columns(
    timeline: Timeline, tree: PhaseTree, blocked: attribution.Blocked
) -> dict[str, Ints]:
    is_mpi = timeline.calls.kind == CallKind.MPI
    traced: dict[str, Ints] = {}
    if not is_mpi.all():
        traced |= {"wait_ns": blocked.wait_ns, "alloc_ns": blocked.alloc_ns}
    if is_mpi.any() or blocked.mpi_ns.any():
        traced["mpi_ns"] = blocked.mpi_ns
    return {name: groups.sums(tree.phase, ns, len(tree.domains)) for name, ns in traced.items()}


def _work_columns(work: GpuWork, phase: Ints, nccl: Flags, phases: int) -> dict[str, Ints]:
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
    }


def _stored(columns: dict[str, Ints]) -> dict[str, list[int | None]]:
    """A phase of which no call ended has no duration, rather than one of 0."""
    stored = {name: values.tolist() for name, values in columns.items() if name != "timed"}
    for phase in np.flatnonzero(columns["timed"] == 0).tolist():
        for name in ("wall_ns", "self_ns", "first_ns", "median_ns", "p95_ns"):
            stored[name][phase] = None
    return stored


def _startup(tree: PhaseTree, order: CallOrder) -> int:
    """Threads warm up side by side, so the slowest one counts."""
    threads, thread = groups.numbered(tree.ranges.thread[order.ranges])
    startup = order.startup(tree.self_ns[order.ranges])
    return int(groups.sums(thread, startup, len(threads)).max(initial=0))


def _gpu_totals(tree: PhaseTree, work: GpuWork, phase: Ints, loose: list[KernelUse]) -> GpuTotals:
    devices = groups.numbered(work.device)[0].tolist()
    first, last = span_of(tree.ranges, work)
    return GpuTotals(
        total_ns=int(work.duration.sum()),
        unattributed_ns=int(work.duration[phase < 0].sum()),
        busy_ns=sum(Coverage(work.take(work.device == device)).total for device in devices),
        available_ns=(last - first) * len(devices),
        unattributed_kernels=loose,
    )
