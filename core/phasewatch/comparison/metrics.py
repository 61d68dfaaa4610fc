"""Figures other than time: peak memory, and what the program reports of itself."""

import math
from collections.abc import Iterator

import numpy as np

from phasewatch.comparison.estimate import ratio
from phasewatch.comparison.outcome import Finding, Kind, MetricChange
from phasewatch.comparison.table import Table
from phasewatch.model.policy import Policy
from phasewatch.model.run import PEAK_GPU_MEMORY, PEAK_HOST_MEMORY

# Memory is steady from run to run, but moves in whole pools and libraries.
_MEMORY = (PEAK_HOST_MEMORY, PEAK_GPU_MEMORY)
_MEMORY_BOUND, _LEAST_MEMORY_CHANGE, _LEAST_BYTES = math.log(1.2), 0.05, 64e6
_BOUND = math.log(3)


def measured_throughout(table: Table) -> list[str]:
    runs = table.runs[: table.design.runs]
    return [name for name in runs[-1].metrics if all(name in run.metrics for run in runs)]


def compared(
    table: Table, policy: Policy, alpha: float
) -> Iterator[tuple[MetricChange, Finding | None]]:
    names, design = measured_throughout(table), table.design
    for name in names:
        metric = table.runs[design.runs - 1].metrics[name]
        found = [run.metrics.get(name) for run in table.runs]
        values = np.array([m.value if m and m.unit == metric.unit else np.nan for m in found])
        if np.isnan(values[: design.runs]).any():
            continue  # the unit changed
        base, head = (float(side.mean()) for side in design.sides(values))
        bound = _MEMORY_BOUND if name in _MEMORY else _BOUND
        if (values[: design.runs] > 0).all():
            estimate = design.difference(np.log(np.where(values > 0, values, np.nan)), bound)
            change, low, high = map(ratio, (estimate.shift, *estimate.interval()))
            head = base * (1 + change)
        else:
            estimate = design.difference(values / (abs(base) or abs(head) or 1), math.expm1(bound))
            change, low, high = estimate.shift, *estimate.interval()
        row = MetricChange(name=name, unit=metric.unit, better=metric.better, base=base, head=head)

        limits = policy.thresholds(table.head.name, (name,))
        least = max(limits.min_change, _LEAST_MEMORY_CHANGE * (name in _MEMORY))
        matters = abs(change) >= least and (name not in _MEMORY or abs(head - base) >= _LEAST_BYTES)
        if (
            limits.mute
            or estimate.vetoed
            or not matters
            or not estimate.significant(alpha / len(names))
        ):
            yield row, None
            continue
        kind = Kind.REGRESSION if (change > 0) == (metric.better == "lower") else Kind.IMPROVEMENT
        finding = Finding(
            case=table.head.name, path=(name,), kind=kind, change=change, ci=(low, high)
        )
        yield (
            row,
            finding.model_copy(update={"metric": row, "detail": f"{metric.better} is better"}),
        )
