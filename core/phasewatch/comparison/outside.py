"""Warnings about the time that a verdict leaves out: start-up, and unmarked code at either end."""

from collections.abc import Iterable, Iterator

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Change, Fact
from phasewatch.comparison.startup import after_first_calls
from phasewatch.model.parts import after_the_end, is_long_end, is_trace
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning


def of_startup(table: AlignedRuns, shown: Change | None) -> Iterator[Fact]:
    """A warning that start-up has clearly changed, with the figures that are `shown` elsewhere.

    Failing that, one that its calls after the very first have clearly grown.
    """
    if not shown:
        return
    ns, size = table.of_runs(lambda run: run.startup_ns), table.size / table.base.ranks
    base, head = map(float, table.medians(ns))
    if abs(head - base) >= tuning.NOTABLE_STARTUP * size and table.differs(ns):
        yield Fact.of(WarningCode.STARTUP_CHANGED, shown.base_ns or 0, shown.head_ns or 0)
        return
    # A first call that compiles varies so much that it can hide slow calls after it.
    ns = after_first_calls(table)
    base, head = map(float, table.medians(ns))
    if head - base >= tuning.RULED_OUT * size and table.differs(ns):
        yield Fact.of(WarningCode.LONGER_WARMUP, base, head)


def of_margins(table: AlignedRuns, newly_marked_ns: float) -> Iterator[Fact]:
    """Warnings that the time before the first event, after the last, or outside a table has grown.

    A negative `newly_marked_ns` is code that the head no longer marks, which is counted already.
    """
    if not is_trace(table.head):
        yield from _untimed(table)
        return
    before, after, both = table.margins
    least = tuning.RULED_OUT * table.size / table.head.ranks - min(newly_marked_ns, 0)

    def grown(name: str, ns: Floats, slack: float) -> list[Fact]:
        if not table.is_known(ns):
            return []
        base, head = map(float, table.medians(ns))
        fact = Fact.of(WarningCode.OUTSIDE_SLOWER, base, head, names=[name])
        return [fact] if head - base >= least + slack and table.differs(ns) else []

    each = grown("before", before, 0) + grown("after", after, table.lifetime_slack)
    yield from each or grown("both", both, table.lifetime_slack)


def has_surely_grown(warnings: Iterable[Fact]) -> bool:
    """Whether a warning of `of_startup` or `of_margins` is among these, and tells of a rise."""
    codes = WarningCode.OUTSIDE_SLOWER, WarningCode.STARTUP_CHANGED, WarningCode.LONGER_WARMUP
    return any(fact.kind in codes and fact.values[1] > fact.values[0] for fact in warnings)


def notably_longer(table: AlignedRuns, totals: Floats) -> Floats | None:
    """Each run's time outside `totals`, if the head's is so much longer that more runs are due."""
    return _longer(table, totals, tuning.LOOKS_LARGE * tuning.RULED_OUT)


def of_all_clear(table: AlignedRuns, longer: Floats | None) -> Iterator[Fact]:
    """A warning that `longer`, from `notably_longer`, has probably grown and not just by chance.

    Failing that, one that the process runs on for longer than the all-clear covers.
    """
    if longer is not None and table.differs(longer, tuning.LOOKS_SLOWER):
        yield Fact.of(WarningCode.OUTSIDE_LOOKS_SLOWER, *map(float, table.medians(longer)))
    elif ends := after_the_end(table.head):
        after, total = float(np.median(ends)), float(table.medians(table.total)[1])
        if is_long_end(after, total, any(run.gpu and run.gpu.total_ns for run in table.head.runs)):
            yield Fact.of(WarningCode.LONG_END, after)


def lives_longer(warning: Fact) -> bool:
    """Whether it says that the time after the last event has grown."""
    return warning.kind == WarningCode.OUTSIDE_SLOWER and warning.names != ["before"]


def _untimed(table: AlignedRuns) -> Iterator[Fact]:
    """A timer's table sees only the code that has timers."""
    ns = _longer(table, table.total, tuning.RULED_OUT)
    if ns is not None and table.differs(ns):
        name = "untimed" if table.is_known(table.total) else "process"
        yield Fact.of(WarningCode.OUTSIDE_SLOWER, *map(float, table.medians(ns)), names=[name])


def _longer(table: AlignedRuns, totals: Floats, share: float) -> Floats | None:
    """Each run's time outside its total, if that was measured as longer by `share` of the lifetime.

    The rise may be chance. Timers without a total have no sum, so then it is the whole lifetime.
    """
    lifetime = table.of_runs(lambda run: run.lifetime_ns)
    if not table.is_known(lifetime):
        return None
    least = share * table.medians(lifetime)[0]
    least += table.lifetime_slack if is_trace(table.head) else 0
    if table.is_known(totals):
        ns = (lifetime - totals).clip(0)
    else:
        before, after = table.medians(table.work)
        ns, least = lifetime, least + (after - before).clip(0).sum() / table.head.ranks
    base, head = table.medians(ns)
    return ns if head - base >= least else None
