"""The phases of both sides, and which of them touch. Time can move only between those that do."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from phasewatch.arrays import Flags, Floats

ROOT = 0  # the row of the case itself, which holds the time of no phase


@dataclass(frozen=True)
class Tree:
    """The phases of both sides as one tree, by row. A parent's row is before its children's."""

    parent: Sequence[int]
    sides: tuple[Sequence[int], Sequence[int]]  # the rows before and after, as they first run
    calls: Floats  # 2 × rows: before and after; 0 where that is not known
    flat: bool = False  # any phase may lie in any other

    @cached_property
    def added(self) -> Flags:
        return ~np.isin(np.arange(len(self.parent)), self.sides[0])

    @cached_property
    def removed(self) -> Flags:
        return ~np.isin(np.arange(len(self.parent)), self.sides[1])

    @cached_property
    def changed(self) -> Flags:
        return self.added ^ self.removed

    @cached_property
    def branch(self) -> list[int]:
        """For a row that came or went, the topmost that did so with it. Any other is its own."""
        found = list(range(len(self.parent)))
        for row in np.flatnonzero(self.changed).tolist():
            if self.changed[self.parent[row]]:
                found[row] = found[self.parent[row]]
        return found

    def line(self, row: int) -> list[int]:
        """The row and all above it."""
        return [row, *self.line(self.parent[row])] if row != ROOT else [ROOT]

    def distance(self, a: int, b: int) -> int:
        return len(set(self.line(a)) ^ set(self.line(b)))

    def between(self, row: int) -> tuple[int | None, int | None]:
        """The lasting siblings just before and after its branch, on the side that has it."""
        before, after = (found.get(self.branch[row]) for found in self._neighbours)
        return before, after

    def neighbours(self, row: int) -> list[int]:
        return [other for other in self.between(row) if other is not None]

    def share_at_edge(self, row: int) -> float:
        """How much of it may adjoin the code before a run's first event or after its last.

        That is one call of an outermost phase that stands first or last, and of what is new in it.
        """
        top = self._outermost(row)
        if top == ROOT or None not in self.between(top) or not (row == top or self.changed[row]):
            return 0
        return 1 / max(float(self.calls[:, top].max()), 1)

    def end_of(self, row: int) -> Literal["first", "last", "both"]:
        """For a row at an edge, which end of the run it may touch."""
        top = self._outermost(row)
        before, after = self.between(top)
        if self.calls[:, top].max() != 1 or (before is None) == (after is None):
            return "both"
        return "first" if before is None else "last"

    def _outermost(self, row: int) -> int:
        return self.line(row)[-2] if row != ROOT else ROOT

    @cached_property
    def _neighbours(self) -> tuple[dict[int, int], dict[int, int]]:
        found: tuple[dict[int, int], dict[int, int]] = {}, {}
        for rows in self.sides:
            for nearest, order in zip(found, (rows, rows[::-1]), strict=True):
                latest = defaultdict[int, int](int)
                for row in order:
                    if latest[self.parent[row]]:
                        nearest[row] = latest[self.parent[row]]
                    if not self.changed[row]:
                        latest[self.parent[row]] = row
        return found
