"""What a comparison says. Every report, and the service's database, is fed by these models."""

from collections.abc import Container, Iterable
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import Field

from phasewatch.model.base import Model, PhasePath
from phasewatch.model.moment import Moment
from phasewatch.model.result import Commit, Testbed
from phasewatch.model.run import MetricChange, Part
from phasewatch.model.warnings import CONFOUNDERS, CodedWarning, WarningCode
from phasewatch.stats.design import Noise
from phasewatch.stats.tuning import NEARLY_ALL

Method = Literal[
    "typical call",
    "whole time",
    "slow calls",
    "busiest rank",
    "common mode",
    "total",
    "figure",
    "all layers",
]
# The reasons for `inconclusive` that more runs cannot remove.
_OF_MISSING_DATA = {
    "events lost",
    "never ended",
    "nothing in common",
    "repeated capture",
    "settings changed",
    "shared install",
    "shared system",
    "stale build",
    "times missing",
    "trace damaged",
    "unlike installs",
    "worker crashed",
}


class Verdict(StrEnum):
    """The answer for a case or a whole comparison. Of several, the one listed first here wins."""

    FAILED = "failed"
    REGRESSION = "regression"
    NOT_COMPARABLE = "not_comparable"
    NO_BASELINE = "no_baseline"
    INCONCLUSIVE = "inconclusive"
    IMPROVEMENT = "improvement"
    UNCHANGED = "unchanged"

    @classmethod
    def worst(cls, verdicts: "Iterable[Verdict]") -> "Verdict":
        return min(verdicts, key=list(cls).index, default=cls.UNCHANGED)

    @property
    def fails(self) -> bool:
        return self in (Verdict.FAILED, Verdict.REGRESSION)


class Kind(StrEnum):
    """What a finding says of its phase, in the order in which reports list them.

    A `shift` is time that only moved here from another phase.
    """

    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    SHIFT = "shift"
    RENAMED = "renamed"
    ADDED = "added"
    REMOVED = "removed"


class Cause(StrEnum):
    """Why a phase's time changed, in either direction.

    `tail` is its slowest calls, `unmarked` host time in no range, `sync` waiting for the GPU, and
    `overlap` work that began or ceased to run beside other work.
    """

    KERNEL = "kernel"
    LAUNCHES = "launches"
    MEMCPY = "memcpy"
    SYNC = "sync"
    COMMUNICATION = "communication"
    HOST = "host"
    CALLS = "calls"
    TAIL = "tail"
    UNMARKED = "unmarked"
    OVERLAP = "overlap"


class Fact(Model):
    """Something that was found, for `reports.wording` to make a sentence of.

    Where two values follow each other, they are the baseline's and the head's.
    """

    kind: str
    values: list[float] = []
    names: list[str] = []
    paths: list[PhasePath] = []

    @classmethod
    def of(
        cls, kind: str, *values: float, names: Iterable[str] = (), paths: Iterable[PhasePath] = ()
    ) -> Self:
        return cls(kind=kind, values=list(values), names=list(names), paths=list(paths))


class Evidence(Model):
    """The statistical test behind a figure. Its estimate is a shift of natural logarithms."""

    method: Method
    estimate: float
    se: float | None  # None where nothing is known of the noise
    df: float
    p: float | None  # one-sided
    threshold: float  # the share of the false-alarm budget that `p` is held against
    bound: float | None = None  # with few runs, a larger estimate is believed whatever its `p`
    exact: bool = False  # an exact count changed with it, or only one side has the time at all
    controls: list[tuple[PhasePath, float]] = []  # and their weights; () is the median phase


class Change(Model):
    """A time in the baseline and the head, and its relative change. Plus means slower.

    `ci` is a 95% interval, or the noise bound where noise is unknown.
    """

    base_ns: float | None = None
    head_ns: float | None = None
    change: float | None = None
    ci: tuple[float, float] | None = None


class Place(Model):
    """A function or kernel in the head's code."""

    name: str
    file: str | None = None  # relative to the repository
    line: int | None = None
    in_diff: bool | None = None  # the change touches that function; None if that is not known
    changed_line: int | None = None  # the nearest to `line` that it touches


class FunctionChange(Place):
    """A function's own time on each side, with that of the libraries that it calls.

    `line` is where that grew most.
    """

    base_ns: float
    head_ns: float
    with_callees: bool = False  # the times include the project's other functions that it calls
    caller: Place | None = None  # if the change touches that one, and not this


class Flame(Model):
    """A path of calls, with all that lies below it."""

    path: tuple[str, ...]
    base_ns: float
    head_ns: float
    slower: bool  # beyond the samples' noise


class KernelChange(Model):
    """One kernel's launches and summed time in a run: the median of each side, 0 if it has none."""

    name: str
    base_launches: float
    head_launches: float
    base_ns: float
    head_ns: float
    shape: dict[str, tuple[str, str]] = {}  # what changed of its grid, block, resources, counters
    launch: str = ""  # the same in words
    source: Place | None = None  # its definition, where the repository has exactly one


