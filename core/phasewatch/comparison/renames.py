"""Finding the baseline's phases in the head, under their new names and places."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import median_of_known
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.policy import Alias, matches, parse_path

_TIME_FACTOR = 2  # with no kernels or children to go by, the time must be alike


@dataclass(frozen=True)
class _Traits:
    calls: float
    wall_ns: float
    kernels: frozenset[str]
    children: frozenset[str]
    after: PhasePath | None  # the sibling before it


def new_paths(old: Case, new: Case, aliases: Sequence[Alias]) -> dict[PhasePath, PhasePath]:
    """For each phase of `old`, its path in `new`, or where it would be if it were still there."""
    before, after = _traits(old), _traits(new)
    aliases = [alias for alias in aliases if matches(alias.case, new.name)]
    free = {path: traits for path, traits in after.items() if path not in before}
    by_parent, by_name, by_kernels = defaultdict(list), defaultdict(list), defaultdict(list)
    for path, traits in free.items():
        by_parent[path[:-1]].append(path)
        by_name[path[-1]].append(path)
        by_kernels[traits.kernels].append(path)
    mapped: dict[PhasePath, PhasePath] = {(): ()}
    names_gone = {path[-1] for path in before if path not in after}

    def recognised(path: PhasePath, expected: PhasePath) -> PhasePath | None:
        was = before[path]

        def alike(candidates: list[PhasePath]) -> list[PhasePath]:
            return [c for c in candidates if c in free and _alike(was, free[c])]

        if len(moved := alike(by_name[path[-1]])) == 1:
            return moved[0]
        # A name that another phase of the baseline has is that phase, moved.
        siblings = [c for c in alike(by_parent[expected[:-1]]) if c[-1] not in names_gone]
        in_place = [c for c in siblings if free[c].after == (was.after and mapped[was.after])]
        telling = siblings if was.kernels or was.children else []
        anywhere = alike(by_kernels[was.kernels]) if was.kernels else []
        return next((found[0] for found in (in_place, telling, anywhere) if len(found) == 1), None)

    taken = set(before.keys() & after.keys())
    for path in before:
        expected = (*mapped[path[:-1]], path[-1])
        declared = next((p for p in _aliased(path, expected, aliases) if p in free), None)
        if path in after:
            found = path
        elif declared or expected in free:
            found = declared or expected
        else:
            found = recognised(path, expected) or (path if expected in taken else expected)
        mapped[path] = found
        taken.add(found)
        free.pop(found, None)
    return mapped


def is_renamed(path: PhasePath, mapped: dict[PhasePath, PhasePath]) -> bool:
    """A phase that only follows its parent is not renamed itself."""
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
    if abs(old.calls - new.calls) > 0.05 * old.calls or old.kernels != new.kernels:
        return False
    if old.kernels or old.children & new.children:
        return True
    same_shape = len(old.children) == len(new.children)
    return same_shape and old.wall_ns / _TIME_FACTOR <= new.wall_ns <= old.wall_ns * _TIME_FACTOR


def _traits(case: Case) -> dict[PhasePath, _Traits]:
    paths = case.phases.paths
    calls, wall = (
        np.nan_to_num(median_of_known(figures.column(case, name))).tolist()
        for name in ("calls", "wall_ns")
    )
    children: dict[PhasePath, list[PhasePath]] = defaultdict(list)
    kernels, after = defaultdict(set), {}
    for detail in case.runs[0].details:
        kernels[detail.phase] = {case.kernels[use.kernel] for use in detail.kernels}
    for path in paths:
        siblings = children[path[:-1]]
        after[path] = siblings[-1] if siblings else None
        siblings.append(path)
    return {
        path: _Traits(
            calls[row],
            wall[row],
            frozenset(kernels[row]),
            frozenset(child[-1] for child in children[path]),
            after[path],
        )
        for row, path in enumerate(paths)
    }
