"""What attribution is given, and what it gives back. All times are summed over ranks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.tree import Tree
from phasewatch.model.policy import Limits
from phasewatch.model.run import Part


class Support(IntEnum):
    """How far beyond the noise a change is."""

    NONE = 0
    LIKELY = 1  # a near miss
    CERTAIN = 2  # within the budget of false alarms


@dataclass(frozen=True)
class Effect:
    """How one series changed, or a sum of several."""

    row: int
    part: Part | None  # None for the total
    before: float
    delta: float
    se: float
    support: Support
    uneven: bool = False  # the ranks no longer share it evenly: as if each took the longest's time
    among: float = 1  # how many times as large the same change is in all layers together
    test: object = None  # the caller's own record of how it was measured

    @property
    def after(self) -> float:
        return self.before + self.delta


@dataclass(frozen=True)
class Exposure:
    """Each row's work, and how much of it is hidden. Arrays are 2 × rows: before and after."""

    own: Mapping[Part, Floats]
    hidden: Mapping[Part, Floats]  # of the own time: beside the critical path
    syncs: Floats  # calls that wait for the GPU


@dataclass(frozen=True)
class Ledger:
    """One case, before and after. An observation is a run, or a commit."""

    tree: Tree
    times: Mapping[Part, Floats]  # rows × observations: own time; 0 where there is none
    total: Floats  # of each observation; NaN if the source has none
    effects: Sequence[Effect]  # of each series that moved or is new or gone, and of the total
    # The effect of any sum of series of a part, or with None, of times as they were measured.
    # Its second and third arguments are the row and the part that the effect gets.
    measure: Callable[[Floats, int, Part | None], Effect]
    limits: Limits
    size: float  # what a phase's share is taken of
    ranks: int | None = 1
    # The changes that all phases of a part share. Effects and measures leave out the certain.
    shared: Sequence[Effect] = ()
    # Host time in no series, which a range may come to cover: under GPU work, and before the first
    # event or after the last. None where that is not known.
    overlapped: Floats | None = None
    margins: Floats | None = None
    first_margin: Floats | None = None  # of `margins`: the one before the first event
    margin_slack: float = 0  # by how much the one after the last event may be too long
    gaps_placed: bool = False  # a new first or last phase's series holds the gap beside it
    exposure: Exposure | None = None
    busiest: Floats | None = None  # as `times`: all work, were each rank as busy as the busiest

    def whole(self, *parts: Part) -> Floats:
        """All time in these parts, with the host's that GPU work hides."""
        hidden = self.overlapped if Part.HOST in parts else None
        sums = (self.times[part].sum(axis=0) for part in parts if part in self.times)
        return sum(sums, np.zeros(len(self.total)) if hidden is None else hidden)

    @cached_property
    def has_total(self) -> bool:
        return any(effect.part is None for effect in self.effects)

    @cached_property
    def total_has_grown(self) -> bool:
        return any(e.part is None and e.support and e.delta > 0 for e in self.effects)

    @cached_property
    def clock(self) -> Floats:
        """The total, or without one, the time that the host spent in phases."""
        return (
            self.total if self.has_total else self.whole(Part.HOST, Part.WAIT, Part.COMMUNICATION)
        )

    def matters(self, effect: Effect) -> bool:
        """Whether it is large enough, by the stricter of the general thresholds and its phase's."""
        limits = self.limits.followed(effect.row, effect.part)
        return limits.passed_by(effect.delta, effect.before, self.size / effect.among)


@dataclass(frozen=True)
class LedgerOrigin:
    """A change, at the phase where it began."""

    row: int
    effects: Sequence[Effect]  # all of one part, the largest first; they add up to the change
    kind: Literal["change", "shift", "shared", "diffuse", "untold", "overlap"] = "change"
    # For a shift, the rows that the time came from. For a change, those that it is net of.
    # For overlap, those whose exposed time it is.
    sources: Sequence[int] = field(default=())

    @property
    def part(self) -> Part | None:
        return self.effects[0].part

    @property
    def before(self) -> float:
        return sum(effect.before for effect in self.effects)

    @property
    def delta(self) -> float:
        return sum(effect.delta for effect in self.effects)

    @property
    def after(self) -> float:
        return self.before + self.delta

    @property
    def certain(self) -> bool:
        return self.kind != "untold" and self.effects[0].support == Support.CERTAIN
