"""A phase's own time, split by what it was spent on."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model.case import Case
from phasewatch.model.figures import added, column
from phasewatch.model.run import Part, Run

_EXIT_NS, _EXIT_WITH_GPU_NS = 0.25e9, 2e9  # what merely ending a process may take


def is_trace(case: Case) -> bool:
    """Whether it was read from events on a timeline, and not from a timer's sums."""
    return case.source in ("nsys", "chrome_trace")


def own_times(case: Case) -> dict[Part, Floats]:
    """Runs × phases, start-up included.

    Wall time stands in where a source knows no self time, and a range's projection onto the GPU
    where it knows no kernels.
    """
    self_ns = column(case, "self_ns")
    self_ns = np.where(np.isnan(self_ns), column(case, "wall_ns"), self_ns)
    wait, mpi, nccl = (column(case, name) for name in ("wait_ns", "mpi_ns", "nccl_ns"))
    kernel = added([column(case, "kernel_ns"), column(case, "graph_ns"), -nccl])
    return {
        Part.HOST: np.maximum(self_ns - np.nan_to_num(wait) - np.nan_to_num(mpi), 0),
        Part.KERNEL: column(case, "projected_ns") if np.isnan(kernel).all() else kernel,
        Part.COPY: added([column(case, "copy_ns"), column(case, "memset_ns")]),
        Part.WAIT: wait,
        Part.COMMUNICATION: added([mpi, nccl]),
    }


def steady_times(case: Case) -> dict[Part, Floats]:
    """Own times with start-up left out."""
    return {
        part: np.maximum(time - np.nan_to_num(column(case, f"startup_{part}_ns")), 0)
        for part, time in own_times(case).items()
    }


def series_times(case: Case, beside_phases: bool = False) -> dict[Part, Floats]:
    """What verdicts, trends and steps follow: the steady times, as runs × (the case, its phases).

    The case's own column has the time of no phase. Its host time is the unmarked time, in which no
    range is open and the GPU idles. Like all the others, it is summed over ranks.
    `beside_phases` says that it is compared with a case that has phases, even if it has none.
    """
    runs, unknown = case.runs, np.full(len(case.runs), np.nan)
    total = np.array([run.total_ns for run in runs], float) * case.ranks
    # The part of the total in which no range was open, and the host did no work that is known.
    rest = total - np.nansum(column(case, "self_ns"), axis=1)
    rest = np.maximum(rest - [(run.overlapped_ns or 0) * case.ranks for run in runs], 0)
    own = dict.fromkeys(Part, unknown) | {
        Part.HOST: np.where(np.isnan(total), np.nan, unmarked(runs) * case.ranks),
        Part.KERNEL: np.array(list(map(_gpu_time_of_no_phase, runs)), float),
    }
    is_all_unmarked = beside_phases and not case.phases.name
    if all(run.gpu and run.gpu.available_ns for run in runs):
        own[Part.WAIT] = rest
    elif all(run.iterations and (run.columns.self_ns or is_all_unmarked) for run in runs):
        own[Part.HOST] = rest  # a harness's total is that of its rounds, marked or not
    return {part: np.column_stack([own[part], ns]) for part, ns in steady_times(case).items()}


def judged_totals(runs: Sequence[Run]) -> Floats:
    """Each run's time from its first event to its last, less start-up."""
    steady = np.array(
        [run.total_ns and max(run.total_ns - run.startup_ns, 0) for run in runs], float
    )
    return np.asarray(steady + unmarked(runs))


def margins(case: Case) -> Floats:
    """Each run's lifetime before its first event and after its last; NaN where it is not known.

    It is 0 for a table or a harness, whose total does not depend on what is marked.
    """
    if not is_trace(case) or all(run.iterations for run in case.runs):
        return np.zeros(len(case.runs))
    lifetime, total = np.array([(run.lifetime_ns, run.total_ns) for run in case.runs], float).T
    return np.asarray(np.maximum(lifetime - total - unmarked(case.runs), 0))


def after_the_end(case: Case) -> list[float]:
    """The least time that the process ran after its last event, for each run that tells."""
    return [
        max(ns - run.before_ns - (run.lifetime_slack_ns or 0), 0)
        for run, ns in zip(case.runs, margins(case).tolist(), strict=True)
        if run.before_ns is not None and run.lifetime_ns
    ]


def is_long_end(after_ns: float, total_ns: float, used_gpu: bool) -> bool:
    """Whether the time after the last event exceeds both the total and what a mere exit takes."""
    return after_ns > max(total_ns, _EXIT_WITH_GPU_NS if used_gpu else _EXIT_NS)


def outside(runs: Sequence[Run]) -> Floats:
    """All of each run that its judged total leaves out, as far as that is known."""
    lifetime = np.array([run.lifetime_ns for run in runs], float)
    startup = [run.startup_ns for run in runs]
    return np.asarray(np.fmax(lifetime - np.nan_to_num(judged_totals(runs)), startup))


def unmarked(runs: Sequence[Run]) -> Floats:
    """Each run's time between its first event and its last that its total leaves out."""
    return np.array(
        [
            max(r.span_ns - r.total_ns, 0) if r.span_ns and r.total_ns else r.outside_ns
            for r in runs
        ],
        float,
    )


def _gpu_time_of_no_phase(run: Run) -> float | None:
    if run.gpu and run.gpu.unattributed_ns is None and run.columns.kernel_ns is None:
        return run.gpu.total_ns  # the source gives no kernel a phase
    return run.gpu.unattributed_ns if run.gpu else None
