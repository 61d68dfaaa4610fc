"""A project's health, with all that stands in the way of `steady`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal

from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.outcome import Verdict
from phasewatch.model.base import Model
from phasewatch.stats.change_points import FEWEST_COMMITS
from phasewatch.stats.tuning import LASTING
from phasewatch_service.health import reports
from phasewatch_service.health.reports import CaseReport, TestbedReport
from phasewatch_service.history import branches
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.steps.triage import StepOnMain
from phasewatch_service.storage.tables import Project

_UNANSWERED = (Verdict.INCONCLUSIVE, Verdict.NOT_COMPARABLE)
_SUSPICIOUS = 0.05  # of a total, where a verdict could not tell and later commits keep it
_QUIETER = (
    "Measure more runs, or on a quieter machine. Meanwhile `phasewatch run --against {} "
    "--lockstep` answers on a noisy one."
)


class Health(StrEnum):
    """The state of the baseline branch: the first that applies.

    `failing`: a case fails. `slower`: a slowdown waits for a decision. `unknown`: a slowdown could
    have gone unseen. `steady`: none of these.
    """

    FAILING = "failing"
    SLOWER = "slower"
    UNKNOWN = "unknown"
    STEADY = "steady"


class Failing(Model):
    """A case that failed the last time that a testbed ran it on the baseline branch."""

    case: str
    ranks: int
    testbed: str
    testbed_name: str
    commit: str
    since: str  # the first commit of those that failed in a row
    result_id: int
    message: str


class Unknown(Model):
    """Why a slowdown could have gone unseen, and what would show it."""

    kind: Literal["no_results", "no_baseline", "stale", "noisy", "not_comparable", "mixed"]
    message: str
    remedy: str
    testbed: str | None = None
    result_id: int | None = None


class Status(Model):
    """The health of the baseline branch, with its failing cases, open slowdowns and unknowns.

    `commit` and `measured_at` are null if no result of the branch counts.
    """

    project: str
    branch: str
    health: Health
    headline: str
    commit: str | None  # the newest that was measured
    measured_at: datetime | None
    failing: list[Failing]
    open: list[StepOnMain]  # the slowdowns that wait for a decision, the costliest first
    unknown: list[Unknown]


def of_project(db: Session, project: Project) -> Status:
    """The baseline branch's health now, from stored verdicts and open steps. Writes nothing."""
    testbeds, branch = reports.of_project(db, project), project.baseline_branch
    failures = [each for testbed in testbeds for each in _failing(testbed)]
    steps = sorted(triage.listed(db, project, states=[State.NEW], slower=True), key=_cost)[::-1]
    unknown = [each for testbed in testbeds for each in _unknown(testbed)]
    if not testbeds:
        unknown = [_no_results(branch, branches.names(db, project.id))]
    if failures:
        verb = "fails" if len(failures) == 1 else "fail"
        health, headline = (
            Health.FAILING,
            f"{words.plural(len(failures), 'case')} {verb} on {branch}",
        )
    elif steps:
        health = Health.SLOWER
        headline = f"{words.plural(len(steps), 'open step')} made {branch} slower"
    elif unknown:
        health, headline = Health.UNKNOWN, _HEADLINES[unknown[0].kind].format(branch)
    else:
        health, headline = Health.STEADY, f"{branch} is steady"
    return Status(
        project=project.name,
        branch=branch,
        health=health,
        headline=headline,
        commit=testbeds[0].commit if testbeds else None,
        measured_at=testbeds[0].uploads[0] if testbeds else None,
        failing=failures,
        open=steps,
        unknown=unknown,
    )


def failing(db: Session, project: Project) -> list[Failing]:
    """The cases whose newest verdict on the baseline branch is a failure, testbed by testbed."""
    return [each for testbed in reports.of_project(db, project) for each in _failing(testbed)]


_HEADLINES = {
    "no_results": "No result from {} yet",
    "no_baseline": "{} has nothing to be compared with yet",
    "stale": "The results of {} are out of date",
    "noisy": "The results of {} are too noisy to tell",
    "not_comparable": "The newest results of {} cannot be compared",
    "mixed": "The trends of {} mix several jobs",
}


def _cost(step: StepOnMain) -> float:
    """For its case."""
    added = sum(origin.delta_ns for origin in step.origins if origin.change > 0)
    return (
        added / step.total_before_ns if step.total_before_ns and added else step.origins[0].change
    )


def _failing(testbed: TestbedReport) -> Iterator[Failing]:
    for case in testbed.cases:
        if case.newest.verdict == Verdict.FAILED:
            yield Failing(
                case=case.name,
                ranks=case.ranks,
                testbed=testbed.key,
                testbed_name=testbed.name,
                commit=case.newest.commit_sha,
                since=case.streak[-1].commit_sha,
                result_id=case.newest.result_id,
                message=case.newest.reason,
            )


