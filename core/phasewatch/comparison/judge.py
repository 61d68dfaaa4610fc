"""The verdict for one case. docs/verdict.md explains the method."""

import math
from collections.abc import Iterator
from functools import cached_property
from statistics import median

import numpy as np

from phasewatch import words
from phasewatch.comparison import doubts, findings, imbalance, metrics, totals
from phasewatch.comparison.estimate import ratio
from phasewatch.comparison.inheritance import noting_inheritance
from phasewatch.comparison.moves import Move, measure, within_rounding
from phasewatch.comparison.noise import FEW_RUNS
from phasewatch.comparison.origins import origins, without_echoes
from phasewatch.comparison.outcome import RULED_OUT, CaseComparison, Cause, Finding, Kind, Verdict
from phasewatch.comparison.pace import noting_pace
from phasewatch.comparison.series import all_series
from phasewatch.comparison.table import ROOT, Table
from phasewatch.comparison.together import Together, shared_change
from phasewatch.comparison.witnesses import Witnesses
from phasewatch.model.policy import Policy, Thresholds
from phasewatch.model.run import WORK, Part

# How a case's share of the false-alarm budget is spent.
_TOTAL, _TOGETHER, _PHASES = 0.1, 0.2, 0.7
_METRICS = 0.1  # taken first, where there are any
_UNEVEN_RANKS = 0.25  # of a series' share, where there are ranks
_MAIN_PHASE = 0.05
_STALL_SHARE = 0.05  # where nothing is known of the noise


