"""A series' slow calls, against the typical call of the same run, which saw the same machine."""

from dataclasses import replace

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.attribution.ledger import Effect, Support
from phasewatch.comparison.outcome import Fact
from phasewatch.comparison.series import Series
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.run import QUANTILES
from phasewatch.stats import tuning
from phasewatch.stats.estimates import Estimates, critical, ratio

_BEYOND = 1 - np.array(QUANTILES)  # the share of calls that are slower than each quantile


def slower_or_faster(
    series: Series, whole: Estimates, alpha: Floats, wanted: Flags
) -> dict[int, Effect]:
    """By series: the effect of its lowest quantile that moved. `whole` is of their whole times."""
    table, spread = series.table, series.spread
    logs = np.log(series.quantiles / series.quantiles[..., :1])
    seen = series.samples[spread, None] * _BEYOND >= 1
    base, head = table.medians(logs.transpose(0, 2, 1))
    # New calls that are quick lower the typical one, which makes no other call slower.
    before, after = table.medians(np.log(series.quantiles[..., 0]))
    own = (before - after)[:, None] * (head - base) < tuning.NEARLY_ALL * (head - base) ** 2
    places, rungs = np.nonzero(
        seen & own & wanted[spread, None] & (np.abs(head - base) > tuning.SLOWER_TAIL)
    )
    if not len(places):
        return {}
    chosen = spread[places]
    estimates = table.design.difference(logs[places, :, rungs], series.bound[chosen], trim=True)
    each = alpha[chosen] / (seen[places].sum(axis=1) - 1)
    found: dict[int, Effect] = {}
    sure = estimates.significant(each) & (np.abs(estimates.shift) > tuning.SLOWER_TAIL)
    for n in np.flatnonzero(sure).tolist():
        k, place, rung = int(chosen[n]), places[n], int(rungs[n])
        slow = (base[place, rung] + head[place, rung]) / 2
        # A disturbed machine stalls calls of all phases, and long ones the most.
        others = (head - base)[series.main[spread] & (series.row[spread] != series.row[k]), rung]
        if (
            len(others)
            and np.median(others[: tuning.FEWEST_FOR_COMMON_MODE]) / (head - base)[place, rung]
            > tuning.MOST
        ):
            continue
        if k not in found and _more_than_chance(series, k, logs[place], slow, alpha[k]):
            slower, usual = np.transpose(table.medians(series.quantiles[place].T))[[rung, 0]]
            tail = Fact.of("tail", _BEYOND[rung], *slower, *usual)
            test = SeriesTest("slow calls", estimates[n], float(each[n]), tail=tail)
            if effect := _sized(series, k, test, whole[k], _BEYOND[rung] * slower[0]):
                found[k] = effect
    return found


def _more_than_chance(series: Series, k: int, logs: Floats, slow: float, alpha: float) -> bool:
    """Random stalls make a quantile jump, so the number of slow calls must differ too."""
    design = series.table.design
    shares = np.array([np.interp(slow, run, _BEYOND, right=0) for run in logs[: design.runs]])
    # The square root of a Poisson count varies by a half, whatever its mean.
    base, head = np.sqrt(np.multiply(series.table.medians(shares), series.samples[k]))
    se = np.sqrt(1 / design.base_runs + 1 / design.head_runs) / 2
    return bool(abs(head - base) > critical(alpha, np.inf) * se)


def _sized(
    series: Series, k: int, test: SeriesTest, whole: Estimates, slow_ns: float
) -> Effect | None:
    """By the whole time, or where that is too noisy, by the calls beyond the quantile."""
    table, tail = series.table, test.estimate
    effect = SeriesTest("whole time", whole, 0).effect(
        table, int(series.row[k]), series.part[k], series.ns[k]
    )
    test = replace(test, ns=series.ns[k], reach=SeriesTest.of(effect).reach)
    if whole.p >= tuning.CONFIRMED or whole.shift * tail.shift < 0:
        beyond = series.calls[k, : table.design.runs].min() * slow_ns
        delta, low, high = (
            beyond * ratio(tail.shift + tail.margin() * np.array([0, -1, 1]))
        ).tolist()
        shift = np.log(max(1 + delta / effect.before, tuning.FINEST))
        if not whole.df or abs(shift - whole.shift) > whole.margin(tuning.CONTROL_MOVED):
            return None
        effect, test = (
            replace(effect, delta=delta),
            replace(test, reach=(delta - low, high - delta)),
        )
    return replace(effect, support=Support.CERTAIN, test=test)
