"""Which cases of a job get a profile, and making it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.kernel_names import family
from phasewatch.model.profile import Profile
from phasewatch.readers.nsys.samples import Samples
from phasewatch_runner import git
from phasewatch_runner.against.worktree import Elsewhere
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import RunFailed, once_more_if_nsys_fails
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.explaining import profiles, sampling
from phasewatch_runner.explaining.sources import Sources
from phasewatch_runner.job import Job

if TYPE_CHECKING:  # a plain run needs none of the comparison
    from phasewatch.comparison.outcome import Comparison, Finding

SAMPLED_RUNS = 2  # a side; two show how far runs differ
_FAILED = 'A sampled run failed, and the log says why. `samples = "never"` turns sampling off.'
_NOT_OWN = (
    "No sample lay in the project's own files. To get its functions, build them with `-g`, or "
    "install its package in place."
)
_MOST_KERNELS = 20
_MOST_HUNKS = 250  # in the sampled files; beyond it, the change is taken as not known


def explain_findings(job: Job, comparison: Comparison) -> bool:
    """Adds profiles to a two-sided job's slower cases. True if the job then has any profile.

    A slowdown on the host costs more runs, for stack samples, unless the case forbids them.
    """
    slower = [finding for finding in comparison.findings if finding.kind == "regression"]
    for spec in job.specs:
        names = job.cases_of(spec)
        if own := [finding for finding in slower if finding.case in names and not finding.metric]:
            on_host = [finding for finding in own if finding.is_on_the_host]
            _explain(job, spec, on_host if spec.settings.samples != "never" else [])
    return bool(job.profiles)


def keep_code(job: Job) -> None:
    """Adds profiles to a one-sided job, for a later comparison with a stored baseline.

    They say where kernels are defined. With `samples = "always"`, more runs add stack samples.
    """
    for spec in job.specs:
        _explain(job, spec, None if spec.settings.samples == "always" else [])


def _explain(job: Job, spec: Spec, findings: Sequence[Finding] | None) -> None:
    """Samples the cases of these findings, or with None, all."""
    cases = {side: [c for c in job.cases(spec, side) if c.runs] for side in job.checkouts}
    is_sampled = spec.settings.is_traced and (findings is None or bool(findings))
    if not all(cases.values()) or not (
        is_sampled or any(c.kernels for c in cases[job.checkouts[-1]])
    ):
        return
    sides = [_SampledSide(job, spec, checkout) for checkout in job.checkouts]
    if is_sampled:
        job.say(f"{spec.name}: taking stack samples, to find the functions")
        for number in range(SAMPLED_RUNS):
            for side in sides[:: -1 if number % 2 else 1]:
                side.sample(cases[side.checkout])
    for side in sides:
        for case in cases[side.checkout]:
            own = findings and [finding for finding in findings if finding.case == case.name]
            profile = side.profile(case, _phases(own, case, cases[job.checkouts[-1]]))
            if side is sides[-1]:
                profile = side.with_changes(profile, sides[0] if sides[1:] else None)
            job.profiles[side.checkout][case.name] = profile


def _phases(
    findings: Sequence[Finding] | None, case: Case, heads: Sequence[Case]
) -> Callable[[PhasePath], bool]:
    """Those that a finding may be of, under any name: its own, its family, and what is gone."""
    if findings is None or any(finding.is_shared or not finding.part for finding in findings):
        return lambda _: True
    lasting = {path for head in heads if head.name == case.name for path in head.phases.paths}
    named = {
        path for f in findings for path in (f.path, *(p for fact in f.facts for p in fact.paths))
    }
    related = {path[:-1] for path in named} | named

    def wanted(path: PhasePath) -> bool:
        below = any(path[:depth] in named for depth in range(1, len(path)))
        return bool(findings) and (path in related or below or (bool(path) and path not in lasting))

    return wanted


class _SampledSide:
    def __init__(self, job: Job, spec: Spec, checkout: Checkout) -> None:
        self._job, self._spec, self.checkout = job, spec, checkout
        self.sources = Sources(
            checkout.root
            if isinstance(checkout, Elsewhere)
            else git.top(checkout.project) or checkout.project
        )
        self._runs: list[list[Samples]] = []
        self._resolver: profiles.Resolver | None = None
        self._hint: str | None = None
        self._has_failed = False
        commit = checkout.commit
        self.code = commit.sha if commit and not commit.dirty else f"{job.id} {checkout.label}"

    def sample(self, cases: Sequence[Case]) -> None:
        """A run that fails only costs the explanation."""
        job, settings = self._job, self._spec.settings
        nsys, python = job.profiler.nsys, sampling.is_python(settings, self.checkout)
        native = self.sources.has_compiled_code or not python
        blocked = sampling.obstacle(nsys) if native else None
        self._hint = self._hint or (sampling.python_obstacle(nsys) if python else blocked)
        if self._has_failed or (self._hint and (blocked or not native)):
            return
        folder, tools = self.checkout.folder(settings.folder), nsys.program.resolve().parents[1]
        resolver = self._resolver = self._resolver or profiles.Resolver(self.sources, folder, tools)
        lifetime = sum(
            (run.total_ns or 0) * (run.iterations or 1) + run.outside_ns
            for case in cases
            for run in case.runs[:1]
        )

        def attempt() -> list[Samples]:
            with job.scratch(self._spec) as traces:
                return sampling.sample(
                    job.profiler,
                    self._spec,
                    self.checkout,
                    Path(traces),
                    lifetime,
                    native and not blocked,
                    resolver.may_be_own,
                )

        try:
            ranks = once_more_if_nsys_fails(attempt, self._spec.name, job.say)
        except (RunFailed, PhasewatchError) as error:
            why = (
                error.failure.message + error.last_words if isinstance(error, RunFailed) else error
            )
            job.say(f"{self._spec.name}: a sampled run failed. {why}")
            self._has_failed = True
            self._hint = _FAILED
            return
        resolver.resolve(seen := {f for rank in ranks for *_, frames in rank.ns for f in frames})
        # Now and then a run has no frame of the program, and would only dilute the others.
        if resolver.any_own(seen):
            self._runs.append(ranks)

    def profile(self, case: Case, wanted: Callable[[PhasePath], bool]) -> Profile:
        names = list(dict.fromkeys(map(family, case.kernels)))
        kernels = (
            self.sources.kernels(names)
            if names and self.checkout is self._job.checkouts[-1]
            else {}
        )
        found = Profile(code=self.code, kernels=dict(list(kernels.items())[:_MOST_KERNELS]))
        hint = self._hint
        if self._runs and self._resolver:
            of_harness = case.name if case.runs[0].iterations else ""
            times = profiles.times_of(self._runs, self._resolver, of_harness, wanted)
            found = profiles.with_samples(found, times, self._runs)
        if self._resolver:
            lacking = self._resolver.lacking.values()
            hint = hint or next(iter(lacking), None if self._runs else _NOT_OWN)
        return found.model_copy(update={"hint": hint})

    def with_changes(self, profile: Profile, base: _SampledSide | None) -> Profile:
        """Against the base; or with none, against the commit before."""
        files = {f.file for f in (*profile.functions, *profile.kernels.values()) if f.file}
        commit = self.checkout.commit
        since = base.code if base else commit and (commit.sha if commit.dirty else commit.parent)
        if not since or not (base or git.resolve(self.sources.root, since)):
            return profile
        committed = partial(git.content, self.sources.root, since)
        changes = self.sources.changes(files, base.sources.content if base else committed)
        if sum(map(len, changes.values())) > _MOST_HUNKS:
            return profile
        return profile.model_copy(update={"since": since, "changes": changes})
