"""Real commits: each is checked out and built once, and any two can then be run in turn."""

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from phasewatch import words
from phasewatch.comparison.outcome import Comparison
from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Failure
from phasewatch.model.result import Result
from phasewatch_runner.against.edits import Edits
from phasewatch_runner.against.worktree import Elsewhere, base_checkout
from phasewatch_runner.bisecting.sittings import Unmeasurable
from phasewatch_runner.building import Builder
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import RunFailed
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject, counterpart
from phasewatch_runner.explaining.explainer import explain_findings
from phasewatch_runner.job import Job

_MAY_BE_CHANCE = ("exit", "trace", "no_ranges")  # failures that get a second try
_HANGING, _LEAST_WAIT_S = 20, 120  # times a round of the first sitting, after which a run is ended
_INSTALL = re.compile(
    r"\bpip3? +(-\S+ +)*install\b(?!.*--(target|prefix))|setup\.py (install|develop)"
)


class Worktrees:
    """A `Lab` of temporary git worktrees, which `close` removes."""

    def __init__(
        self, project: LocalProject, specs: Sequence[Spec], say: Callable[[str], None]
    ) -> None:
        self.project, self._specs = project, specs
        self.runs = max(spec.settings.runs for spec in specs)
        self.say: Callable[[str], None] = lambda message: say(f"  {message}")
        self.builder = Builder(self.say)
        self.round_s: dict[str, float] = {}  # by case: what a run of both ends took
        self._roots: list[Path] = []
        self._checkouts: dict[str, Checkout] = {}
        self._removers: dict[str, ExitStack] = {}

    @property
    def built(self) -> int:
        """How many commits were checked out and built, or tried."""
        return len(self._removers)

    def close(self) -> None:
        for remover in self._removers.values():
            remover.close()
        builds = (spec.settings.build or "" for spec in self._specs)
        if self._roots and any(_INSTALL.search(line) and "venv" not in line for line in builds):
            self.say(
                "warning: `build` has installed old commits from worktrees that are now gone. If "
                "that was into your own environment, run it again in your working tree."
            )

    def timeout_of(self, spec: Spec) -> float:
        """A commit that hangs must not cost the whole timeout, once the ends have shown better."""
        usual = max(_HANGING * self.round_s.get(spec.name, math.inf), _LEAST_WAIT_S)
        return min(spec.settings.timeout, usual)

    def sitting(self, base: str, head: str, case: str | None) -> "_Sitting":
        specs = [spec for spec in self._specs if case in (None, spec.name)]
        return _Sitting(self, specs, {sha: self._checkout(sha) for sha in (base, head)})

    def build(self, spec: Spec, sha: str) -> None:
        """Does nothing if that build is the commit's last. Raises `Unmeasurable`."""
        try:
            self.builder.build(spec, self._checkouts[sha])
        except RunFailed as failed:
            for line in failed.failure.output.splitlines():
                self.say(f"| {line}")
            ending, _, _ = failed.failure.message.partition(". ")  # the rest points to a job's log
            raise Unmeasurable(sha, f"{ending}.") from None

    def edited(self, good: str, bad: str) -> list[str]:
        """The keys that affect speed, in which these commits' own settings of the cases differ."""
        old, new = (self._checkouts.get(sha) for sha in (good, bad))
        with suppress(PhasewatchError):
            if old and new and (own := counterpart(self.project, new.project)):
                edits = Edits(own, old.project)
                return sorted({k for s in self._specs for k in edits.affecting_speed(s.name)})
        return []

    def _checkout(self, sha: str) -> Checkout:
        if sha not in self._checkouts:
            remover = self._removers.setdefault(sha, ExitStack())
            try:
                checkout = remover.enter_context(base_checkout(self.project, sha, lambda _: None))
            except (PhasewatchError, FileNotFoundError) as error:
                raise Unmeasurable(sha, f"It cannot be set up: {error}") from error
            if not checkout.project.is_dir():
                raise Unmeasurable(sha, f"It has no folder {checkout.project.name}.")
            if isinstance(checkout, Elsewhere):
                self._roots.append(checkout.root)
                checkout = replace(checkout, others=self._roots)
            self._checkouts[sha] = replace(checkout, label=f"commit {words.commit(sha)}")
        return self._checkouts[sha]


class _Sitting:
    def __init__(self, lab: Worktrees, specs: Sequence[Spec], sides: dict[str, Checkout]) -> None:
        self._lab, self._specs, self._sides = lab, list(specs), sides
        self._job, self._was_repeated = self._new_job(), False
        self.left_out: list[str] = []

    def _new_job(self) -> Job:
        # A job would build again what an earlier one has built.
        lab, sides, specs = self._lab, list(self._sides.values()), []
        for spec in self._specs:
            own = {"build": None, "timeout": lab.timeout_of(spec)}
            specs.append(replace(spec, settings=spec.settings.model_copy(update=own)))
        return Job(lab.project, specs, sides, lab.say, builder=lab.builder)

    def measure(self, rounds: int, deadline: float | None) -> tuple[Result, Result]:
        unbuilt = []
        for spec, built in zip(self._specs, self._job.specs, strict=True):
            try:
                for sha in self._sides:
                    self._lab.build(spec, sha)
            except Unmeasurable as error:
                unbuilt.append(error)
                continue
            in_lockstep, began = self._job.is_in_lockstep(built), time.monotonic()
            self._job.measure(built, rounds, deadline)
            if in_lockstep and not self._job.is_in_lockstep(built):  # its runs were void
                self._job.measure(built, rounds)
            if done := self._job.rounds_done(built):
                self._lab.round_s.setdefault(
                    spec.name, math.ceil((time.monotonic() - began) / done)
                )
        if results := self._results():
            return results
        if unbuilt:
            raise unbuilt[0]
        sha, failure = self._failure()
        pairs = zip(self._job.specs, self._specs, strict=True)
        if failure.kind == "timeout" and any(
            a.settings.timeout < b.settings.timeout for a, b in pairs
        ):
            raise Unmeasurable(sha, "It ran far longer than the ends, and was stopped.")
        if self._was_repeated or failure.kind not in _MAY_BE_CHANCE:
            raise Unmeasurable(sha, failure.message)
        self._lab.say("trying once more")
        self._job, self._was_repeated = self._new_job(), True
        return self.measure(rounds, None)

    def explain(self, comparison: Comparison) -> tuple[Result, Result]:
        explain_findings(self._job, comparison)
        base, head = self._all_results()
        return base, head

    def _all_results(self) -> list[Result]:
        aliases = self._lab.project.config.policy.case_aliases or ()
        return [self._job.result(checkout).aliased(aliases) for checkout in self._job.checkouts]

    def _results(self) -> tuple[Result, Result] | None:
        results = self._all_results()
        sound = set.intersection(*({c.name for c in r.cases if c.runs} for r in results))
        names = dict.fromkeys(case.name for result in results for case in result.cases)
        self.left_out = [name for name in names if name not in sound]
        base, head = (
            result.model_copy(update={"cases": [c for c in result.cases if c.name in sound]})
            for result in results
        )
        return (base, head) if sound else None

    def _failure(self) -> tuple[str, Failure]:
        """Whose fault it is. A side whose partner has failed counts as interrupted."""
        for sha, checkout in reversed(self._sides.items()):
            for case in self._job.result(checkout).cases:
                if case.failure and case.failure.kind != "interrupted":
                    return sha, case.failure
        unlike = Failure(kind="interrupted", message="It has none of the other commit's cases.")
        return list(self._sides)[-1], unlike
