"""A case's columns as arrays of runs × phases. NaN was not measured."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.model.case import Case
from phasewatch.model.run import WINDOWS, Metric

GPU_COLUMNS = ("kernel_ns", "graph_ns", "copy_ns", "memset_ns")
_WITH_CHILDREN = (
    *GPU_COLUMNS,
    *("nccl_ns", "launches", "h2d_bytes", "d2h_bytes", "d2d_bytes"),
    *("wait_ns", "alloc_ns", "mpi_ns", "pageable_bytes", "migration_ns", "migrations"),
)
_AS_STORED = ("calls", "wall_ns", "self_ns", "first_ns", "median_ns", "p95_ns")


def column(case: Case, name: str) -> Floats:
    """The field `name` of each run's `Columns`, as runs × phases. NaN was not measured."""
    values = np.full((len(case.runs), len(case.phases.name)), np.nan)
    for row, run in enumerate(case.runs):
        if (stored := vars(run.columns).get(name)) is not None:
            values[row] = stored
    return values


def of_no_phase(case: Case, name: str) -> Floats:
    """For each run, what a column would say of the GPU work that no phase launched."""
    stored = ((run.gpu and run.gpu.unattributed_figures) or {} for run in case.runs)
    return np.array([figures.get(name) for figures in stored], float)


def added(arrays: Sequence[Floats]) -> Floats:
    """The sum of what was measured; NaN where nothing was."""
    return np.where(np.isnan(arrays).all(axis=0), np.nan, np.nansum(arrays, axis=0))


def with_children(own: Floats, parents: Sequence[int]) -> Floats:
    """Sum along the last axis over each phase and all below it."""
    total = np.moveaxis(np.nan_to_num(own), -1, 0).copy()
    for row in reversed(range(len(parents))):
        if parents[row] >= 0:
            total[parents[row]] += total[row]
    return np.where(np.isnan(own), np.nan, np.moveaxis(total, 0, -1))


def depth_first(parents: Sequence[int]) -> list[int]:
    """The rows in reading order: each phase, then all below it."""
    places: list[tuple[int, ...]] = []
    for row, parent in enumerate(parents):
        places.append((*places[parent], row) if parent >= 0 else (row,))
    return sorted(range(len(places)), key=places.__getitem__)


def total_of(case: Case) -> float | None:
    """The median run's total, start-up included."""
    return plain(float(median_of_known(np.array([run.total_ns for run in case.runs], float))))


def metrics_of(case: Case) -> dict[str, Metric]:
    """The case's metrics by name, each with its median over the runs that have it."""
    latest = {name: metric for run in case.runs for name, metric in run.metrics.items()}
    return {
        name: metric.model_copy(
            update={"value": median(r.metrics[name].value for r in case.runs if name in r.metrics)}
        )
        for name, metric in latest.items()
    }


def shown(case: Case) -> dict[str, Floats]:
    """The figures that users see. All but `self_ns` include child phases."""
    own = np.array([column(case, name) for name in _WITH_CHILDREN])
    summed = dict(zip(_WITH_CHILDREN, with_children(own, case.phases.parent), strict=True))
    gpu = {"gpu_ns": added([summed[name] for name in GPU_COLUMNS])}
    if any(run.columns.projected_ns for run in case.runs):
        gpu["projected_ns"] = column(case, "projected_ns")
    beside = {"hidden_host_ns": ["host"], "hidden_gpu_ns": ["kernel", "copy"]}
    hidden = {
        name: with_children(
            added([column(case, f"hidden_{p}_ns") for p in own]), case.phases.parent
        )
        for name, own in beside.items()
    }
    return {name: column(case, name) for name in _AS_STORED} | gpu | summed | hidden


def plain(value: float) -> float | None:
    """For JSON: `None` for NaN, and a whole number where it is one."""
    return None if math.isnan(value) else int(value) if value == int(value) else float(value)


def stretched(windows: Sequence[float]) -> Sequence[float]:
    """Exactly `WINDOWS` values. A phase with few calls has fewer, which are repeated to line up."""
    if len(windows) == WINDOWS:
        return windows
    return [windows[place * len(windows) // WINDOWS] for place in range(WINDOWS)]
