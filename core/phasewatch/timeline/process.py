"""The figures of one process, as a case with one run."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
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
from phasewatch.model.setup import with_setup_as_startup
from phasewatch.timeline import attribution, checks, columns, groups, kernels, moment, unmarked
from phasewatch.timeline.critical_path import CriticalPath, share_beside_others
from phasewatch.timeline.events import GpuWork, Timeline, WorkKind
from phasewatch.timeline.intervals import Coverage
from phasewatch.timeline.nesting import span_of
from phasewatch.timeline.spreads import CallOrder
from phasewatch.timeline.tree import PhaseTree


def summarise(timeline: Timeline, name: str, pauses_ns: tuple[int, int] = (0, 0)) -> Case:
    """The process as a case called `name`, with one run. Names must already be folded.

    For one of several programs in a row, `pauses_ns` are the times since the one before and until
    the next. They are unmarked time, and the first counts as this program's.

    It uses a second thread, as NumPy releases the GIL. Raises `PhasewatchError` if there are too
    many phases, or they nest too deep.
    """
    tree, work = PhaseTree(timeline), timeline.work
    beside = share_beside_others(tree)
    with ThreadPoolExecutor(1) as pool:
        of_ranges = pool.submit(_of_ranges, timeline, tree, beside, pauses_ns)
        launcher = attribution.launching_calls(timeline)
        owner = attribution.owners_of_work(timeline, tree, launcher)
        launched = attribution.launch_times(timeline, launcher)
        blocked = attribution.blocked_time(timeline, tree, launcher, launched)
        unlaunched_ns = attribution.launched_before_capture(timeline, launcher)
        path = CriticalPath(work, launched, blocked.waits, span_of(tree.ranges, timeline.calls)[1])
        del launcher, launched  # a long trace has no memory to spare
        order, sums, totals = of_ranges.result()

        phase, nccl = tree.phase_of(owner), kernels.is_nccl(timeline)
        sums |= columns.of_blocked_time(timeline, tree, blocked)
        sums |= columns.of_work(work, phase, nccl, order.phases) if len(work) else {}
        weight = sums["self_ns"] + sum(sums.get(column, 0) for column in GPU_COLUMNS)
        heaviest = sorted(np.argsort(-weight, kind="stable")[:DETAILED_PHASES].tolist())
        parts = _parts(tree, work, owner, nccl, blocked, path, beside)
        of_calls = pool.submit(_of_calls, parts, order, heaviest)

        uses, kernel_names = kernels.main_kernels(timeline, phase, [-1, *heaviest])
        gpu = _gpu_totals(tree, work, phase, uses[-1], path, unlaunched_ns) if len(work) else None
        lost = attribution.launches_without_work(timeline)
        warnings = list(checks.warnings_of(timeline, tree, owner, sums, lost))
        step = moment.typical_step(timeline, tree, sums)
        more_sums, spreads = of_calls.result()

    stored = columns.stored(sums | more_sums)
    run = Run(
        id=run_id(list(tree.domains), stored, *span_of(tree.ranges, work), timeline.process),
        lost_launches=lost or None,
        helpers=timeline.helpers or None,
        gpu=gpu,
        columns=Columns.model_validate(stored),
        details=[Detail(phase=row, spreads=spreads[row], kernels=uses[row]) for row in heaviest],
        warnings=warnings,
        **totals,
    )
    case = Case(
        name=name, phases=PhaseTable.of(tree.domains), kernels=kernel_names, runs=[run], moment=step
    )
    return with_setup_as_startup(case)


def _of_ranges(
    timeline: Timeline, tree: PhaseTree, beside: Floats | None, pauses_ns: tuple[int, int]
) -> tuple[CallOrder, dict[str, Ints], dict[str, Any]]:
    """What needs no attribution: the order of calls, some columns, and the run's totals."""
    order, marked = CallOrder(tree), unmarked.Marked(tree, timeline.work)
    first, last = span_of(tree.ranges, timeline.work)
    totals = {
        "total_ns": marked.total_ns,
        "outside_ns": pauses_ns[0] + (last - first - marked.total_ns if marked.total_ns else 0),
        "overlapped_ns": marked.overlapped_ns(timeline.calls) if len(timeline.work) else None,
        "startup_ns": _startup(tree, order, beside),
    }
    return order, columns.of_ranges(tree, order) | marked.gaps(*pauses_ns), totals


