"""Figures per iteration, for a harness whose number of rounds varies from run to run."""

from phasewatch.model.case import Case
from phasewatch.model.run import Columns, KernelUse, run_id

_OF_ONE_CALL = {"first_ns", "median_ns", "p95_ns", "unclosed"}


def per_iteration(case: Case, iterations: int, total_ns: int) -> Case:
    """`case` has one run; `total_ns` is the time of all its rounds."""

    def each(total: float) -> float:
        share = float(f"{total / iterations:.9g}")
        return int(share) if share.is_integer() else share

    def kernels(uses: list[KernelUse]) -> list[KernelUse]:
        return [u.model_copy(update={"launches": each(u.launches), "ns": each(u.ns)}) for u in uses]

    [run] = case.runs
    columns = {
        name: values if name in _OF_ONE_CALL else [value and each(value) for value in values]
        for name, values in run.columns.measured().items()
        if not name.startswith("gap_")  # they include the pauses between the rounds
    }
    gpu = run.gpu and run.gpu.model_copy(
        update={name: each(ns) for name, ns in run.gpu if name.endswith("_ns")}
        | {
            "available_ns": each(total_ns),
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
