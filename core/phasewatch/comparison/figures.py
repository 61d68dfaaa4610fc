"""Figures other than time: peak memory, and what the program reports of itself."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Fact, Finding, Kind
from phasewatch.comparison.significance import SeriesTest, on_one_scale
from phasewatch.model.policy import Policy
from phasewatch.model.run import PEAK_GPU_MEMORY, PEAK_HOST_MEMORY, MetricChange
from phasewatch.stats import tuning
from phasewatch.stats.estimates import ratio


def measured_throughout(table: AlignedRuns) -> list[str]:
    """The figures that every run of both sides has, in the same unit."""
    runs = table.runs[: table.design.runs]
    return [
        name
        for name, metric in runs[-1].metrics.items()
        if all(name in run.metrics and run.metrics[name].unit == metric.unit for run in runs)
    ]


def compared(
    table: AlignedRuns, policy: Policy, alpha: float, drift: float
) -> Iterator[tuple[MetricChange, Finding | None, bool]]:
    """Each figure, its finding if it has one, and whether its baseline is in doubt.

    `drift` is the share by which the machine's speed may differ between the sides. A figure that
    a program reports is mostly a rate or a time, and moves with it.
    """
    names, design = measured_throughout(table), table.design
    for name in names:
        metric = table.runs[design.runs - 1].metrics[name]
        is_memory = name in (PEAK_HOST_MEMORY, PEAK_GPU_MEMORY)
        found = [run.metrics.get(name) for run in table.runs]
        values = np.array([m.value if m and m.unit == metric.unit else np.nan for m in found])
        base, head = (float(side.mean()) for side in design.sides(values))
        bound = math.log(tuning.PLAUSIBLE_MEMORY if is_memory else tuning.PLAUSIBLE_OTHER)
        if positive := (values[: design.runs] > 0).all():
            estimate = design.difference(*on_one_scale(design, values[None], bound))[0]
        else:
            estimate = design.difference(
                values[None] / (abs(base) or abs(head) or 1), math.expm1(bound)
            )[0]
        if not is_memory:
            estimate = replace(estimate, between=estimate.between + drift**2)
        shifts = estimate.shift + estimate.margin() * np.array([0, -1, 1])
        change, low, high = (ratio(shifts) if positive else shifts).tolist()
        head = base * (1 + change) if positive else head
        row = MetricChange(name=name, unit=metric.unit, better=metric.better, base=base, head=head)

        limits = policy.thresholds(table.head.name, (name,))
        large = abs(change) >= tuning.LEAST_MEMORY_CHANGE and abs(head - base) >= tuning.LEAST_BYTES
        matters = not limits.mute and abs(change) >= limits.min_change and (large or not is_memory)
        sure = bool(matters and estimate.significant(alpha / len(names)))
        if not sure or estimate.odd_baseline:
            yield row, None, sure
            continue
        finding = Finding(
            case=table.head.name,
            path=(name,),
            kind=Kind.REGRESSION
            if (change > 0) == (metric.better == "lower")
            else Kind.IMPROVEMENT,
            facts=[Fact.of("memory" if is_memory else "figure", names=[metric.better])],
            change=change,
            ci=(low, high),
            metric=row,
            evidence=SeriesTest("figure", estimate, alpha / len(names)).evidence(),
        )
        yield row, finding, False
