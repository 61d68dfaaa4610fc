"""What a bisection has found. `phasewatch bisect --format json` prints it."""

from typing import Literal

from phasewatch.comparison.outcome import Comparison, Finding
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.result import Commit
from phasewatch.model.warnings import CodedWarning, WarningCode

Answer = Literal["culprit", "culprits", "suspects", "alike", "inconclusive"]
_UNMEASURED = (
    WarningCode.REPEATED_CAPTURE,
    WarningCode.SHARED_INSTALL,
    WarningCode.SHARED_SYSTEM,
    WarningCode.STALE_BUILD,
    WarningCode.UNLIKE_INSTALLS,
)


class Slowdown(Model):
    """One commit that slowed the phase, or several among which that one is."""

    commits: list[Commit]  # oldest first
    # Why there are several: all but the last were skipped; their changes are too small to tell
    # from noise one by one; or the search has stopped early.
    why_several: Literal["skipped", "noise", "stopped"] | None = None
    comparison: Comparison | None = None  # the last of them against the parent of the first
    finding: Finding | None = None  # that comparison's, of the followed phase
    merged: tuple[str, str] | None = None  # for one merge: where its branch began and ended


class Skipped(Model):
    """A commit that could not be built, run or compared, and a sentence that says why."""

    commit: Commit
    reason: str


class Outcome(Model):
    """A bisection's answer and its evidence. An unfinished one has `stopped`."""

    answer: Answer
    suspects: list[str] = []  # the commits of all slowdowns, oldest first
    summary: str = ""
    good: Commit
    bad: Commit
    case: str | None = None  # this and `phase` are what was followed
    phase: PhasePath | None = None
    slowdowns: list[Slowdown] = []
    others: list[Finding] = []  # slower at the ends too, and not followed
    skipped: list[Skipped] = []  # commits that could not be measured
    left_out: list[str] = []  # cases that could not be compared at the ends
    edited: list[str] = []  # keys of the settings that differ at the ends, which no run shows
    built: int = 0  # commits, by this start
    stopped: str | None = None  # why it is unfinished. The same command goes on with it
    ends: Comparison | None = None  # of `bad` against `good`

    @property
    def unmeasured(self) -> CodedWarning | None:
        """The first warning that the runs of the ends could not show all of their difference."""
        warnings = (w for case in self.ends.cases for w in case.warnings) if self.ends else ()
        return next((warning for warning in warnings if warning.code in _UNMEASURED), None)

    @property
    def unfollowed(self) -> CodedWarning | None:
        """With no suspects, the first warning of a slowdown that the ends' verdict leaves out."""
        cases = self.ends.cases if self.ends and not self.suspects and not self.phase else ()
        return next((w for c in cases for w in c.warnings if w.code in c.unjudged_slowdowns), None)
