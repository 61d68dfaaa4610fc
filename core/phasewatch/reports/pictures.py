"""What the HTML report draws of a comparison. Places along an axis are in percent."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from phasewatch.comparison.outcome import CaseComparison, Change, Finding, Flame, Kind
from phasewatch.model.base import PhasePath
from phasewatch.model.moment import short_name
from phasewatch.model.run import Part
from phasewatch.reports.icicle import Cell, cells

_MARGIN = 3


class Icicle(NamedTuple):
    """One chart of a case's phases: its bars, their times on both sides, and its findings."""

    title: str
    cells: list[Cell]
    times: dict[PhasePath, tuple[float | None, float | None]]
    found: dict[PhasePath, tuple[int, Finding]]  # with its number among the case's findings


def icicles(case: CaseComparison, findings: Sequence[Finding]) -> list[Icicle]:
    """The charts of wall time and GPU time, each with its own findings, unless it is empty.

    The one with the gravest finding is first.
    """
    wall = {row.path: (row.base_ns, row.head_ns) for row in case.phases}
    gpu = {row.path: (row.base_gpu_ns, row.head_gpu_ns) for row in case.phases}
    evidence = [
        (number, finding)
        for number, finding in enumerate(findings)
        if finding.kind in (Kind.REGRESSION, Kind.IMPROVEMENT) and not finding.metric
    ]
    drawn = []
    for title, times in (("Wall time", wall), ("GPU time", gpu)):
        found = {
            path: (number, finding)
            for number, finding in reversed(evidence)
            for path in finding.paths
            if (finding.part in (Part.KERNEL, Part.COPY)) == (times is gpu)
        }
        longer = {path: max(base or 0, head or 0) for path, (base, head) in times.items()}
        drawn.append(Icicle(title, cells(longer, keep=found), times, found))
    drawn.sort(key=lambda each: min((n for n, _ in each.found.values()), default=len(findings)))
    return [each for each in drawn if each.cells]


def flames(finding: Finding) -> tuple[list[Cell], dict[PhasePath, Flame]]:
    """The bars of a finding's flame graph, and the flame at each path.

    There are no bars for a single function, of which a sentence says all.
    """
    found = {flame.path: flame for flame in finding.flames}
    found = {
        path: f for path, f in found.items() if all(path[:k] in found for k in range(1, len(path)))
    }
    longer = {path: max(flame.base_ns, flame.head_ns) for path, flame in found.items()}
    slower = [path for path, flame in found.items() if flame.slower]
    return cells(longer, keep=slower) if len(found) > 1 else [], found


def blamed(findings: Sequence[Finding]) -> dict[str, Kind]:
    """The names of the ranges and kernels that findings are of, as a step's bars have them."""
    found: dict[str, Kind] = {}
    for finding in (f for f in reversed(findings) if f.cause and f.kind != Kind.SHIFT):
        kernels = finding.kernels[:1] if finding.part == Part.KERNEL else []
        names = [
            *(p[-1] for p in finding.paths if p),
            *(re.split("[<#]", k.name)[0] for k in kernels),
        ]
        found |= dict.fromkeys(map(short_name, names), finding.kind)
    return found


def percent(ns: float, whole: float) -> float:
    """`ns` as a percentage of `whole`, rounded to two decimals."""
    return round(100 * ns / whole, 2)


def placed(*sides: Sequence[float]) -> list[list[tuple[float, float]]]:
    """Each side's values, with their place along a shared axis."""
    every = [value for side in sides for value in side]
    low, high = min(every, default=0), max(every, default=0)
    return [[(value, _place(value, low, high)) for value in side] for side in sides]


def interval(change: Change, reach: float) -> tuple[float, float, float]:
    """The low end, the estimate and the high end, on an axis from `-reach` to `reach`."""
    middle = change.change or 0
    low, high = change.ci or (middle, middle)
    return _place(low, -reach, reach), _place(middle, -reach, reach), _place(high, -reach, reach)


def _place(value: float, low: float, high: float) -> float:
    share = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
    return round(_MARGIN + (100 - 2 * _MARGIN) * share, 1)
