"""Which processes of a trace are ranks, and which only help them, as a data loader's workers do."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.model.folding import ANY, NUMBER
from phasewatch.model.policy import NameRules
from phasewatch.timeline import groups
from phasewatch.timeline.events import CallKind, Ranges, Timeline
from phasewatch.timeline.names import named


def with_helpers_joined(
    timelines: Sequence[Timeline], mpi_ranks: Collection[int], rules: NameRules, one_rank: bool
) -> list[Timeline]:
    """One timeline for each rank, in which its helpers are more threads.

    All timelines must share their `range_names`. If none uses a GPU or MPI, the ranks are a guess,
    which `one_rank` limits to the process that began.
    """
    ranks = [t for t in timelines if t.process in mpi_ranks or _uses_gpu_or_mpi(t)]
    if not ranks and (ranks := _like_the_first(timelines, rules)) and one_rank:
        ranks = [min(ranks, key=lambda timeline: timeline.ranges.start.min())]
    known = {rank.process for rank in ranks}
    helpers = [timeline.ranges for timeline in timelines if timeline.process not in known]
    # A trace does not say whose child a helper is, and only sums over the ranks are kept.
    return [_joined(rank, helpers[place :: len(ranks)]) for place, rank in enumerate(ranks)]


def _uses_gpu_or_mpi(timeline: Timeline) -> bool:
    kinds = CallKind.MPI, CallKind.LAUNCH
    return bool(len(timeline.work) or np.isin(timeline.calls.kind, kinds).any())


def _like_the_first(timelines: Sequence[Timeline], rules: NameRules) -> list[Timeline]:
    """Ranks run one program, so each has most of the names of the process that began."""
    if len(timelines) < 2:
        return list(timelines)
    names = {
        t.process: {NUMBER.sub(ANY, each.name) for each in named(t, rules).range_names}
        for t in sorted(timelines, key=lambda timeline: timeline.ranges.start.min())
    }
    first = next(filter(None, names.values()), set())
    return [t for t in timelines if 2 * len(names[t.process] & first) > len(first)]


def _joined(rank: Timeline, helpers: Sequence[Ranges]) -> Timeline:
    threads = [thread for own in helpers for thread in groups.numbered(own.thread)[0].tolist()]
    return replace(
        rank,
        ranges=Ranges.joined(rank.ranges, *helpers),
        helper_threads=frozenset(threads),
        helpers=len(helpers),
    )