class RankSpread(Model):
    """A phase's wall time on its fastest rank, on the mean one and on its slowest."""

    count: int
    base_ns: tuple[float, float, float]
    head_ns: tuple[float, float, float]
    slowest: int | None = None  # the head's


class Finding(Change):
    """One statement about one phase or figure, such as that its kernel time is 12% longer.

    The empty path is all phases together if `is_shared`, and otherwise the time of no phase.
    """

    # Factories, as pydantic would copy a plain default for each of thousands of findings.
    case: str
    path: PhasePath
    kind: Kind
    cause: Cause | None = None
    facts: list[Fact] = Field(default_factory=list)
    detail: str = ""  # the facts in words
    part: Part | None = None  # which of the phase's time the figures are of
    # A phase that took no time before, and time of no phase, are shares of the case.
    relative_to: Literal["phase", "case"] = "phase"
    # The change as measured, where `change` and `head_ns` are adjusted by a point or more.
    measured: float | None = None
    # What the same cause adds to the phase's other parts.
    also_ns: dict[Part, float] = Field(default_factory=dict)
    hidden_ns: float = 0  # of its change: beside the critical path, where it costs no time
    group: str | None = None  # one label on the same change in repeated layers
    layers: int | None = None  # how many phases that label stands for, changed or not
    # Where a report shows a group as one finding: the paths of them all.
    members: list[PhasePath] = Field(default_factory=list, exclude=True)
    evidence: Evidence | None = None
    metric: MetricChange | None = None  # for a figure that is not a time
    old_path: PhasePath | None = None  # before a rename
    base_runs_ns: list[float] = Field(default_factory=list)  # each run, as measured
    head_runs_ns: list[float] = Field(default_factory=list)
    kernels: list[KernelChange] = Field(default_factory=list)
    functions: list[FunctionChange] = Field(default_factory=list)  # the largest first
    flames: list[Flame] = Field(default_factory=list)
    ranks: RankSpread | None = None
    warning_facts: list[Fact] = Field(
        default_factory=list, exclude=True
    )  # until worded as `warnings`
    warnings: list[CodedWarning] = Field(default_factory=list)

    @property
    def delta_ns(self) -> float:
        return (self.head_ns or 0) - (self.base_ns or 0)

    @property
    def exposed_ns(self) -> float:
        """The part of its change that is not hidden behind other work."""
        return self.delta_ns - self.hidden_ns

    @property
    def paths(self) -> list[PhasePath]:
        return self.members or [self.path]

    @property
    def is_on_the_host(self) -> bool:
        """Whether it is a slowdown that stack samples can explain."""
        timed = self.kind == Kind.REGRESSION and not self.metric and self.cause != Cause.OVERLAP
        return timed and (
            self.part in (Part.HOST, Part.WAIT) if self.part else self.cause == Cause.HOST
        )

    @property
    def is_hidden(self) -> bool:
        return abs(self.hidden_ns) > NEARLY_ALL * abs(self.delta_ns)

    @property
    def is_shared(self) -> bool:
        """Whether it is of all phases together, as against the time of no phase."""
        return not self.path and self.relative_to == "phase"

    @property
    def is_gone(self) -> bool:
        return not self.head_ns and any(fact.kind == "removed phase" for fact in self.facts)

    @property
    def cause_is_unknown(self) -> bool:
        """Whether only wall time is known, which may as well be spent waiting, or in a child."""
        return any(fact.kind == "wall time" for fact in self.facts)


class PhaseRow(Model):
    """Medians with children included: what differs, whether or not it is a finding.

    In lockstep, the head's is the baseline's plus the median difference within a pair.
    """

    path: PhasePath
    base_ns: float | None
    head_ns: float | None
    base_gpu_ns: float | None = None
    head_gpu_ns: float | None = None


class Baseline(Model):
    """Which result the service held a case against."""

    commit: str
    wanted: str  # the true base
    between: list[str] = []  # the commits after `commit`, up to `wanted`. Nearest to `wanted` first
    pr: int | None = None  # the pull request whose result it is, for one that is stacked on it
    # Its one job was slower than the commits around it. The case's reasons then say so.
    is_spike: bool = Field(False, exclude=True)

    @property
    def stands_in(self) -> bool:
        return self.commit != self.wanted


