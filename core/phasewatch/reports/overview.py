"""What `phasewatch show` says of a result: medians over runs, as plain data and as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median, mode
from typing import Any

from phasewatch import words
from phasewatch.arrays import median_of_known
from phasewatch.model import figures, parts
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.kernel_names import short_names
from phasewatch.model.result import Result
from phasewatch.model.run import KernelUse, Run
from phasewatch.reports.advice import advice

Data = dict[str, Any]


def overview(result: Result) -> Data:
    """The result's commit, its testbed, and `case_overview` of each case, ready for JSON."""
    return {
        "commit": result.commit and result.commit.model_dump(mode="json"),
        "testbed": result.testbed.model_dump(),
        "cases": [case_overview(case) for case in result.cases],
    }


def case_overview(case: Case) -> Data:
    """The case's figures as medians over its runs, with its warnings and advice, ready for JSON.

    Phases are in depth-first order. None was not measured.
    """
    gpus = [run.gpu for run in case.runs if run.gpu]
    names = short_names(case.kernels)
    shown = {
        "name": case.name,
        "source": case.source,
        "flat": bool(case.flat),
        "runs": len(case.runs),
        "ranks": case.ranks,
        "failure": case.failure and case.failure.model_dump(),
        "environment": case.environment,
        "total_ns": figures.total_of(case),
        "startup_ns": _median(run.startup_ns for run in case.runs),
        "unmarked_ns": _median(parts.unmarked(case.runs).tolist()),
        "after_ns": _median(parts.after_the_end(case)),
        "gpu_total_ns": _median(gpu.total_ns for gpu in gpus),
        "gpu_unattributed_ns": _median(gpu.unattributed_ns for gpu in gpus),
        "gpu_migration_ns": _median(_of_all_work(run, "migration_ns") for run in case.runs),
        "gpu_migrations": _median(_of_all_work(run, "migrations") for run in case.runs),
        "gpu_busy_ns": _median(gpu.busy_ns for gpu in gpus),
        "gpu_idle_share": _median(
            1 - g.busy_ns / g.available_ns for g in gpus if g.busy_ns is not None and g.available_ns
        ),
        "unattributed_kernels": _kernels(case, names, [gpu.unattributed_kernels for gpu in gpus]),
        "per_iteration": any(run.iterations for run in case.runs),
        "metrics": {name: metric.model_dump() for name, metric in figures.metrics_of(case).items()},
        "warnings": [warning.model_dump() for warning in case.warnings],
        "phases": _phases(case, names),
        "extras": _extras(case),
    }
    return shown | {"advice": advice(shown)}


def _of_all_work(run: Run, name: str) -> float | None:
    """Whether or not a phase launched it."""
    if not run.gpu or (of_phases := getattr(run.columns, name)) is None:
        return None
    return float(sum(filter(None, of_phases)) + (run.gpu.unattributed_figures or {}).get(name, 0))


def _phases(case: Case, kernel_names: list[str]) -> list[Data]:
    shown = {name: median_of_known(values) for name, values in figures.shown(case).items()}
    uses = defaultdict(list)
    for run in case.runs:
        for detail in run.details:
            uses[detail.phase].append(detail.kernels)
    ranks, paths = _ranks(case, shown["wall_ns"]), case.phases.paths
    return [
        {
            "path": list(paths[row]),
            "name": paths[row][-1],
            "domain": case.phases.domain[row],
            **{name: figures.plain(values[row]) for name, values in shown.items()},
            "ranks": ranks[row],
            "kernels": _kernels(case, kernel_names, uses[row]),
        }
        for row in figures.depth_first(case.phases.parent)
    ]


def _ranks(case: Case, wall: Iterable[float]) -> list[Data | None]:
    count, low, mean, high = (
        median_of_known(figures.column(case, name))
        for name in ("rank_count", "rank_min_ns", "rank_mean_ns", "rank_max_ns")
    )
    slowest = figures.column(case, "slowest_rank")
    return [
        {
            "count": figures.plain(count[row]),
            "min_ns": figures.plain(low[row]),
            "mean_ns": figures.plain(mean[row] if mean[row] >= 0 else total / count[row]),
            "max_ns": figures.plain(high[row]),
            "slowest": mode(map(figures.plain, slowest[:, row])),
        }
        if count[row] > 0
        else None
        for row, total in enumerate(wall)
    ]


def _kernels(case: Case, names: list[str], of_runs: Sequence[list[KernelUse]]) -> list[Data]:
    by_kernel = defaultdict(list)
    for use in (use for uses in of_runs for use in uses):
        by_kernel[use.kernel].append(use)
    rows = [
        {
            "name": names[kernel],
            "full_name": case.kernels[kernel],
            **uses[0].model_dump(mode="json", exclude={"kernel"}),
            "launches": _median(use.launches for use in uses),
            "ns": _median(use.ns for use in uses),
            "migrations": _median(use.migrations for use in uses),
            "migration_ns": _median(use.migration_ns for use in uses),
        }
        for kernel, uses in by_kernel.items()
    ]
    return sorted(rows, key=lambda row: -row["ns"])


def _extras(case: Case) -> list[Data]:
    values: dict[tuple[str, PhasePath, str], dict[str, list[float]]] = {}
    for extra in (extra for run in case.runs for extra in run.extras or ()):
        own = values.setdefault((extra.kind, extra.path, extra.name), defaultdict(list))
        for name, value in extra.figures.items():
            own[name].append(value)
    return [
        {"kind": kind, "path": list(path), "name": name}
        | {"figures": {key: _median(of_runs) for key, of_runs in own.items()}}
        for (kind, path, name), own in values.items()
    ]


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return figures.plain(median(known)) if known else None


def to_csv(result: Result) -> str:
    """A row for each phase of each case, with its medians. Totals and kernels are left out."""
    rows = [
        {"case": case["name"], "phase": words.path(phase["path"])}
        | {k: v for k, v in phase.items() if k not in ("path", "ranks", "kernels")}
        | {f"ranks_{k}": v for k, v in (phase["ranks"] or {}).items()}
        for case in overview(result)["cases"]
        for phase in case["phases"]
    ]
    return csv_text(rows, ["case", "phase"])


def csv_text(rows: Sequence[Data], first_columns: Sequence[str]) -> str:
    """CSV with a header: `first_columns`, then the rows' other keys as they first appear.

    Missing cells are empty. Text that a spreadsheet would run as a formula gets a leading `'`.
    """
    out = io.StringIO()
    columns = dict.fromkeys([*first_columns, *(key for row in rows for key in row)])
    writer = csv.DictWriter(out, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return out.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    if not isinstance(value, str):
        return value
    text = words.printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
