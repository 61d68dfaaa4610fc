"""Testing each series: did its typical call, its whole time or its slow calls move?"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.estimate import Estimate, critical, ratio
from phasewatch.comparison.series import Series
from phasewatch.comparison.witnesses import Witnesses
from phasewatch.model.run import QUANTILES, Part

# How a series' share of the false-alarm budget is spent.
_TYPICAL, _TOTAL, _TAIL = 0.6, 0.2, 0.2
_BACKED_BY_A_COUNT = 0.025  # the chance that is enough where an exact count says the same
_SLOWER_TAIL = math.log(1.3)
_COUNTS = {
    Part.HOST: ("calls", "launches"),
    Part.KERNEL: ("calls", "launches"),
    Part.COPY: ("calls", "h2d_bytes", "d2h_bytes", "d2d_bytes"),
    Part.WAIT: (),
    Part.COMMUNICATION: (),
}


@dataclass(frozen=True)
class Move:
    """How a series changed. `certain` means beyond noise, whether or not it matters."""

    series: Series
    measure: Literal["typical", "total", "tail", "busiest"]
    estimate: Estimate
    alpha: float
    certain: bool
    delta_ns: float
    ci_ns: tuple[float, float]
    runs_ns: Floats  # each run as the test saw it
    counted: bool = False  # an exact count changed with it
    quantile: int = 0  # for a tail

    @property
    def row(self) -> int:
        return self.series.row

    @property
    def part(self) -> Part:
        return self.series.part

    @property
    def se_ns(self) -> float:
        return (self.ci_ns[1] - self.ci_ns[0]) / 4 if self.estimate.df else 0.0


def measure(series: Series, witnesses: Witnesses, alpha: float) -> Move:
    if series.logs is None:
        return _backed_by_counts(linear(series, alpha))
    blend = witnesses.total(series)
    if series.windows is None:
        return _backed_by_counts(relative(series, "total", blend.estimate, blend.values, alpha))
    total = relative(series, "total", blend.estimate, blend.values, _TOTAL * alpha)
    typical = _typical(series, witnesses, _TYPICAL * alpha)
    # Where calls differ in size, the typical one may move while their sum does not.
    low, high = total.estimate.interval(0.005)
    shift = typical.estimate.shift
    if (
        total.estimate.df
        and low <= shift <= high
        and (typical := _backed_by_counts(typical)).certain
    ):
        return typical
    if tail := _tail(series, total, _TAIL * alpha):
        return tail
    agree = total.estimate.df and low <= shift <= high
    total = _backed_by_counts(total)
    return typical if agree and not total.certain and typical.se_ns < total.se_ns else total


def within_rounding(move: Move) -> Move:
    """A table's last digit widens the interval, and a change inside it is not certain."""
    if not (ns := float(move.series.table.rounding[move.row])):
        return move
    series = move.series
    estimate = replace(
        move.estimate, slack=ns / (min(series.base_ns, series.head_ns) or series.weight)
    )
    exact = move.counted or series.logs is None or move.measure == "busiest"
    certain = abs(move.delta_ns) > 1.001 * ns and (exact or estimate.significant(move.alpha))
    ci_ns = move.ci_ns[0] - ns, move.ci_ns[1] + ns
    return replace(move, estimate=estimate, certain=move.certain and certain, ci_ns=ci_ns)


def relative(
    series: Series,
    measure: Literal["typical", "total", "busiest"],
    estimate: Estimate,
    logs: Floats,
    alpha: float,
) -> Move:
    design, base = series.table.design, series.base_ns
    low, high = (base * ratio(end) for end in estimate.interval())
    runs = base * np.exp(logs[: design.runs] - design.sides(logs)[0].mean())
    delta = base * ratio(estimate.shift)
    return Move(
        series, measure, estimate, alpha, estimate.significant(alpha), delta, (low, high), runs
    )


def linear(series: Series, alpha: float) -> Move:
    """For a series with zeros, which have no logarithm."""
    design, scale = series.table.design, series.weight
    estimate = design.difference(series.ns / scale, 1 - math.exp(-series.bound))
    low, high = (scale * end for end in estimate.interval())
    # Time that is there in every run of one side and in none of the other is no accident.
    base, head = design.sides(series.ns)
    exact = (base.all() and not head.any()) or (head.all() and not base.any())
    certain = bool(exact) or estimate.significant(alpha)
    runs = series.ns[: design.runs]
    return Move(
        series, "total", estimate, alpha, certain, scale * estimate.shift, (low, high), runs
    )