class CaseComparison(Model):
    """The verdict on one case, with its total, its phases and how small a change it could see.

    Its findings are in `Comparison.findings`, under its name.
    """

    name: str
    suite: str | None = None
    arguments: list[str] = []  # those of `phasewatch run` that define it, if no settings do
    setting: dict[str, str] = {}  # the head's environment and fingerprint, as far as known
    verdict: Verdict
    reasons: list[Fact] = []  # why there is no answer, and what would give one
    reason: str = ""  # the same in words
    base_runs: int = 0
    head_runs: int = 0
    history: int = 0
    ranks: int = 1  # phases are summed over them, and the total is not
    noise: Noise | None = None  # how it was estimated
    total: Change = Change()  # from the first event to the last, less start-up
    evidence: Evidence | None = None  # of the total
    # The total's change is that of the findings for one rank, less `overlap_ns`, and a remainder.
    overlap_ns: float = 0  # of the findings' change: it runs beside other work, and costs no time
    unexplained_ns: float | None = None
    silenced_ns: float = 0  # of the remainder: what the policy's rules keep quiet
    # Old code that only the head's ranges reach, or if negative the baseline's. In both totals.
    newly_marked_ns: float = 0
    near_misses: list[Finding] = []  # they look changed, with too little evidence
    cleared: float | None = None  # no main phase moved against the others by more, at 95%
    cleared_others: bool = False  # that leaves out main phases with a finding or a near miss
    ruled_out: bool = False  # neither the total nor a main phase is slower by `min_change`, at 95%
    # The total, a main phase or the time outside the total measured slower, perhaps by chance.
    leans_slower: bool = False
    # Only in lockstep: the total or a main phase could be slower by twice `min_change`, at 95%.
    could_hide_slowdown: bool = False
    startup: Change | None = None
    detectable: float | None = None  # a smaller change of the total could have been missed
    detectable_in_phase: float | None = None  # the same for the middle one of the main phases
    detectable_in_noisiest: float | None = None  # and for the one in which most could be missed
    noisiest_phase: PhasePath | None = None
    runs_needed: int | None = None  # more runs a side that would settle an inconclusive case
    phases: list[PhaseRow] = []
    metrics: list[MetricChange] = []
    warning_facts: list[Fact] = Field([], exclude=True)
    warnings: list[CodedWarning] = []
    baseline: Baseline | None = None
    moments: tuple[Moment, Moment] | None = None  # a typical step of each side, beside findings

    @property
    def unexplained_share(self) -> float:
        """The share of the baseline's total that it grew by, with no finding or muted phase."""
        rest = (self.unexplained_ns or 0) - (self.silenced_ns or 0)
        return rest / self.total.base_ns if self.total.base_ns else 0

    @property
    def in_doubt(self) -> bool:
        """Whether something other than the change may be the cause of its findings."""
        return any(w.code in CONFOUNDERS for w in self.warnings)

    @property
    def lacks_data(self) -> bool:
        """Whether it has no answer for want of something that more runs would not measure."""
        return any(reason.kind in _OF_MISSING_DATA for reason in self.reasons)

    @property
    def other_warnings(self) -> list[CodedWarning]:
        """Its warnings, less those that its `reason` quotes."""
        return [w for w in self.warnings if all(w.message not in r.names for r in self.reasons)]

    @property
    def unjudged_slowdowns(self) -> list[WarningCode]:
        """The codes of its warnings of a slowdown that the verdict leaves out."""
        codes = [WarningCode.SLOWER_CALLS, WarningCode.OUTSIDE_SLOWER, WarningCode.LONGER_WARMUP]
        if self.startup and (self.startup.head_ns or 0) > (self.startup.base_ns or 0):
            codes.append(WarningCode.STARTUP_CHANGED)
        codes.append(WarningCode.OUTSIDE_LOOKS_SLOWER)  # last, as it is the least sure
        return [code for code in codes if any(w.code == code for w in self.warnings)]


class Comparison(Model):
    """A head against its baseline: the worst verdict of its cases, each case, and all findings.

    Cases are in the head's order. Findings are by kind, regressions first, and then mostly by size.
    """

    verdict: Verdict
    base: Commit | None = None
    head: Commit | None = None
    testbed: Testbed = Testbed()
    cases: list[CaseComparison]
    findings: list[Finding]
    warning_facts: list[Fact] = Field([], exclude=True)
    warnings: list[CodedWarning] = []

    @property
    def has_lost_cases(self) -> bool:
        """Whether some case of the baseline did not run: it was removed or skipped, or crashed."""
        warnings = [*self.warnings, *(w for case in self.cases for w in case.warnings)]
        return any(warning.code == WarningCode.CASES_GONE for warning in warnings)

    def only(self, names: Container[str]) -> Self:
        """What it says of these cases."""
        cases = [case for case in self.cases if case.name in names]
        rest = {
            "verdict": Verdict.worst([case.verdict for case in cases]),
            "cases": cases,
            "findings": [finding for finding in self.findings if finding.case in names],
        }
        return self.model_copy(update=rest)

    def at(self, sha: str) -> Self:
        """A copy whose head is named `sha`.

        Reviewers know the pull request's commit, and have never seen the test merge.
        """
        head = (self.head or Commit(sha=sha)).model_copy(update={"sha": sha})
        return self.model_copy(update={"head": head})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
