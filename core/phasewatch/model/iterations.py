"""Figures per iteration, for a harness whose number of rounds varies from run to run."""

from phasewatch.model.case import Case
from phasewatch.model.run import OF_ONE_CALL, Columns, KernelUse, rounded, run_id

_UNDIVIDED = {*OF_ONE_CALL, "unclosed"}


def per_iteration(case: Case, iterations: int, total_ns: int) -> Case:
    """A case of one run, with its sums divided by `iterations`. Figures of one call are kept.

    `total_ns` is the time of all its rounds, and replaces the run's own total.
    """

    def each(total: float) -> float:
        return rounded(total / iterations)

    def kernels(uses: list[KernelUse]) -> list[KernelUse]:
        return [use.times(1 / iterations) for use in uses]

    [run] = case.runs
    columns = {
        name: values if name in _UNDIVIDED else [value and each(value) for value in values]
        for name, values in run.columns.measured().items()
        if not name.startswith("gap_")  # they include the pauses between the rounds
    }
    gpu = run.gpu and run.gpu.model_copy(
        update={name: each(ns) for name, ns in run.gpu if name.endswith("_ns")}
        | {
            "available_ns": each(total_ns),
            "unattributed_figures": run.gpu.unattributed_figures
            and {name: each(value) for name, value in run.gpu.unattributed_figures.items()},
            "unattributed_kernels": kernels(run.gpu.unattributed_kernels),
        }
    )
    update = {
        "id": run_id(run.id, case.name, iterations, total_ns),
        "iterations": iterations,
        "total_ns": each(total_ns),
        "startup_ns": each(run.startup_ns),
        "outside_ns": 0,
        "overlapped_ns": None,
        "lost_launches": run.lost_launches and each(run.lost_launches),
        "gpu": gpu,
        "columns": Columns.model_validate(columns),
        "details": [d.model_copy(update={"kernels": kernels(d.kernels)}) for d in run.details],
    }
    return case.model_copy(update={"runs": [run.model_copy(update=update)]})