class Judge:
    def __init__(self, table: Table, policy: Policy, alpha: float) -> None:
        self._table, self._policy = table, policy
        self._metrics = list(metrics.compared(table, policy, alpha * _METRICS))
        self._alpha = alpha * (1 - _METRICS * bool(self._metrics))
        self._total = totals.estimate_of(table, table.total)
        self._series = all_series(table)
        self._limits_by_row: dict[int, Thresholds] = {}
        self._tested = [s for s in self._series if s.weight >= self._floor_ns(s.row)]
        self._total_alpha = self._alpha * (_TOTAL if self._tested else 1)

    def _limits(self, row: int) -> Thresholds:
        row = row if self._policy.rules else ROOT
        if row not in self._limits_by_row:
            limits = self._policy.thresholds(self._table.head.name, self._table.paths[row])
            self._limits_by_row[row] = limits
        return self._limits_by_row[row]

    def _floor_ns(self, row: int) -> float:
        return self._limits(row).min_share * self._table.size

    @cached_property
    def _shared(self) -> list[Together]:
        parts = [p for p in (Part.HOST, Part.KERNEL) if any(s.part == p for s in self._tested)]
        alpha = self._alpha * _TOGETHER / max(len(parts), 1)
        found = (shared_change(self._table.design, self._tested, part, alpha) for part in parts)
        return [shared for shared in found if shared]

    @cached_property
    def _together(self) -> list[Together]:
        least = self._limits(ROOT).min_change
        return [t for t in self._shared if t.certain and abs(ratio(t.estimate.shift)) >= least]

    @cached_property
    def _moves(self) -> list[Move]:
        """Heavier series get more of the budget, so that many small ones cost them little."""
        shared = {t.part: t.estimate.shift for t in self._together}
        together = {s: shared[s.part] for s in self._series if s.part in shared}
        witnesses = Witnesses(self._table.design, self._series, together)
        claims = [math.sqrt(series.weight) for series in self._tested]
        unit, seen, moves = self._alpha * _PHASES / max(sum(claims), 1), set(), []
        for series, claim in zip(self._tested, claims, strict=True):
            alpha, uneven = unit * claim, None
            if self._table.head.ranks > 1 and series.part in WORK and series.row not in seen:
                seen.add(series.row)
                uneven = imbalance.more_uneven(series, alpha * _UNEVEN_RANKS)
                alpha *= 1 - _UNEVEN_RANKS
            moves.append(within_rounding(uneven or measure(series, witnesses, alpha)))
        return moves

    @cached_property
    def _stall_ns(self) -> float:
        """With a run or two, any one phase may have been hit by all that makes the total vary."""
        design, total = self._table.design, self._total
        if min(design.base_runs, design.head_runs) >= FEW_RUNS:
            return 0
        return (ratio(total.margin()) if total and total.df else _STALL_SHARE) * self._table.size

    def _matters(self, move: Move) -> bool:
        limits, size = self._limits(move.row), abs(move.delta_ns)
        if (
            move.part not in (Part.KERNEL, Part.COPY)
            and move.measure != "typical"
            and not move.counted
        ):
            size = size if size >= self._stall_ns else 0
        # Against a change that all share, a phase that went less far has not moved the other way.
        lagging = any(
            t.part == move.part and t.estimate.shift * move.delta_ns < 0 for t in self._together
        )
        return (
            move.certain
            and size >= max(limits.min_change * move.series.base_ns, self._floor_ns(move.row), 1)
            and not (lagging and (move.series.head_ns - move.series.base_ns) * move.delta_ns <= 0)
        )

    @cached_property
    def findings(self) -> list[Finding]:
        table = self._table
        moves = [move for move in self._moves if not move.estimate.vetoed]
        found = origins(table, moves, list(filter(self._matters, moves)), self._floor_ns(ROOT))
        told = findings.of_origins(table, without_echoes(found, table.size))
        together = [findings.of_together(table, t) for t in self._together]
        together = [f for f in together if abs(f.delta_ns) >= self._floor_ns(ROOT)]
        told += sorted(together, key=lambda f: (f.kind != Kind.REGRESSION, -abs(f.delta_ns)))[:1]
        told += self._diffuse(told)
        rows = {table.row_of(finding.path) for finding in told}
        told += findings.of_structure(table, self._moves, rows)
        told = [f for f in told if not self._limits(table.row_of(f.path)).mute]
        told = noting_inheritance(table, noting_pace(table, self._tested, told))
        return told + [finding for _, finding in self._metrics if finding]

    def _diffuse(self, told: list[Finding]) -> Iterator[Finding]:
        """The total moved, and no phase can be named for it."""
        total, table = self._total, self._table
        if not total or total.vetoed or not total.significant(self._total_alpha):
            return
        if any(shared.machine / total.shift > 0.5 for shared in self._shared):
            return
        change = totals.change_of(table, table.total)
        kind = Kind.REGRESSION if total.shift > 0 else Kind.IMPROVEMENT
        delta = ratio(total.shift) * table.size
        # A phase that stayed under its own thresholds, or only gained a name, is accounted for.
        known = sum(move.delta_ns for move in self._moves if move.certain and move.part in WORK)
        rest = abs(delta) - max(known * math.copysign(1, delta), 0)
        least = max(
            self._limits(ROOT).min_change * table.size, self._floor_ns(ROOT), abs(delta) / 2
        )
        if rest < least or any(finding.kind == kind for finding in told):
            return
        gone = {
            part: float(np.diff(table.medians(np.nansum(times, axis=1)))[0]) * total.shift
            for part, times in table.times.items()
        }
        part = max(WORK, key=gone.__getitem__)
        base_runs, head_runs = table.design.sides(table.total)
        yield Finding(
            **dict(change),
            case=table.head.name,
            path=(),
            kind=kind,
            cause={Part.KERNEL: Cause.KERNEL, Part.COPY: Cause.MEMCPY}.get(part, Cause.HOST),
            detail="the total moved, and no single phase accounts for it"
            if table.head.phases.name
            else "it has no phases; mark some with NVTX to see where",
            base_runs_ns=base_runs.tolist(),
            head_runs_ns=head_runs.tolist(),
        )

    def summary(self) -> CaseComparison:
        table, design, total = self._table, self._table.design, self._total
        startup, warnings = totals.startup(table)
        verdict, reason, needed = self._verdict()
        main = [m for m in self._moves if m.series.weight >= _MAIN_PHASE * table.size]
        in_phases = [ratio(m.estimate.detectable(m.alpha)) for m in main if m.part in WORK]
        return CaseComparison(
            name=table.head.name,
            verdict=verdict,
            reason=reason,
            base_runs=design.base_runs,
            head_runs=design.head_runs,
            history=len(table.cases) - 2,
            ranks=table.head.ranks,
            noise=design.noise,
            total=totals.change_of(table, table.total),
            startup=startup,
            detectable=ratio(total.detectable(self._total_alpha)) if total else None,
            detectable_in_phase=median(in_phases) if in_phases else None,
            runs_needed=needed,
            phases=list(totals.phase_rows(table)),
            metrics=[row for row, _ in self._metrics],
            warnings=[*warnings, *doubts.of_case(table, self._vetoed_rows())],
        )

    def _verdict(self) -> tuple[Verdict, str, int | None]:
        kinds = {finding.kind for finding in self.findings}
        if Kind.REGRESSION in kinds:
            return Verdict.REGRESSION, "", None
        settled = Verdict.IMPROVEMENT if Kind.IMPROVEMENT in kinds else Verdict.UNCHANGED
        if main := [
            row
            for row, ns in doubts.gaps(self._table).items()
            if ns >= _MAIN_PHASE * self._table.size
        ]:
            names = words.some(words.path(self._table.paths[row]) for row in main)
            return Verdict.INCONCLUSIVE, f"Some runs have no time for {names}.", None
        # A source with no total is judged by its heaviest phase.
        total = self._total or next((move.estimate for move in self._moves), None)
        if total is None:
            return Verdict.INCONCLUSIVE, "No phase has a time on both sides.", None
        if not total.df:
            improved = settled == Verdict.IMPROVEMENT and total.shift < 0
            reason = "One run a side says nothing of the noise; 4 more runs a side would."
            return (settled, "", None) if improved else (Verdict.INCONCLUSIVE, reason, 4)
        if total.vetoed or self._limits(ROOT).mute:
            return settled, "", None
        excused = sum(max(m.delta_ns, 0) for m in self._moves if m.certain and m.part in WORK)
        if ratio(total.interval()[1]) - excused / self._table.size < RULED_OUT:
            return settled, "", None
        needed = totals.runs_needed(self._table, total, self._total_alpha)
        remedy = totals.remedy(total, needed)
        doubt = (
            "The total looks slower, but not yet surely enough to raise an alarm"
            if total.interval()[0] > 0
            else f"A {RULED_OUT:.0%} slowdown of the total is not ruled out"
        )
        return Verdict.INCONCLUSIVE, f"{doubt}; {remedy}.", needed

    def _vetoed_rows(self) -> list[int]:
        rows = [m.row for m in self._moves if m.estimate.vetoed and self._matters(m)]
        total = self._total
        return rows + [ROOT] * bool(total and total.vetoed and total.significant(self._total_alpha))