def _typical(series: Series, witnesses: Witnesses, alpha: float) -> Move:
    blend, design = witnesses.typical(series), series.table.design
    calls, estimate = np.log(series.calls), blend.estimate
    if np.ptp(calls[: design.runs]):
        counted = design.difference(calls)
        estimate = replace(estimate, shift=estimate.shift + counted.shift, vetoed=False)
        estimate = estimate.widened(extra=counted.within)
    return relative(series, "typical", estimate, blend.values + calls, alpha)


def _tail(series: Series, total: Move, alpha: float) -> Move | None:
    """Slow calls against the typical call of the same run, which saw the same machine."""
    assert series.quantiles is not None
    design = series.table.design
    calls = float(series.calls[: design.runs].min())
    rungs = [k for k in range(1, len(QUANTILES)) if series.samples * (1 - QUANTILES[k]) >= 1]
    for rung in rungs:
        logs = np.log(series.quantiles[:, rung] / series.quantiles[:, 0])
        base, head = design.sides(logs)
        if abs(head.mean() - base.mean()) < _SLOWER_TAIL / 2:
            continue
        estimate = design.difference(logs, series.bound, trim=True)
        if abs(estimate.shift) < _SLOWER_TAIL or not estimate.significant(alpha / len(rungs)):
            continue
        if not _more_than_chance(series, rung, alpha):
            continue
        move = replace(total, measure="tail", estimate=estimate, certain=True, quantile=rung)
        if total.estimate.p < 0.025 and total.delta_ns * estimate.shift > 0:
            return move
        # The sum is too noisy to size the change: count only the calls beyond this quantile.
        slow_ns = float(series.table.medians(series.quantiles[:, rung])[0])
        beyond = calls * (1 - QUANTILES[rung]) * slow_ns
        delta, low, high = (beyond * ratio(s) for s in (estimate.shift, *estimate.interval()))
        least, most = (series.base_ns * ratio(end) for end in total.estimate.interval(0.005))
        if total.estimate.df and least <= delta <= most:
            return replace(move, delta_ns=delta, ci_ns=(low, high))
    return None


def _more_than_chance(series: Series, rung: int, alpha: float) -> bool:
    """Random stalls make a quantile jump, so the number of slow calls must differ too."""
    assert series.quantiles is not None
    design, logs = series.table.design, np.log(series.quantiles / series.quantiles[:, :1])
    slow = np.mean(series.table.medians(logs[:, rung]))
    beyond = 1 - np.array(QUANTILES)
    shares = np.array([np.interp(slow, run, beyond, right=0) for run in logs[: design.runs]])
    # The square root of a Poisson count varies by a half, whatever its mean.
    base, head = np.sqrt(np.multiply(series.table.medians(shares), series.samples))
    se = math.sqrt(1 / design.base_runs + 1 / design.head_runs) / 2
    return bool(abs(head - base) > critical(alpha, math.inf) * se)


def _backed_by_counts(move: Move) -> Move:
    """More calls, launches or bytes in every run, and time that grew with them, need less proof."""
    table, series = move.series.table, move.series
    grew = math.log(max(series.base_ns + move.delta_ns, 1) / max(series.base_ns, 1))
    for name in _COUNTS[move.part]:
        base, head = table.design.sides(table.column(name)[:, move.row])
        if np.ptp(base) == 0 == np.ptp(head) and base[0] != head[0]:
            counted = math.log(max(head[0], 0.5) / max(base[0], 0.5))
            # Launches are a small part of host time, so the two need not keep step.
            keeps_step = grew / counted > 0.5 or (
                name != "calls" and abs(grew) > 0.1 and grew * counted > 0
            )
            believed = move.estimate.p < _BACKED_BY_A_COUNT or (
                not move.estimate.df and (name == "calls" or move.part != Part.HOST)
            )
            if abs(counted) > 0.02 and keeps_step and believed and abs(grew) < 2 * abs(counted):
                return replace(move, certain=True, counted=True)
    return move
