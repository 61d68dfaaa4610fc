"""A case as a whole: its total, its start-up, and how many runs would settle a doubt."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from phasewatch import words
from phasewatch.arrays import Floats
from phasewatch.comparison.estimate import Estimate, critical, ratio
from phasewatch.comparison.outcome import RULED_OUT, Change, PhaseRow
from phasewatch.comparison.series import PLAUSIBLE
from phasewatch.comparison.table import ROOT, Table
from phasewatch.model import figures
from phasewatch.model.caveats import Caveat, Code
from phasewatch.model.run import Part

_MOST_RUNS = 200
_NOTABLE_STARTUP = 0.05  # of the total


def estimate_of(table: Table, ns: Floats) -> Estimate | None:
    if not (ns[: table.design.runs] > 0).all():
        return None
    logs = np.log(np.where(ns > 0, ns, np.nan))
    estimate = table.design.difference(logs, math.log(PLAUSIBLE[Part.HOST]))
    return replace(estimate, slack=float(table.rounding[ROOT] / min(table.medians(ns))))


def change_of(table: Table, ns: Floats) -> Change:
    """Geometric means, which is what the test compares."""
    if not (estimate := estimate_of(table, ns)):
        base, head = table.medians(ns)
        return Change(base_ns=figures.plain(float(base)), head_ns=figures.plain(float(head)))
    base_ns, head_ns = (round(math.exp(np.log(side).mean())) for side in table.design.sides(ns))
    low, high = estimate.interval()
    return Change(
        base_ns=base_ns, head_ns=head_ns, change=ratio(estimate.shift), ci=(ratio(low), ratio(high))
    )


def startup(table: Table) -> tuple[Change | None, list[Caveat]]:
    ns = np.array([run.startup_ns for run in table.runs], float)
    base, head = map(float, table.medians(ns))
    floor = _NOTABLE_STARTUP * table.size / table.base.ranks
    if max(base, head) < floor:
        return None, []
    estimate = table.design.difference(ns / max(base, head), bound=0.5)
    if abs(head - base) < floor or not estimate.significant(0.001):
        return change_of(table, ns), []
    message = (
        f"Start-up went {words.duration(base, head)}. That is the extra time of first calls, such "
        "as compilation, and is no part of the verdict. To have it judged, give it its own range."
    )
    return change_of(table, ns), [Caveat(code=Code.STARTUP_CHANGED, message=message)]


def runs_needed(table: Table, total: Estimate, alpha: float) -> int | None:
    """More runs a side that would either rule out a 10% slowdown or prove this one."""
    design = table.design
    if not total.df:
        return 4
    have = min(design.base_runs, design.head_runs)
    per_run = total.within / (1 / design.base_runs + 1 / design.head_runs)
    for more in range(1, _MOST_RUNS):
        within = per_run * (1 / (design.base_runs + more) + 1 / (design.head_runs + more))
        se, df = math.sqrt(within + total.between), max(total.df, 2 * (have + more) - 2)
        ruled_out = total.shift + total.slack + critical(0.025, df) * se < math.log1p(RULED_OUT)
        if ruled_out or total.shift - total.slack > critical(alpha, df) * se:
            return more
    return None


def remedy(total: Estimate, runs: int | None) -> str:
    if runs:
        return f"about {words.plural(runs, 'more run')} a side would settle it"
    if total.slack > total.se:
        return "the timer's rounding hides it: print more digits, or time a longer run"
    return (
        "more runs would not settle it: measure both sides in one job, with "
        "`phasewatch run --against` or the Action's `interleave`"
    )


def phase_rows(table: Table) -> Iterator[PhaseRow]:
    """In reading order."""
    on_gpu = figures.added([table.column(name) for name in figures.GPU_COLUMNS])
    wall = table.medians(table.column("wall_ns"))
    gpu = table.medians(figures.with_children(on_gpu, table.parent))
    columns = [list(map(figures.plain, side.tolist())) for side in (*wall, *gpu)]
    for row in figures.depth_first(table.parent):
        if row != ROOT:
            present = (not table.added[row], not table.removed[row]) * 2
            values = [c[row] if there else None for c, there in zip(columns, present, strict=True)]
            names = ("base_ns", "head_ns", "base_gpu_ns", "head_gpu_ns")
            yield PhaseRow(path=table.paths[row], **dict(zip(names, values, strict=True)))
