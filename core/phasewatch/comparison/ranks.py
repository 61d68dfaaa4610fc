"""How evenly the ranks share a phase, and whether they have come to share it less evenly."""

import math
from dataclasses import replace
from statistics import mode

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.attribution.ledger import Effect, Support
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Fact, RankSpread
from phasewatch.comparison.series import Series
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.run import WORK
from phasewatch.stats import tuning


def more_uneven(series: Series, alpha: Floats) -> tuple[dict[int, Effect], Floats]:
    """The phases whose busiest rank does more than before, and more of the whole.

    Returns their effects, by the phase's heaviest series, and what is left of each one's `alpha`.
    """
    table, design = series.table, series.table.design
    if table.head.ranks == 1:
        return {}, alpha
    work = np.flatnonzero(series.of(*WORK))
    heaviest = work[np.unique(series.row[work], return_index=True)[1]]
    busiest = table.column("busiest_ns")[series.row]
    chosen = heaviest[(busiest[heaviest, : design.runs] > 0).all(axis=1)]
    rows, bound, own = series.row[chosen], series.bound[chosen], 0 * alpha
    busiest = np.where(busiest > 0, busiest, np.nan)[chosen]
    own[chosen] = alpha[chosen] * tuning.BUDGET_OF_IMBALANCE
    uneven = design.difference(np.log(busiest / _mean_rank(table, rows)), bound)
    grown = design.difference(np.log(busiest), bound)
    grown = replace(
        grown, slack=table.rounding[rows] / table.head.ranks / table.medians(busiest)[0]
    )
    least = np.maximum(tuning.MORE_UNEVEN, grown.shift * (1 - tuning.NEARLY_ALL))
    large = np.minimum(uneven.shift, grown.shift - grown.slack) >= least
    # The share is the sharper test, as the machine's noise cancels in it.
    by_share = uneven.significant(own[chosen]) & (grown.p < 2 * tuning.CONFIRMED)
    found = {}
    for n in np.flatnonzero(large & (by_share | grown.significant(own[chosen]))).tolist():
        k, ns = int(chosen[n]), busiest[n] * table.head.ranks
        effect = SeriesTest("busiest rank", grown[n], own[k]).effect(
            table, rows[n], series.part[k], ns
        )
        if effect.support < Support.CERTAIN and not grown.df[n]:  # a hiccup of a single run
            continue
        test = replace(SeriesTest.of(effect), estimate=(uneven if by_share[n] else grown)[n])
        found[k] = replace(
            effect, row=int(rows[n]), support=Support.CERTAIN, uneven=True, test=test
        )
    return found, alpha - own


def looks_more_uneven(table: AlignedRuns, row: int) -> bool:
    """Whether the busiest rank's time and share grew, in a phase that is known to be slower.

    This only explains a finding, so it needs less evidence than `more_uneven`.
    """
    busiest = table.column("busiest_ns")[row]
    if table.head.ranks == 1 or not (busiest[: table.design.runs] > 0).all():
        return False
    [mean], busiest = _mean_rank(table, np.array([row])), np.where(busiest > 0, busiest, np.nan)
    both = table.design.difference(np.log([busiest / mean, busiest]))
    least = np.maximum(tuning.MORE_UNEVEN, both.shift[1] * (1 - tuning.NEARLY_ALL))
    return bool(both.p[0] < tuning.CONFIRMED and both.shift.min() >= least)


def imbalance(table: AlignedRuns, row: int) -> Fact:
    """The busiest rank's time over the mean one's, on both sides, and which rank that now is."""
    [mean] = _mean_rank(table, np.array([row]))
    times = np.divide(table.both("busiest_ns", row), table.medians(mean)).tolist()
    rank = mode(table.design.sides(table.column("busiest_rank")[row])[1].tolist())
    return Fact.of("imbalance", *times, names=[] if math.isnan(rank) else [f"{rank:.0f}"])


def _mean_rank(table: AlignedRuns, rows: Ints) -> Floats:
    ranks = np.fmax(table.column("rank_count")[rows], 1) if table.head.flat else table.head.ranks
    mean: Floats = np.maximum(table.work[rows] / ranks, 1)
    return mean


def rank_spread(table: AlignedRuns, row: int) -> RankSpread | None:
    """The spread of the phase's wall time over ranks, on both sides.

    None if either side lacks figures of ranks for it, or neither ran it on more than one.
    """
    counts = table.both("rank_count", row)
    if min(counts) < 1 or max(counts) < 2 or not min(table.both("rank_max_ns", row)):
        return None
    names = "rank_min_ns", "rank_mean_ns", "rank_max_ns", "wall_ns"
    low, mean, high, wall = (table.both(name, row) for name in names)
    base, head = ((low[s], mean[s] or wall[s] / counts[s], high[s]) for s in (0, 1))
    of_runs = table.design.sides(table.column("slowest_rank")[row])[1].tolist()
    slowest = [int(rank) for rank in of_runs if not math.isnan(rank)]
    return RankSpread(
        count=round(counts[1]),
        base_ns=base,
        head_ns=head,
        slowest=mode(slowest) if slowest else None,
    )
