"""The rows of a case's phase tree that are worth showing beside its findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Finding, PhaseRow
from phasewatch.model.base import PhasePath

_SMALLEST_SHARE = 0.02
_MOST_ROWS = 30


@dataclass(frozen=True)
class Difference:
    """One phase's row in the table, as text. `gpu` is two empty texts if it has no GPU time."""

    path: PhasePath
    wall: tuple[str, str]  # the times, and their change
    gpu: tuple[str, str]
    finding: Finding | None
    inherits: bool  # a finding lies below


def differences(case: CaseComparison, findings: Sequence[Finding]) -> tuple[list[Difference], int]:
    """The large phases and those with findings, in reading order; and how many are left out."""
    top = [row for row in case.phases if len(row.path) == 1]
    wall = sum(max(row.base_ns or 0, row.head_ns or 0) for row in top) or 1
    gpu = sum(max(row.base_gpu_ns or 0, row.head_gpu_ns or 0) for row in top) or 1

    def share(row: PhaseRow) -> float:
        on_gpu = max(row.base_gpu_ns or 0, row.head_gpu_ns or 0) / gpu
        return max((row.base_ns or 0) / wall, (row.head_ns or 0) / wall, on_gpu)

    found = {path: finding for finding in reversed(findings) for path in finding.paths}
    above = {path[:depth] for path in found for depth in range(len(path))}
    large = [
        r.path for r in sorted(case.phases, key=share, reverse=True) if share(r) >= _SMALLEST_SHARE
    ]
    leads = (finding.path for finding in findings)  # one layer stands for its group
    shown = {p[:depth] for p in (*leads, *large[:_MOST_ROWS]) for depth in range(len(p) + 1)}
    rows = [
        Difference(
            row.path,
            _pair(row.base_ns, row.head_ns),
            _pair(row.base_gpu_ns, row.head_gpu_ns)
            if row.base_gpu_ns or row.head_gpu_ns
            else ("", ""),
            found.get(row.path),
            row.path in above,
        )
        for row in case.phases
        if row.path in shown
    ]
    return rows, len(case.phases) - len(rows)


def _pair(base: float | None, head: float | None) -> tuple[str, str]:
    if base is None or head is None:
        return " → ".join("–" if ns is None else words.duration(ns) for ns in (base, head)), ""
    return words.duration(base, head), words.percent(head / base - 1) if base else ""
