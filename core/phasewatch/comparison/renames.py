"""Finding the baseline's phases in the head, under their new names and places."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import median_of_known
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.policy import Alias, matches_case, parse_path
from phasewatch.stats import tuning

_MOST_CANDIDATES = 8  # a clue that fits more phases tells nothing, and would take quadratic time


@dataclass(frozen=True)
class _Traits:
    calls: float
    ns: float
    kernels: frozenset[str]
    children: frozenset[str]
    after: PhasePath | None  # the sibling before it
    crowd: int  # the names that only its side has, between the same two lasting siblings

    def clues(self, parent: PhasePath) -> list[object]:
        """Keys that it shares with a sibling that may be the same phase."""
        return [(parent, self.kernels)] if self.kernels else [(parent, c) for c in self.children]


def new_paths(old: Case, new: Case, aliases: Sequence[Alias]) -> dict[PhasePath, PhasePath]:
    """For each phase of `old`, its path in `new`, or where it would be if it were still there."""
    if set(new.phases.paths).issuperset(old.phases.paths):
        return {path: path for path in [(), *old.phases.paths]}
    before, after = _traits(old, new), _traits(new, old)
    aliases = [alias for alias in aliases if matches_case(alias.case, new.name)]
    free = {path: traits for path, traits in after.items() if path not in before}
    index: dict[object, list[PhasePath]] = defaultdict(list)
    for path, traits in free.items():
        for key in (path[-1], traits.kernels, (path[:-1], traits.after), *traits.clues(path[:-1])):
            index[key].append(path)
    mapped: dict[PhasePath, PhasePath] = {(): ()}
    names_gone = {path[-1] for path in before if path not in after}

    def recognised(path: PhasePath, parent: PhasePath) -> PhasePath | None:
        """By its name elsewhere, its place, its content among siblings, or its kernels anywhere."""
        was = before[path]
        place = parent, was.after and mapped[was.after]
        for keys in ([path[-1]], [place], was.clues(parent), [was.kernels] if was.kernels else []):
            found = {
                other
                for key in keys
                if len(index[key]) <= _MOST_CANDIDATES
                for other in index[key]
                if other in free and _alike(was, free[other])
                # A name that another phase of the baseline has is that phase, moved.
                if other[-1] == path[-1] or other[-1] not in names_gone
            }
            if len(found) == 1:
                return found.pop()
        return None

    taken = set(before.keys() & after.keys())
    for path in before:
        expected = (*mapped[path[:-1]], path[-1])
        declared = next((p for p in _aliased(path, expected, aliases) if p in free), None)
        if path in after:
            found = path
        elif declared or expected in free:
            found = declared or expected
        else:
            found = recognised(path, expected[:-1]) or (path if expected in taken else expected)
        mapped[path] = found
        taken.add(found)
        free.pop(found, None)
    return mapped


def is_renamed(path: PhasePath, mapped: dict[PhasePath, PhasePath]) -> bool:
    """Whether `mapped` gives the phase a new name or parent, beyond following its parent."""
    return mapped[path] not in (path, (*mapped[path[:-1]], path[-1]))


def _aliased(path: PhasePath, expected: PhasePath, aliases: Sequence[Alias]) -> list[PhasePath]:
    """An alias replaces the end of a path. Chains are followed, so old history keeps up."""
    found, sources = [], [path, expected]
    for alias in aliases:
        old, new = parse_path(alias.old), parse_path(alias.new)
        for source in [source for source in sources if source[-len(old) :] == old]:
            found += [(*source[: -len(old)], *new), new]
            sources.append(found[-2])
    return found


def _alike(old: _Traits, new: _Traits) -> bool:
    if not _within(old.calls, new.calls, tuning.RENAMED_CALLS) or old.kernels != new.kernels:
        return False
    if old.children & new.children or (old.kernels and old.crowd == new.crowd):
        return True
    factor = tuning.RENAMED_TIME if old.crowd == new.crowd else tuning.RENAMED_TIME_AMONG_OTHERS
    return len(old.children) == len(new.children) and _within(old.ns, new.ns, factor)


def _within(a: float, b: float, factor: float) -> bool:
    return max(a, b) <= factor * min(a, b)


def _traits(case: Case, other: Case) -> dict[PhasePath, _Traits]:
    paths = case.phases.paths
    calls, wall, kernel = (
        np.nan_to_num(median_of_known(figures.column(case, name))).tolist()
        for name in ("calls", "wall_ns", "kernel_ns")
    )
    children: dict[PhasePath, list[PhasePath]] = defaultdict(list)
    kernels, after = defaultdict(set), {}
    for detail in case.runs[0].details:
        kernels[detail.phase] = {case.kernels[use.kernel] for use in detail.kernels}
    lasting, anchor = set(other.phases.name), dict[PhasePath, PhasePath]()
    for path in paths:
        siblings = children[path[:-1]]
        after[path] = siblings[-1] if siblings else None
        anchor[path] = (
            path if path[-1] in lasting else anchor.get(after[path] or (), (*path[:-1], ""))
        )
        siblings.append(path)
    crowds = Counter(anchor[path] for path in paths if path[-1] not in lasting)
    return {
        path: _Traits(
            calls[row],
            wall[row] + kernel[row],
            frozenset(kernels[row]),
            frozenset(child[-1] for child in children[path]),
            after[path],
            crowds[anchor[path]] if path[-1] not in lasting else 0,
        )
        for row, path in enumerate(paths)
    }
