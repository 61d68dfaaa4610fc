"""What the search for steps takes and gives. Every index counts the commits of the history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from phasewatch.arrays import Floats
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.run import Metric, MetricChange, Part


@dataclass(frozen=True)
class CaseHistory:
    """One case on one testbed: the measured commits of a branch, oldest first."""

    case: str
    paths: list[PhasePath]  # the first is (), the case itself; parents stand before children
    total: Floats  # without start-up; NaN if the source has none
    parts: dict[Part, Floats]  # commits × paths: own time; NaN if not measured, or absent
    settings: list[int]  # changes value where the environment or the fingerprint changes
    flat: bool = False  # the source does not say which phase lies in which
    ranks: int | None = None  # that own times are summed over; None if that is not known
    # For each commit, as in `model.parts`: host time that no range covers while the GPU works,
    # and the lifetime before the first event and after the last.
    overlapped: Floats | None = None
    margins: Floats | None = None
    # What the verdicts of single commits found: their regressions, and cost that left a phase.
    alarms: Sequence["Step"] = ()
    shifts: Sequence[tuple[int, PhasePath]] = ()
    known: Sequence["Step"] = ()  # the slowdowns that earlier searches found
    metrics: Mapping[str, Floats] = field(default_factory=dict)  # figures that are not times
    # Those of them to search, each as it was last taken. Peak memory is searched in any case.
    searched: Mapping[str, Metric] = field(default_factory=dict)


class Origin(Model):
    """The phase and part in which a step began, with its level before and after.

    The path is () and the part None where everything moved together. With the path (), a part is
    time of no phase: its host time is the unmarked time.
    """

    path: PhasePath
    part: Part | None
    before_ns: float
    after_ns: float
    change: float  # plus is slower
    relative_to: Literal["phase", "case"]
    # The cause and the detail are known only where a verdict found it.
    cause: str | None = None
    detail: str = ""
    metric: MetricChange | None = None  # for a figure that is not a time; the times are then 0

    @property
    def delta_ns(self) -> float:
        return self.after_ns - self.before_ns

    @property
    def subject(self) -> tuple[PhasePath, str | None]:
        """What changed, whatever the part: a phase, or a figure of the whole run."""
        return self.path, self.metric.name if self.metric else None


class Step(Model):
    """A lasting change of a case along a branch, sudden or gradual, and where it began."""

    shape: Literal["step", "creep"]
    at: int  # the first commit at the new level; for creep, its last
    first: int  # `first`…`last` may be the first at the new level; for creep, its extent
    last: int
    origins: list[Origin]  # never empty; largest first, but last those that may hold another
    total_before_ns: float | None
    total_after_ns: float | None
    undone_at: int | None = None  # the commit at which the origins were back

    @property
    def is_slower(self) -> bool:
        """Whether any origin got worse. A gain in one phase excuses no slowdown in another."""
        return any(origin.change > 0 for origin in self.origins)
