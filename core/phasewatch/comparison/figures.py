"""Figures other than time: peak memory, and what the program reports of itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Fact, Finding, Kind
from phasewatch.comparison.significance import SeriesTest, on_one_scale
from phasewatch.model.policy import Policy
from phasewatch.model.run import MEMORY, OUTSIDE, MetricChange
from phasewatch.stats import tuning
from phasewatch.stats.estimates import ratio

_KINDS = dict.fromkeys(MEMORY, "memory") | {OUTSIDE: "outside"}  # the others are printed


@dataclass(frozen=True)
class Compared:
    """A figure's change, and its finding if it has one."""

    change: MetricChange
    finding: Finding | None = None
    odd_baseline: bool = False  # or else it would be a finding
    looks_worse: bool = False  # by as much as an all-clear denies, and perhaps by chance


def measured_throughout(table: AlignedRuns) -> list[str]:
    """The figures that every run of both sides has, in the same unit."""
    runs = table.runs[: table.design.runs]
    return [
        name
        for name, metric in runs[-1].metrics.items()
        if all(metric.is_like(run.metrics.get(name)) for run in runs)
    ]


def left_out(table: AlignedRuns) -> list[str]:
    """The figures that the baseline's program printed, and that cannot be compared."""
    printed = table.runs[0].metrics.keys() - MEMORY
    return sorted(printed - set(measured_throughout(table)))


def compared(table: AlignedRuns, policy: Policy, alpha: float, drift: float) -> Iterator[Compared]:
    """Each figure that both sides measured throughout.

    `drift` is the share by which the machine's speed may differ between the sides. A figure that
    a program reports is mostly a rate or a time, and moves with it.
    """
    names, design = measured_throughout(table), table.design
    for name in names:
        metric = table.runs[design.runs - 1].metrics[name]
        is_memory = name in MEMORY
        found = [run.metrics.get(name) for run in table.runs]
        values = np.array([m.value if m and metric.is_like(m) else np.nan for m in found])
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
        is_worse = (change > 0) == (metric.better == "lower")
        if not sure or estimate.odd_baseline:
            denied = max(tuning.RULED_OUT, limits.min_change)
            likely = estimate.p < tuning.LOOKS_SLOWER and max(abs(low), abs(high)) >= denied
            # Figures do not take turns, so in lockstep a large change alone says little.
            doubtful = likely or (abs(change) >= denied and not design.lockstep)
            yield Compared(row, None, sure, bool(matters and is_worse and doubtful and not sure))
            continue
        finding = Finding(
            case=table.head.name,
            path=(name,),
            kind=Kind.REGRESSION if is_worse else Kind.IMPROVEMENT,
            facts=[Fact.of(_KINDS.get(name, "figure"), names=[metric.better])],
            change=change,
            ci=(low, high),
            metric=row,
            evidence=SeriesTest("figure", estimate, alpha / len(names)).evidence(),
        )
        yield Compared(row, finding)
