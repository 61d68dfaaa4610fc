"""A phase tree as rows of bars: each phase under its parent, as wide as its time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from phasewatch.model.base import PhasePath

_NARROWEST = 0.005  # of the whole width; narrower siblings share one cell
_NARROWEST_KEPT = 0.02
_MOST_ROWS = 8


class Cell(NamedTuple):
    """One bar of an icicle chart. `row` is its depth, from 0 at the top."""

    path: PhasePath  # for a cell that stands for several phases, their parent's
    ns: float
    row: int
    x: float  # in percent, like the width
    width: float
    folded: int = 0  # how many phases it stands for


def cells(
    times: Mapping[PhasePath, float | None], keep: Collection[PhasePath] = (), top: PhasePath = ()
) -> list[Cell]:
    """The phases below `top`, given parents first. Those in `keep` show, however small or deep."""
    own = {path: ns or 0 for path, ns in times.items() if path and path[: len(top)] == top}
    kept = {path[:depth] for path in keep if own.get(path) for depth in range(len(path) + 1)}
    children = defaultdict(list)
    for path in own:
        children[path[:-1]].append(path)

    def sizes(least_kept: float) -> dict[PhasePath, float]:
        # Medians need not add up, and some sources give a parent no time.
        size: dict[PhasePath, float] = {}
        for path in (*reversed(own), top):
            below = sum(size.get(child, 0) for child in children.get(path, ()))
            size[path] = max(own.get(path, 0), below, least_kept * (path in kept))
        return size

    size = sizes(_NARROWEST_KEPT * sizes(0)[top])
    whole = size[top]

    def cell(path: PhasePath, ns: float, row: int, start: float, width: float) -> Cell:
        return Cell(path, ns, row, round(100 * start / whole, 2), round(100 * width / whole, 2))

    def below(parent: PhasePath, row: int, start: float) -> Iterator[Cell]:
        small = []
        for path in children.get(parent, ()):
            if path in kept or (size[path] >= _NARROWEST * whole and row < _MOST_ROWS):
                yield cell(path, own[path] or size[path], row, start, size[path])
                yield from below(path, row + 1, start)
                start += size[path]
            elif size[path]:
                small.append(size[path])
        if sum(small) >= _NARROWEST * whole and row < _MOST_ROWS:
            yield cell(parent, sum(small), row, start, sum(small))._replace(folded=len(small))

    return list(below(top, 0, 0)) if whole else []
