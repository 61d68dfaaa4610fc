"""The Action's `bisect`: after a scheduled measurement, finding the commits of open steps."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rich.text import Text

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Result
from phasewatch.reports.markup import prose
from phasewatch_runner import git
from phasewatch_runner.bisecting import report
from phasewatch_runner.bisecting.session import Interrupted, Say
from phasewatch_runner.bisecting.steps import ServiceStep, bisect_step
from phasewatch_runner.capture import secrets
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.github import step as workflow
from phasewatch_runner.project_api import ProjectApi

EVENTS = ("schedule", "workflow_dispatch")  # nobody waits for these


def bisect_open_steps(
    api: ProjectApi,
    project: LocalProject,
    specs: Sequence[Spec],
    measured: Result,
    budget_s: float,
    say: Say,
    show: Callable[[Iterable[Text]], None],
) -> None:
    """Bisects the service's open steps in the cases and testbed of `measured`, just uploaded.

    All share `budget_s`, and each outcome is shown and added to the job's summary.
    Trouble is a warning: it fails neither the job nor the next step's bisection.
    """
    deadline = time.monotonic() + budget_s
    try:
        steps = _waiting(api, measured)
    except PhasewatchError as error:
        _warn(f"nothing was bisected: {error}")
        return
    if not steps:
        say("no open step needs a bisection")
    suites = {case.name: case.suite or case.name for case in measured.cases}
    for number, step in enumerate(steps):
        if (left := deadline - time.monotonic()) <= 0:
            _warn(f"`bisect-budget` ended before {words.plural(len(steps) - number, 'step')}.")
            return
        say(f"step {step.id}, in {step.case}")
        own = [spec for spec in specs if spec.name == suites[step.case]]
        try:
            _fetch(project.folder, step)
            outcome = bisect_step(api, step, project, own, left, say)
        except Interrupted:
            raise
        except PhasewatchError as error:
            _warn(f"step {step.id} was not bisected: {error}")
            continue
        show(report.render(outcome))
        said = map(prose, [outcome.summary, *report.notes(outcome)])
        workflow.summarise("\n\n".join([f"### Bisection of step {step.id}", *said]))
        if outcome.stopped:
            _warn(f"the bisection of step {step.id} is unfinished, since {outcome.stopped}.")


def _waiting(api: ProjectApi, measured: Result) -> list[ServiceStep]:
    """Creep comes last, as it seldom has one culprit."""
    ranks = {case.name: case.ranks for case in measured.cases if case.runs}
    # What else is open, such as a case that fails, is no slower step.
    steps = [ServiceStep.of(each) for each in api.get("status")["open"] if each.get("slower")]
    waiting = [
        step
        for step in steps
        if step.suspects.count > 1 and step.bisection is None
        if step.case in ranks and step.was_seen_on(measured.testbed, ranks[step.case])
    ]
    return sorted(waiting, key=lambda step: step.shape == "creep")


def _fetch(folder: Path, step: ServiceStep) -> None:
    """actions/checkout gives one commit, unless it is asked for more."""
    good, bad, depth = step.suspects.good, step.suspects.bad, step.suspects.count + 1
    if git.is_shallow(folder) and not git.ask(folder, "merge-base", good, bad):
        git.ask(folder, "fetch", "--no-tags", f"--depth={depth}", "origin", bad)


def _warn(message: str) -> None:
    workflow.annotate("warning", secrets.redacted(message))
