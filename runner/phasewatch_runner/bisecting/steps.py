"""Bisecting a step that the service has found, and telling it the answer."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_NAME, Model, PhasePath, first_fault
from phasewatch.model.bisection import MOST_SUSPECTS, Bisection
from phasewatch.model.result import Sha, Testbed
from phasewatch_runner.bisecting import commits, report
from phasewatch_runner.bisecting.ends import Hint
from phasewatch_runner.bisecting.outcome import Outcome
from phasewatch_runner.bisecting.session import Say, bisect
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.project_api import ProjectApi


class _Origin(Model):
    path: PhasePath
    change: float | None = None


class _Suspects(Model):
    good: Sha
    bad: Sha
    count: int


class ServiceStep(Model):
    """As much of the API's step as a bisection needs."""

    id: int
    case: str
    ranks: int
    testbed_name: str
    origins: list[_Origin]
    suspects: _Suspects
    shape: str
    slower: bool
    bisection: Any = None

    @classmethod
    def of(cls, answer: object) -> "ServiceStep":
        try:
            return cls.model_validate(answer)
        except ValidationError as error:
            raise PhasewatchError(
                f"the service's step cannot be read ({first_fault(error)}). Are both sides of the "
                "same release?"
            ) from error

    def was_seen_on(self, testbed: Testbed, ranks: int) -> bool:
        return (self.testbed_name, self.ranks) == (str(testbed), ranks)


def bisect_step(
    api: ProjectApi,
    step: ServiceStep,
    project: LocalProject,
    specs: Sequence[Spec],
    budget_s: float | None,
    say: Say,
) -> Outcome:
    """Bisects a step's suspects, and reports the outcome to the service if it answers that step.

    Raises `PhasewatchError` if the step is an improvement, or the report fails.
    """
    if not step.slower:
        raise PhasewatchError(f"step {step.id} is an improvement, so it has no culprit.")
    # The service knows a suite's tests by their own names, which the settings do not have.
    own = [spec for spec in specs if spec.name == step.case] or specs
    ends = step.suspects.good, step.suspects.bad
    outcome = bisect(project, own, ends, _hint(step), budget_s, say)
    suspects, summary = outcome.suspects, outcome.summary
    if {other.path for other in outcome.others} & {origin.path for origin in step.origins}:
        # Any commit may have caused the rest of the step.
        suspects = commits.line_between(project.folder, *ends)[1:]
        summary += f" {report.also_worse(outcome)}"
    if why := _why_unreported(step, outcome, len(suspects)):
        say(f"step {step.id} stays as it is, since {why}")
        return outcome
    subject = commits.described(project.folder, suspects[-1]).subject if suspects else None
    summary = words.clip(words.printable(summary), MAX_NAME)
    told = Bisection(suspects=suspects, subject=subject or "", summary=summary)
    try:
        api.post(f"steps/{step.id}/bisection", told)
    except PhasewatchError as error:
        raise PhasewatchError(f"the service was not told: {error} {summary}") from error
    say(f"reported to the service, for step {step.id}")
    return outcome


def _hint(step: ServiceStep) -> Hint:
    """Ends that are called alike disprove the step, so half of its change must be ruled out."""
    if not step.origins:
        return Hint(step.case)
    origin = step.origins[0]
    half = abs(origin.change) / 2 if origin.change else Hint.ruled_out
    return Hint(step.case, path=origin.path, ruled_out=min(half, Hint.ruled_out))


def _why_unreported(step: ServiceStep, outcome: Outcome, suspects: int) -> str | None:
    if outcome.stopped:
        return "the bisection is unfinished"
    if outcome.answer == "inconclusive" or not outcome.ends:
        return "the runs gave no answer"
    if suspects > MOST_SUSPECTS:
        return f"more than {MOST_SUSPECTS:,} suspects are left"
    testbed, ranks = outcome.ends.testbed, outcome.ends.cases[0].ranks
    if outcome.answer == "alike" and not step.was_seen_on(testbed, ranks):
        there, here = words.plural(step.ranks, "rank"), words.plural(ranks, "rank")
        return f"it was seen on {step.testbed_name} with {there}, and this is {testbed} with {here}"
    return None
