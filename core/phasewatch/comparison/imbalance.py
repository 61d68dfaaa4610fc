"""Ranks that no longer share a phase's work evenly."""

import math
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.moves import Move, relative
from phasewatch.comparison.series import Series
from phasewatch.comparison.table import Table
from phasewatch.model.run import WORK

_MORE_UNEVEN = math.log(1.02)


def more_uneven(series: Series, alpha: float) -> Move | None:
    """The busiest rank does more than before, and more of the whole. The others wait for it.

    The move is in the time of all ranks, as if each took as long as the busiest.
    """
    table, design = series.table, series.table.design
    busiest = table.column("busiest_ns")[:, series.row]
    if not (busiest[: design.runs] > 0).all():
        return None
    busiest = np.where(busiest > 0, busiest, np.nan)
    uneven = design.difference(np.log(busiest / _mean_rank(table, series.row)), series.bound)
    logs = np.log(busiest)
    grown = design.difference(logs, series.bound)
    if min(uneven.shift, grown.shift) < max(_MORE_UNEVEN, grown.shift / 5):
        return None
    # The share is the sharper test, as the machine's noise cancels in it.
    if not (uneven.significant(alpha) and grown.p < 0.05) and not grown.significant(alpha):
        return None
    ns = busiest * table.head.ranks
    base, head = table.medians(ns)
    whole = Series(table, series.row, series.part, ns, float(base), float(head))
    return replace(relative(whole, "busiest", grown, logs, alpha), certain=True)


def describe(table: Table, row: int) -> str:
    busiest = table.both("busiest_ns", row)
    mean = table.medians(_mean_rank(table, row))
    ranks = table.design.sides(table.column("busiest_rank")[:, row])[1].tolist()
    times = " → ".join(f"{most / usual:.2f}" for most, usual in zip(busiest, mean, strict=True))
    rank = max(ranks, key=ranks.count)
    who = "the slowest rank takes" if math.isnan(rank) else f"rank {rank:.0f} works"
    return f"rank imbalance: {who} {times} times as long as the mean (its time is shown)"


def _mean_rank(table: Table, row: int) -> Floats:
    work = np.nansum([table.times[part][:, row] for part in WORK], axis=0)
    ranks = np.fmax(table.column("rank_count")[:, row], 1) if table.head.flat else table.head.ranks
    mean: Floats = np.maximum(work / ranks, 1)
    return mean