def _no_results(branch: str, others: Sequence[str]) -> Unknown:
    others = [name for name in others if name != branch]
    if others:
        message = f"The baseline branch is {branch}, but the results are from {words.some(others)}."
        remedy = f"Choose the baseline branch in Settings, or upload a result from {branch}."
    else:
        message = f"No result from {branch} counts. It is what pull requests are compared with."
        remedy = f"Run `phasewatch run` and `phasewatch upload` in a checkout of {branch}."
    return Unknown(kind="no_results", message=message, remedy=remedy)


def _unknown(testbed: TestbedReport) -> Iterator[Unknown]:
    if testbed.is_silent:
        yield Unknown(
            kind="stale",
            message=f"{testbed.name} has not reported since {testbed.uploads[0]:%Y-%m-%d}.",
            remedy="Check that its job still runs. If the machine is gone, retire it on the "
            "Testbeds page.",
            testbed=testbed.key,
            result_id=testbed.result_id,
        )
        return
    orphans = [case for case in testbed.cases if case.newest.verdict == Verdict.NO_BASELINE]
    ran_before = (word.verdict != Verdict.FAILED for case in orphans for word in case.words[1:])
    if len(orphans) == len(testbed.cases) or any(ran_before):
        yield Unknown(
            kind="no_baseline",
            message=f"{testbed.name} has no earlier result to compare "
            f"{words.commit(testbed.commit)} with.",
            remedy="The next commit will have one, if its upload knows its ancestors. In a "
            "shallow clone, fetch more of them.",
            testbed=testbed.key,
            result_id=testbed.result_id,
        )
    for (name, ranks), differences in list(testbed.mixed.items())[:1]:
        yield Unknown(
            kind="mixed",
            message=f"On {testbed.name}, several jobs measure {_named(name, ranks)} "
            f"({words.clip(differences[0], 120)}). They share one trend, which can hide a "
            "slowdown of one of them.",
            remedy="Give each job a `testbed` label of its own, and then retire this testbed.",
            testbed=testbed.key,
            result_id=testbed.result_id,
        )
    unanswered = [
        (case, age) for case in testbed.cases if (age := _open_question(case)) is not None
    ]
    for verdict in _UNANSWERED:
        if alike := [(case, age) for case, age in unanswered if case.words[age].verdict == verdict]:
            yield _unanswered(testbed, *alike[0], len(alike) - 1)


def _open_question(case: CaseReport) -> int | None:
    """How many commits ago a verdict could not tell, if that still matters.

    It does at the newest commit; and where the case looked slower then and still does, until the
    search for steps has had enough commits. It never finds a step among a case's first few.
    """
    if case.newest.verdict in _UNANSWERED:
        return 0
    level = 1.0
    searched = len(case.words) >= FEWEST_COMMITS
    begins = case.words[-1].verdict == Verdict.NO_BASELINE
    for age, word in enumerate(case.words):
        if word.verdict != Verdict.REGRESSION:  # that has a step of its own
            level *= 1 + (word.change or 0)
        looked_slower = min(word.change or 0, level - 1) > _SUSPICIOUS
        # A case's first verdict is not comparable if its baseline had another rank count.
        if word.verdict == Verdict.NOT_COMPARABLE and not (word.change and case.words[age + 1 :]):
            return None
        is_early = begins and len(case.words[age + 1 :]) < LASTING
        is_unseen = not searched or age < LASTING or is_early
        if word.verdict in _UNANSWERED and looked_slower and is_unseen:
            return age
    return None


def _named(case: str, ranks: int) -> str:
    return words.at_ranks(words.clip(case, 80), ranks)


def _unanswered(testbed: TestbedReport, case: CaseReport, age: int, others: int) -> Unknown:
    word, streak = case.words[age], len(case.streak) if not age else 1
    name = _named(case.name, case.ranks)
    name += f" and {words.plural(others, 'other case')}" if others else ""
    commits = f"the last {streak} commits" if streak > 1 else words.commit(word.commit_sha)
    if word.verdict == Verdict.NOT_COMPARABLE:
        return Unknown(
            kind="not_comparable",
            message=f"On {testbed.name}, {name} could not be compared at {commits}.",
            remedy=word.reason,
            testbed=testbed.key,
            result_id=word.result_id,
        )
    before = case.words[min(age + streak, len(case.words) - 1)].commit_sha
    return Unknown(
        kind="noisy",
        message=f"On {testbed.name}, a slowdown of {name} is not ruled out at {commits}.",
        remedy=_QUIETER.format(words.commit(before)),
        testbed=testbed.key,
        result_id=word.result_id,
    )