def _of_calls(
    parts: Iterator[tuple[Part, Ints, Ints | None]], order: CallOrder, heaviest: list[int]
) -> tuple[dict[str, Ints], dict[int, dict[Part, Spread]]]:
    """Each part's start-up and hidden time, and how the calls of the heaviest phases spread."""
    # These two say that the same is known of the other parts, and nil where a column is missing.
    sums: dict[str, Ints] = {
        name: np.zeros(order.phases, np.int64)
        for name in ("hidden_host_ns", "near_startup_host_ns")
    }
    spreads: dict[int, dict[Part, Spread]] = {phase: {} for phase in heaviest}
    for part, ns, hidden in parts:
        if ns.any() and (values := ns[order.ranges]).any():
            startup, near = order.startup(values)
            if near.any():
                sums[f"near_startup_{part}_ns"] = near
            sums[f"startup_{part}_ns"] = groups.sums(order.phase, startup, order.phases)
            values -= startup
            if hidden is not None:
                hidden = np.minimum(hidden[order.ranges], values)
                sums[f"hidden_{part}_ns"] = groups.sums(order.phase, hidden, order.phases)
            for phase, spread in order.spreads(values, heaviest).items() if part in WORK else ():
                spreads[phase][part] = spread
    return sums, spreads


def _parts(
    tree: PhaseTree,
    work: GpuWork,
    owner: Ints,
    nccl: Flags,
    blocked: attribution.Blocked,
    path: CriticalPath,
    beside: Floats | None,
) -> Iterator[tuple[Part, Ints, Ints | None]]:
    """Each part's time in each range, and how much of that lies beside the critical path."""

    def on_gpu(chosen: Flags) -> tuple[Ints, Ints]:
        own, size = owner[chosen], len(tree.ranges)
        times = work.end[chosen] - work.start[chosen], path.hidden_work_ns[chosen]
        return groups.sums(own, times[0], size), groups.sums(own, times[1], size)

    host, in_mpi = (
        tree.self_ns - blocked.wait_ns - blocked.mpi_ns,
        path.hidden_in(blocked.in_mpi, tree),
    )
    hidden = (path.hidden_self_ns(tree) - path.hidden_in(blocked.waits, tree) - in_mpi).clip(
        0, host
    )
    if beside is not None:
        hidden += ((host - hidden) * beside).astype(np.int64)
    yield Part.HOST, host, hidden
    del host, hidden
    moves = work.kind >= WorkKind.MEMSET
    yield Part.KERNEL, *on_gpu(~moves & ~nccl)
    yield Part.COPY, *on_gpu(moves)
    yield Part.WAIT, blocked.wait_ns, None
    ns, hidden = on_gpu(nccl)
    yield Part.COMMUNICATION, blocked.mpi_ns + ns, in_mpi + hidden


def _startup(tree: PhaseTree, order: CallOrder, beside: Floats | None) -> int:
    """Threads warm up side by side, so the one that delays the run most counts."""
    threads, thread = groups.numbered(tree.ranges.thread[order.ranges])
    startup, _ = order.startup(tree.self_ns[order.ranges])
    if beside is not None:
        startup = (startup * (1 - beside[order.ranges])).astype(np.int64)
    return int(groups.sums(thread, startup, len(threads)).max(initial=0))


def _gpu_totals(
    tree: PhaseTree,
    work: GpuWork,
    phase: Ints,
    loose: list[KernelUse],
    path: CriticalPath,
    unlaunched_ns: int,
) -> GpuTotals:
    devices = groups.numbered(work.device)[0].tolist()
    first, last = span_of(tree.ranges, work)
    own, hidden = work.take(phase < 0), path.hidden_work_ns[phase < 0]
    together = np.zeros(len(own), np.int64)
    sums = columns.of_work(own, together, together > 0, 1)
    of_no_phase = {name: ns for name, ns in sums.items() if name.endswith("_bytes")}
    of_no_phase |= columns.of_memory(own, together, 1)
    moves = own.kind >= WorkKind.MEMSET
    of_no_phase |= {"moves_ns": own.duration[moves], "hidden_moves_ns": hidden[moves]}
    of_no_phase |= {"others_ns": own.duration[~moves], "hidden_kernel_ns": hidden}
    of_no_phase["unlaunched_ns"] = np.array(unlaunched_ns)
    return GpuTotals(
        unattributed_figures={k: n for k, v in of_no_phase.items() if (n := int(v.sum()))} or None,
        total_ns=int(work.duration.sum()),
        unattributed_ns=int(work.duration[phase < 0].sum()),
        busy_ns=sum(Coverage(work.take(work.device == device)).total for device in devices),
        available_ns=(last - first) * len(devices),
        unattributed_kernels=loose,
    )
