"""How evenly the ranks share a phase, on both sides."""

import math
from statistics import mode

from phasewatch.comparison.outcome import RankSpread
from phasewatch.comparison.table import Table


def rank_spread(table: Table, row: int) -> RankSpread | None:
    counts = table.both("rank_count", row)
    if min(counts) < 1 or max(counts) < 2 or not min(table.both("rank_max_ns", row)):
        return None
    names = "rank_min_ns", "rank_mean_ns", "rank_max_ns", "wall_ns"
    low, mean, high, wall = (table.both(name, row) for name in names)
    base, head = ((low[s], mean[s] or wall[s] / counts[s], high[s]) for s in (0, 1))
    of_runs = table.design.sides(table.column("slowest_rank")[:, row])[1].tolist()
    slowest = [int(rank) for rank in of_runs if not math.isnan(rank)]
    return RankSpread(
        count=round(counts[1]),
        base_ns=base,
        head_ns=head,
        slowest=mode(slowest) if slowest else None,
    )
