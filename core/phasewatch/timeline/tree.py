"""The phase tree of one process, and the phase that answers for any moment of any thread."""

import re

import numpy as np

from phasewatch import words
from phasewatch.arrays import Flags, Ints
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_DEPTH, MAX_PHASES, PhasePath
from phasewatch.timeline import groups, pools
from phasewatch.timeline.events import Ending, RangeName, Timeline
from phasewatch.timeline.nesting import follow, nest, span_of

# Ranges that libraries open on their own threads, while the user's thread waits for them.
_LIBRARY_NAME = re.compile(r"autograd::|aten::|torch::autograd::|c10d::|nccl[A-Z:]|\w+Backward\d*$")
_LIBRARY_DOMAINS = {"NCCL", "CCCL", "cuBLAS", "cuDNN", "MPI"}
_RECURSION_LEVELS = 16  # a power of two


class PhaseTree:
    """One process's ranges, joined across threads into a tree of phases.

    Arrays have an element for each of `ranges`; `phase` indexes the paths in `domains`. Raises
    `PhasewatchError` if there are too many phases, or they nest too deep.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._names = timeline.range_names
        self._nesting = nest(timeline.ranges, span_of(timeline.ranges, timeline.calls))
        self.ranges = self._nesting.ranges
        self.main_thread = self._find_main_thread(timeline)
        self.concurrent = self._nesting.concurrent
        self.holding = self._nesting.holding
        self._bystander = np.isin(self.ranges.thread, self._find_bystanders(timeline))
        self.parent = self._nesting.parent.copy()
        self.lent = np.zeros(len(self.ranges), bool)  # lies under a range of another thread
        self.timed: Flags = self.ranges.ending != Ending.UNKNOWN
        self.self_ns = self.ranges.duration - self._nesting.time_in_children()
        self._graft_library_threads()
        self.self_ns = np.where(self.timed, np.maximum(self.self_ns, 0), 0)
        self.lent_ns = self._graft_pools()  # of each range: taken off its self time for a pool

        self.domains: dict[PhasePath, str | None] = {}
        self.phase = np.full(len(self.ranges), -1, np.int32)
        self.recursive = self._find_phases()

    @property
    def top(self) -> Ints:
        """The outermost range above each, on its own thread."""
        return self._nesting.top

    def owner(self, thread: Ints, time: Ints) -> Ints:
        """The range that answers for what a thread did at a time, or -1."""
        owner = self._nesting.holding(thread, time)
        orphans = np.flatnonzero(owner < 0)
        owner[orphans] = self._open_elsewhere(thread[orphans], time[orphans], None, self.phase)
        return owner

    def phase_of(self, ranges: Ints) -> Ints:
        return np.append(self.phase, -1)[ranges]

    def _find_main_thread(self, timeline: Timeline) -> int:
        if timeline.process in self._nesting.threads:
            return timeline.process
        own = self.ranges.take(~np.isin(self.ranges.thread, list(timeline.helper_threads)))
        return int(own.thread[own.start.argmin()]) if len(own) else timeline.process

    def _find_bystanders(self, timeline: Timeline) -> list[int]:
        """The threads that have no say in whose work a launch is, such as a data loader's."""
        callers = set(groups.numbered(timeline.calls.thread)[0].tolist())
        others = set(self._nesting.threads.tolist()) - callers
        return list(others if self.main_thread in callers else timeline.helper_threads)

    def _open_elsewhere(
        self, thread: Ints, start: Ints, end: Ints | None, identity: Ints, skip: Flags | None = None
    ) -> Ints:
        """The range open on other threads, where all that have one agree on its identity.

        A thread that names its own work borrows only from the main thread, never from a peer.
        """
        chosen = np.full(len(thread), -1)
        disputed, on_main = np.zeros(len(thread), bool), np.zeros(len(thread), bool)
        if not len(thread):
            return chosen
        skip = (self.lent if skip is None else skip) | self._bystander
        lenders = groups.numbered(self.ranges.thread[~skip])[0]
        for lender in lenders.tolist():
            found = self._nesting.holding(np.full(len(thread), lender), start, end)
            is_open = (found >= 0) & ~skip[found] & (thread != lender)
            disputed |= is_open & (chosen >= 0) & (identity[found] != identity[chosen])
            chosen = np.where(is_open & (chosen < 0), found, chosen)
            on_main |= is_open & (lender == self.main_thread)
        return np.where(disputed | (np.isin(thread, lenders) & ~on_main), -1, chosen)

    def _graft_library_threads(self) -> None:
        """Put what PyTorch's autograd thread does under the phase that called backward()."""
        of_library = np.array([_is_of_library(name) for name in self._names], bool)
        if len(self._nesting.threads) < 2 or not of_library.any():
            return
        ranges, top = self.ranges, self._nesting.top
        foreign = of_library[ranges.name[top]] & (ranges.thread != self.main_thread)
        roots = np.flatnonzero(foreign & (self.parent < 0))
        hosts = self._open_elsewhere(
            ranges.thread[roots], ranges.start[roots], ranges.end[roots], ranges.name, foreign
        )
        self.parent[roots] = hosts
        self.self_ns -= groups.sums(hosts, ranges.duration[roots], len(ranges))
        self.lent = foreign

    def _graft_pools(self) -> Ints:
        if len(self._nesting.threads) < 2:
            return np.zeros(len(self.ranges), np.int8)
        free = (self.ranges.thread != self.main_thread) & (self.parent[self.top] < 0)
        roots, hosts, taken = pools.awaited(self._nesting, self.main_thread, free & ~self.lent)
        self.parent[roots] = hosts
        lent_ns: Ints = np.minimum(groups.sums(hosts, taken, len(self.ranges)), self.self_ns)
        self.self_ns -= lent_ns
        return lent_ns

    def _too_recursive(self, in_itself: Flags) -> Flags:
        """Recursion is a phase a level, as for a multigrid cycle, unless deep or a lost pop."""
        if not in_itself.any():
            return in_itself
        above = np.where(in_itself, self.parent, -1)
        for _ in range(_RECURSION_LEVELS.bit_length() - 1):
            above = np.where(above < 0, -1, above[above])
        folded: Flags = (above >= 0) | (
            in_itself & (self.ranges.ending[self.parent] != Ending.CLOSED)
        )
        return folded

    def _find_phases(self) -> Flags:
        """Number the phases level by level. Returns which ranges were folded into their parent."""
        texts = list(dict.fromkeys(name.name for name in self._names))
        text_rows = {text: row for row, text in enumerate(texts)}
        text = np.array([text_rows[name.name] for name in self._names], np.int32)[self.ranges.name]
        recursive = self._too_recursive((self.parent >= 0) & (text == text[self.parent]))
        outermost = follow(np.where(recursive, self.parent, np.arange(len(text))))
        parent = np.where(self.parent < 0, -1, outermost[self.parent])

        paths: list[PhasePath] = []
        pending = np.flatnonzero(~recursive)
        while len(pending):
            above = self.phase_of(parent[pending])
            ready = (parent[pending] < 0) | (above >= 0)
            level, pending = pending[ready], pending[~ready]
            keys, number = groups.numbered((above[ready] + np.int64(1)) * len(texts) + text[level])
            if len(paths) + len(keys) > MAX_PHASES:
                raise _too_many([texts[row] for row in (keys % len(texts)).tolist()])
            # Numbered by first appearance, which is the order in which people know their program.
            first = np.full(len(keys), len(text))
            np.minimum.at(first, number, level)
            order = np.argsort(self.ranges.start[first], kind="stable")
            self.phase[level] = len(paths) + np.argsort(order)[number]
            for row in first[order].tolist():
                name, domain = self._names[self.ranges.name[row]]
                paths.append((*(paths[self.phase[parent[row]]] if parent[row] >= 0 else ()), name))
                self.domains[paths[-1]] = domain
            if len(paths[-1]) > MAX_DEPTH:
                raise _too_deep(paths[-1])
        self.phase = self.phase[outermost]
        return recursive


def _is_of_library(name: RangeName) -> bool:
    return name.domain in _LIBRARY_DOMAINS or bool(_LIBRARY_NAME.match(name.name))


def _too_many(names: list[str]) -> PhasewatchError:
    return PhasewatchError(
        f"it has more than the limit of {MAX_PHASES:,} phases, such as {words.some(names[-3:])}. "
        "Fold or exclude such names with [policy.names] in phasewatch.toml."
    )


def _too_deep(path: PhasePath) -> PhasewatchError:
    return PhasewatchError(
        f"its ranges nest deeper than the limit of {MAX_DEPTH}, in {words.some(path[-3:])}. Look "
        "for a push with no pop, or exclude these names with [policy.names] in phasewatch.toml."
    )
