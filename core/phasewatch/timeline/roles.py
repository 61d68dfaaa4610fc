"""Which processes of a trace are ranks, and which only help them, as a data loader's workers do."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from phasewatch.model.folding import ANY, NUMBER
from phasewatch.model.policy import NameRules
from phasewatch.timeline import groups
from phasewatch.timeline.events import CallKind, Ranges, Timeline
from phasewatch.timeline.names import named
from phasewatch.timeline.nesting import span_of


def with_helpers_joined(
    timelines: Sequence[Timeline], mpi_ranks: Collection[int], rules: NameRules, one_rank: bool
) -> list[Timeline]:
    """The timelines of all processes but helpers, which become more threads of those.

    All timelines must share their `range_names`. If none uses a GPU or MPI, the ranks are a guess,
    which `one_rank` limits to the process that began.
    """
    ranks = [t for t in timelines if t.process in mpi_ranks or _uses_gpu_or_mpi(t)]
    if not ranks and (ranks := _like_the_first(timelines, rules)) and one_rank:
        ranks = [min(ranks, key=lambda timeline: timeline.ranges.start.min())]
    known = {rank.process for rank in ranks}
    helpers = [timeline.ranges for timeline in timelines if timeline.process not in known]
    shares = _shared_out(helpers, ranks)
    return [_joined(rank, share) for rank, share in zip(ranks, shares, strict=True)]


def by_rank(timelines: Iterable[Timeline], mpi_ranks: Mapping[int, int]) -> list[list[int]]:
    """Each rank's process ids: one, or those of programs that ran one after the other, in order.

    Processes with different MPI ranks are never joined. Nor are any of a group in which some
    overlap, since it is chance which of a pool's workers do.
    """
    alike = defaultdict(list)
    for timeline in timelines:
        alike[mpi_ranks.get(timeline.process)].append(timeline)
    ranks = []
    for group in alike.values():
        if len(group) > 1 and _are_in_sequence(group):
            ranks.append([timeline.process for timeline in sorted(group, key=_active)])
        else:
            ranks += [[timeline.process] for timeline in group]
    return sorted(ranks)


def _shared_out(helpers: list[Ranges], processes: Sequence[Timeline]) -> list[list[Ranges]]:
    """Each process's helpers. Of programs in a row, a helper goes to the one it overlaps most."""
    if not helpers or len(processes) < 2 or not _are_in_sequence(processes):
        # A trace does not say whose child a helper is, and only sums over the ranks are kept.
        return [helpers[place :: len(processes)] for place in range(len(processes))]
    start, end = np.array(list(map(_active, processes))).T
    shares: list[list[Ranges]] = [[] for _ in processes]
    for helper in helpers:
        first, last = span_of(helper)
        overlap = np.minimum(end, last) - np.maximum(start, first)
        shares[overlap.argmax()].append(helper)
    return shares


def _active(timeline: Timeline) -> tuple[int, int]:
    return span_of(timeline.ranges, timeline.calls, timeline.work)


def _are_in_sequence(timelines: Sequence[Timeline]) -> bool:
    return all(end <= start for (_, end), (start, _) in pairwise(sorted(map(_active, timelines))))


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
