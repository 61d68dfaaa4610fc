"""Why a series moved. Each cause is a function that offers its facts; the first with any wins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.attribution.ledger import Effect
from phasewatch.attribution.origins import follows
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison import kernels, ranks
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Cause, Fact, KernelChange
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning

_DIRECTIONS = ("h2d_bytes", "d2h_bytes", "d2d_bytes")


@dataclass(frozen=True)
class Clues:
    """An effect, and what else the runs say of its phase."""

    table: AlignedRuns
    effect: Effect
    rows: Sequence[int]  # the phases whose times it sums

    def explained(self) -> tuple[Cause, list[Fact]]:
        return next(
            (cause, facts)
            for cause, parts, offer in _CAUSES
            if self.effect.part in parts and (facts := offer(self))
        )

    @cached_property
    def kernels(self) -> list[KernelChange]:
        return kernels.kernel_changes(self.table, self.rows)

    def both(self, column: str) -> tuple[float, float]:
        rows = [self.effect.row] if column == "calls" else self.rows
        base, head = np.sum([self.table.both(column, row) for row in rows], axis=0).tolist()
        return base, head

    def is_known(self, column: str) -> bool:
        """Whether both sides measured it. Older releases and tables lack many."""
        runs = self.table.runs[: self.table.design.runs]
        return all(getattr(run.columns, column) is not None for run in runs)

    def growth(self, column: str) -> float:
        base, head = self.both(column)
        return head - base

    def is_most(self, ns: float) -> bool:
        return ns / self.effect.delta >= tuning.MOST

    def follows(self, column: str) -> bool:
        return follows(self.both(column), self.effect.before, self.effect.delta)

    def timed(self, kind: str) -> list[Fact]:
        """With the times, and the calls that they are the sum of."""
        ranks = self.table.head.ranks if self.effect.uneven else 1
        times = self.effect.before / ranks, max(self.effect.after, 0) / ranks
        return [Fact.of(kind, *times, *self.both("calls"))]

    def if_most(self, kind: str, column: str) -> list[Fact]:
        return [Fact.of(kind, *self.both(column))] if self.is_most(self.growth(column)) else []


def _uneven_ranks(clues: Clues) -> list[Fact]:
    table, effect = clues.table, clues.effect
    if table.tree.changed[effect.row] or table.both("rank_count", effect.row) == (1, 1):
        return []
    uneven = effect.uneven or (effect.delta > 0 and ranks.looks_more_uneven(table, effect.row))
    return [ranks.imbalance(table, effect.row)] if uneven else []


def _unmarked(clues: Clues) -> list[Fact]:
    """With the phases that it lies after and before, if most of the change is in one gap."""
    if clues.effect.row != ROOT:
        return []
    table, facts = (
        clues.table,
        [Fact.of("unmarked" if clues.table.head.phases.name else "no phases")],
    )
    for kind, column in (("after", "gap_after_ns"), ("before", "gap_before_ns")):
        base, head = table.medians(table.column(column))
        share = np.nan_to_num((head - base) / clues.effect.delta)
        if share.max() > tuning.MOST:
            facts.append(Fact.of(kind, paths=[table.paths[share.argmax()]]))
    return facts


def _calls(clues: Clues) -> list[Fact]:
    return [Fact.of("calls", *clues.both("calls"))] if clues.follows("calls") else []


def _launching(clues: Clues) -> list[Fact]:
    costly = clues.is_most(clues.growth("launches") * tuning.LAUNCH_COST_NS)
    return [Fact.of("launches", *clues.both("launches"))] if costly else []


def _launches(clues: Clues) -> list[Fact]:
    """More launches of kernels that were there before. A new kernel says more than a count."""
    changes, counts, way = clues.kernels, clues.both("launches"), np.sign(clues.effect.delta)
    if clues.growth("launches") * way <= 0:
        return []
    if not changes:
        return [Fact.of("launches", *counts)] if clues.follows("launches") else []
    lasting = [change for change in changes if change.base_launches and change.head_launches]
    if not clues.is_most(sum(map(kernels.from_more_launches, lasting))):
        return []
    most = max(lasting, key=lambda change: (change.head_launches - change.base_launches) * way)
    return [Fact.of("launches", *counts, names=[most.name])]


def _tail(clues: Clues) -> list[Fact]:
    tail = SeriesTest.of(clues.effect).tail
    return [tail] if tail and not _bytes(clues) else []


def _kernel(clues: Clues) -> list[Fact]:
    if clues.is_most(clues.growth("graph_ns")):
        return clues.timed("graphs")
    if not clues.kernels:
        return clues.timed("GPU")
    way = np.sign(clues.effect.delta)
    largest = max((change.head_ns - change.base_ns) * way for change in clues.kernels)
    # The change may lie in kernels that are too light to be listed.
    is_listed = largest >= tuning.NOTABLE_KERNEL * clues.growth("kernel_ns") * way
    main = kernels.main_change(clues.kernels, way) if is_listed else clues.timed("GPU")[0]
    counted = main.kind != "kernel" and clues.growth("launches") and all(clues.both("launches"))
    return [main, Fact.of("launches", *clues.both("launches"))] if counted else [main]


def _bytes(clues: Clues) -> list[Fact]:
    moved = filter(clues.growth, _DIRECTIONS if clues.effect.part == Part.COPY else ())
    return [Fact.of(column, *clues.both(column)) for column in moved]


def _memcpy(clues: Clues) -> list[Fact]:
    up, down, across = map(clues.growth, _DIRECTIONS)
    rerouted = across and min(-up / across, -down / across) > tuning.MOST
    route = [Fact.of("through the host" if across < 0 else "direct")] if rerouted else []
    moved = route + _bytes(clues) or clues.timed("same bytes")
    return clues.if_most("memsets", "memset_ns") or _pinning(clues) + moved


def _pinning(clues: Clues) -> list[Fact]:
    """Most of the bytes changed their kind of memory, the way that the time went."""
    pageable, whole = (
        clues.both("pageable_bytes"),
        np.sum([clues.both(d) for d in _DIRECTIONS[:2]], 0),
    )
    base, head = pageable / np.maximum(whole, 1)
    way = np.sign(clues.effect.delta)
    known = clues.is_known("pageable_bytes") and whole.all()
    return (
        [Fact.of("pageable" if way > 0 else "pinned")]
        if known and (head - base) * way > tuning.MOST
        else []
    )


def _migrations(clues: Clues) -> list[Fact]:
    """A kernel stands still for its page faults far longer than the pages travel."""
    stall = tuning.FAULT_COST if clues.effect.part == Part.KERNEL else 1
    counts, times = clues.both("migrations"), clues.both("migration_ns")
    differ = abs(counts[1] - counts[0]) > (1 - tuning.NEARLY_ALL) * max(counts)
    known = differ and clues.is_known("migrations")
    found = known and clues.is_most(stall * clues.growth("migration_ns"))
    return [Fact.of("migrations", *counts, *times)] if found else []


def _carried_in(clues: Clues) -> list[Fact]:
    """What was still queued when the capture began depends on where it began."""
    before = clues.effect.row == ROOT and clues.is_most(clues.growth("unlaunched_ns"))
    return [Fact.of("launched before")] if before else []


def _waiting(clues: Clues) -> list[Fact]:
    changed = clues.is_known("syncs") and clues.growth("syncs") * clues.effect.delta > 0
    counted = [Fact.of("syncs", *clues.both("syncs"))] if changed else []
    return _pinning(clues) + clues.timed("waiting") + counted


def _communication(clues: Clues) -> list[Fact]:
    return clues.timed(
        "MPI" if abs(clues.growth("mpi_ns")) >= abs(clues.growth("nccl_ns")) else "NCCL"
    )


def _host(clues: Clues) -> list[Fact]:
    known = not np.isnan(clues.table.column("self_ns")[clues.effect.row, 0])
    return clues.if_most("allocation", "alloc_ns") or clues.timed(
        "own time" if known else "wall time"
    )


_CAUSES: list[tuple[Cause, tuple[Part, ...], Callable[[Clues], list[Fact]]]] = [
    (Cause.COMMUNICATION, WORK, _uneven_ranks),
    (Cause.UNMARKED, (Part.HOST,), _unmarked),
    (Cause.KERNEL, (Part.KERNEL,), _carried_in),
    (Cause.CALLS, WORK, _calls),
    (Cause.LAUNCHES, (Part.HOST,), _launching),
    (Cause.LAUNCHES, (Part.KERNEL,), _launches),
    (Cause.MEMCPY, (Part.KERNEL, Part.COPY), _migrations),
    (Cause.TAIL, tuple(Part), _tail),
    (Cause.KERNEL, (Part.KERNEL,), _kernel),
    (Cause.MEMCPY, (Part.COPY,), _memcpy),
    (Cause.SYNC, (Part.WAIT,), _waiting),
    (Cause.COMMUNICATION, (Part.COMMUNICATION,), _communication),
    (Cause.HOST, (Part.HOST,), _host),
]
