"""A case's phases, as `case_overview` gives them, chosen and ordered for a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from phasewatch import words
from phasewatch.model.base import PhasePath

Phase = dict[str, Any]

MOST_ROWS = 200
MOST_LAYERS = 7
_THINNEST, _WORTH_SPLITTING = 0.01, 0.25  # of the whole


class TreeRow(NamedTuple):
    """One row of a case's table of phases. `depth` is its level of indentation, from 1."""

    path: PhasePath
    phase: Phase
    matches: bool  # or it only leads to one that does
    has_children: bool
    depth: int


def searched(phases: Sequence[Phase], search: str) -> list[Phase]:
    """The phases whose path contains every word of `search`, in upper or lower case."""
    terms = search.casefold().split()
    return [p for p in phases if all(t in words.path(p["path"]).casefold() for t in terms)]


def table(phases: Sequence[Phase], search: str, sort: str, by: str) -> tuple[list[TreeRow], int]:
    """The heaviest matches under their ancestors, siblings sorted; and how many are left out.

    Own time says nothing of what lies below, so by that the phases stand in one list.
    """
    found = searched(phases, search)
    if sort == "self_ns":
        ranked = sorted(found, key=lambda phase: -(phase[sort] or 0))[:MOST_ROWS]
        return [TreeRow(tuple(p["path"]), p, True, False, 1) for p in ranked], len(found) - len(
            ranked
        )
    weight = by if sort == "name" else sort
    matches = {tuple(p["path"]) for p in sorted(found, key=lambda p: -(p[weight] or 0))[:MOST_ROWS]}
    shown = {path[:depth] for path in matches for depth in range(1, len(path) + 1)}
    children = defaultdict(list)
    for phase in phases:
        if (path := tuple(phase["path"])) in shown:
            children[path[:-1]].append(phase)

    def order(phase: Phase) -> Any:
        return phase["name"].casefold() if sort == "name" else -(phase[sort] or 0)

    def below(parent: PhasePath) -> Iterator[TreeRow]:
        for phase in sorted(children.get(parent, ()), key=order):
            path = tuple(phase["path"])
            yield TreeRow(path, phase, path in matches or not search, path in children, len(path))
            yield from below(path)

    return list(below(())), sum(tuple(phase["path"]) not in shown for phase in found)


def layers(times: dict[PhasePath, float | None]) -> list[PhasePath]:
    """A few phases, none inside another, that say most about the whole. The largest first."""
    size = {path: ns for path, ns in times.items() if ns}
    children = defaultdict(list)
    for path in size:
        children[path[:-1]].append(path)
    whole = sum(size[path] for path in children[()])

    def split(path: PhasePath) -> list[PhasePath]:
        below = children[path]
        if size[path] > _WORTH_SPLITTING * whole and sum(size[p] for p in below) > size[path] / 2:
            return [each for child in below for each in split(child)]
        return [path]

    found = [p for top in children[()] for p in split(top) if size[p] >= _THINNEST * whole]
    return sorted(found, key=lambda path: -size[path])[:MOST_LAYERS]


def kernels(case: dict[str, Any], path: PhasePath) -> list[dict[str, Any]]:
    """The kernels launched at or below `path`, each with its phase's path, the longest first.

    The empty path also gives those launched outside any phase.
    """
    found = [
        kernel | {"path": phase["path"]}
        for phase in case["phases"]
        if tuple(phase["path"][: len(path)]) == path
        for kernel in phase["kernels"]
    ]
    found += [] if path else [kernel | {"path": []} for kernel in case["unattributed_kernels"]]
    return sorted(found, key=lambda kernel: -kernel["ns"])
