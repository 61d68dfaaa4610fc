"""Two commits that are measured in turn, for more and more rounds while there is time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from phasewatch.comparison.outcome import Comparison
from phasewatch.model import parts
from phasewatch.model.base import MAX_RUNS
from phasewatch.model.case import Case
from phasewatch.model.merge import changed_entries
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import OUTSIDE, Metric
from phasewatch.stats.tuning import FEW_RUNS
from phasewatch.verdicts import compare
from phasewatch_runner.bisecting.trail import Sides

# Looks, as multiples of a case's runs. Those of a verdict share the false-alarm budget equally.
# The search's spend none of it, so they can start sooner and lie closer together.
_OF_A_VERDICT = (1, 2, 4, 8)
_OF_THE_SEARCH = (0, 1, 1.5, 2, 3, 4)


class Unmeasurable(Exception):
    """A commit does not build or run, or its runs cannot be compared with the other's."""

    def __init__(self, sha: str, reason: str) -> None:
        self.sha, self.reason = sha, reason


class Stopped(Exception):
    """The bisection cannot go on now, and a later start may. The message says why."""


class Sitting(Protocol):
    """Two commits that are run in turn. Their runs accumulate from one `measure` to the next."""

    left_out: list[str]  # the cases that do not work on both commits

    def measure(self, rounds: int, deadline: float | None) -> tuple[Result, Result]:
        """The base's and the head's runs so far, of the cases that work on both.

        Raises `Unmeasurable` if there is none.
        """

    def explain(self, comparison: Comparison) -> tuple[Result, Result]:
        """The same runs, with the stack samples that explain these findings."""


class Lab(Protocol):
    """Where commits are measured: it opens a `Sitting` for any two of them."""

    runs: int  # that the settings ask for

    def sitting(self, base: str, head: str, case: str | None) -> Sitting:
        """For one case of the settings, or with None, for all that were chosen."""


@dataclass(frozen=True)
class Look:
    """What a sitting has measured so far."""

    sitting: Sitting
    base: Result
    head: Result
    policy: Policy
    is_last: bool

    @property
    def rounds(self) -> int:
        return min(len(case.runs) for case in self.head.cases)

    def unlike(self) -> list[str]:
        """For a look at one case: what the policy does not allow to differ between the sides."""
        [base], [head] = self.base.cases, self.head.cases
        facts = (case.fingerprint | {"ranks": str(case.ranks)} for case in (base, head))
        return [] if self.policy.compare_unlike else changed_entries(*facts)

    def comparison(self) -> Comparison:
        return self._compared(self.base, self.head)

    def with_outside(self) -> "Look":
        """The same runs, with the time that a verdict leaves out as one more figure."""
        return replace(self, base=_with_outside(self.base), head=_with_outside(self.head))

    def explained(self, comparison: Comparison) -> Comparison:
        """`comparison`, with the functions behind its findings."""
        results = self.sitting.explain(comparison)
        return self._compared(*(result.only(comparison.cases[0].name) for result in results))

    def sides(self, case: str) -> Sides:
        base, head = (next(c for c in r.cases if c.name == case) for r in (self.base, self.head))
        return Sides(base, head, self.policy)

    def _compared(self, base: Result, head: Result) -> Comparison:
        shares = {case.name: 1 / len(_OF_A_VERDICT) for case in head.cases}
        return compare(base, head, policy=self.policy, budget_shares=shares)


@dataclass(frozen=True)
class Sittings:
    """Measures pairs of commits in a `lab`, in looks of growing size, until the `deadline`."""

    lab: Lab
    policy: Policy
    deadline: float | None = None  # of `time.monotonic`

    def looks(
        self, base: str, head: str, suite: str | None, case: str | None, for_verdict: bool
    ) -> Iterator[Look]:
        """Each has more rounds than the last. Raises `Unmeasurable`, or `Stopped` at the deadline.

        `suite` is the case of the settings to run, and `case` the one of its results to keep.
        A first look that has begun is finished.
        """
        self._require_time()
        sitting, sizes = self.lab.sitting(base, head, suite), self._sizes(for_verdict)
        for rounds in sizes:
            results = sitting.measure(rounds, None if rounds == sizes[0] else self.deadline)
            if case:
                results = _only(results[0], case, base), _only(results[1], case, head)
            is_whole = all(len(each.runs) >= rounds for each in results[1].cases)
            is_last = rounds == sizes[-1] and (is_whole or not self._is_late())
            yield Look(sitting, *results, self.policy, is_last)
            self._require_time()

    def _sizes(self, for_verdict: bool) -> Sequence[int]:
        runs = max(self.lab.runs, FEW_RUNS)
        factors = _OF_A_VERDICT if for_verdict else _OF_THE_SEARCH
        return sorted({min(max(round(factor * runs), FEW_RUNS), MAX_RUNS) for factor in factors})

    def _is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def _require_time(self) -> None:
        if self._is_late():
            raise Stopped("the budget ended")


def _with_outside(result: Result) -> Result:
    def completed(case: Case) -> Case:
        if not parts.is_trace(case) and any(run.lifetime_ns is None for run in case.runs):
            return case
        runs = [
            run.model_copy(update={"metrics": run.metrics | {OUTSIDE: Metric(value=s, unit="s")}})
            for run, s in zip(case.runs, (parts.outside(case.runs) / 1e9).tolist(), strict=True)
        ]
        return case.model_copy(update={"runs": runs})

    return result.model_copy(update={"cases": list(map(completed, result.cases))})


def _only(result: Result, case: str, sha: str) -> Result:
    if not any(each.name == case for each in result.cases):
        raise Unmeasurable(sha, f'It gives no runs of the case "{case}".')
    return result.only(case)
