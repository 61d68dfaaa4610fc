"""What the GitHub Action does: measure and report, close a set of jobs, or report for a fork."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from rich.text import Text

from phasewatch import words
from phasewatch.comparison.outcome import Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.github.client import GitHub
from phasewatch.github.review import Review
from phasewatch.github.roster import Roster
from phasewatch.model.base import MAX_NAME
from phasewatch.model.upload import JobNote, UploadContext
from phasewatch.reports import markdown, text, tree_text
from phasewatch.reports.markdown import Section
from phasewatch.reports.markup import prose
from phasewatch.verdicts import compare
from phasewatch_runner import git, sessions
from phasewatch_runner.against.sequential import settle
from phasewatch_runner.bisecting import scheduled
from phasewatch_runner.capture import secrets
from phasewatch_runner.config.loading import load
from phasewatch_runner.github import artifact, relay, step
from phasewatch_runner.github.access import connected, offers_oidc
from phasewatch_runner.github.destination import Destination, Measurement, Say, ToService
from phasewatch_runner.github.direct import Direct
from phasewatch_runner.github.event import Event
from phasewatch_runner.github.inputs import Inputs
from phasewatch_runner.project_api import ProjectApi
from phasewatch_runner.upload import Service
from phasewatch_runner.upload_context import find_context

Show = Callable[[Iterable[Text]], None]

_WITHOUT_THE_SERVICE = (
    "Dependabot's jobs get no Actions secrets, so this one measures the base too and reports "
    "without the service. To use it, store PHASEWATCH_TOKEN as a Dependabot secret as well."
)


def perform(say: Say, show: Show) -> int:
    """Does what the Action's inputs ask, and gives the exit status: 1 if `fail-on` applies, or 0.

    A `PhasewatchError` is put into an annotation and the job's summary, and then raised.
    """
    try:
        with connected() as github:
            return _Action(github, say, show).perform()
    except PhasewatchError as error:
        step.annotate("error", secrets.redacted(str(error)))
        step.summarise(f"### ❌ Failed\n\n{prose(secrets.redacted(str(error)))}")
        raise


class _Action:
    def __init__(self, github: GitHub | None, say: Say, show: Show) -> None:
        self._github, self._say, self._show = github, say, show
        self._inputs, self._event = Inputs.from_environment(), Event.from_environment()
        self._folder = Path(mkdtemp(prefix="phasewatch-", dir=os.environ.get("RUNNER_TEMP")))
        self._has_service = bool(os.environ.get("PHASEWATCH_URL", "").strip())
        self._is_relayed = self._event.fork and self._event.name == "pull_request"
        self._destination = self._choose_destination()

    def _choose_destination(self) -> Destination:
        if self._is_relayed:
            return artifact.ToArtifact(self._folder / "artifact")
        if self._has_service and self._event.by_dependabot and _is_locked_out():
            self._has_service = False
            step.annotate("warning", _WITHOUT_THE_SERVICE)
        if self._has_service:
            return ToService(Service.from_environment(), self._say)
        return Direct(self._github)

    def perform(self) -> int:
        if self._inputs.from_workflow:
            return self._conclude(self._relay(self._inputs.from_workflow))
        if not self._inputs.close:
            return self._conclude(self._measure_and_report())
        if not self._is_relayed:  # the workflow that reports for a fork closes its set
            placed = self._inputs.placed
            placed["job"] = relay.closer(placed["job"])
            context = find_context(None, **placed)
            self._destination.tell(relay.closing(self._inputs.close), context)
        return 0

    def _relay(self, workflow: str) -> list[Section]:
        if not self._event.finished_run or not self._github:
            raise PhasewatchError("`from-workflow` needs a workflow_run event, and a github-token.")
        policy = load(self._inputs.config).config.policy
        reporter = relay.Relay(self._github, self._destination, policy, self._say)
        return reporter.report(self._event.finished_run, workflow, self._inputs.quiet)

    def _measure_and_report(self) -> list[Section]:
        context = find_context(git.checked_out(Path.cwd()), **self._inputs.placed)
        with suppress(PhasewatchError):  # the service may be back when there is a result
            self._destination.tell(JobNote(state="started"), context)
        try:
            measurement = self._measure(context)
            section = self._destination.report(measurement, context) if measurement else None
        except PhasewatchError as error:
            said = words.clip(words.printable(secrets.redacted(str(error))), MAX_NAME)
            with suppress(PhasewatchError):
                self._destination.tell(JobNote(state="failed", message=said), context)
            raise
        if not measurement:
            self._say("no case depends on what changed, so there is no result")
            self._destination.tell(JobNote(state="skipped"), context)
            return []
        if self._inputs.bisect and self._event.name in scheduled.EVENTS and context.is_history:
            self._bisect(measurement)
        if section:
            return [section]
        self._show(tree_text.render(measurement.head))
        self._say("a fork's result is compared by the workflow that has `from-workflow`")
        failed = any(case.failure for case in measurement.head.cases)
        return [Section(compare(None, measurement.head))] if failed else []

    def _measure(self, context: UploadContext) -> Measurement | None:
        inputs = self._inputs
        project = sessions.labelled(load(inputs.config), inputs.testbed)
        base = context.base or context.parent
        proposed_on = None if context.is_history else base
        # History needs every case at every commit.
        changed = proposed_on if inputs.changed else None
        asked = inputs.interleave or inputs.lockstep
        two_sided = not self._has_service or (asked and not context.is_history)
        against = base if two_sided else None
        if needed := changed or against:
            _fetch(project.folder, needed)
        elif proposed_on:
            with suppress(PhasewatchError):  # it only tells which cases the base has
                git.fetch(project.folder, proposed_on)
        specs = sessions.choose(
            project, None, inputs.cases, inputs.tags, changed, inputs.lockstep, runs=inputs.runs
        )
        if changed and (doubt := sessions.doubts_of_paths(project)):
            step.annotate("warning", doubt)
        if not specs:
            return None
        result, traces = self._folder / "result.json", None
        step.output("result", result)
        if inputs.keep_traces:
            step.output("traces-path", traces := self._folder / "traces")
            step.output("traces-name", artifact.name_for("phasewatch-traces-", inputs.job_name))
        if not against:
            head = sessions.measure(project, specs, result, traces, self._say, proposed_on)
            return Measurement(head, None if self._has_service else compare(None, head))
        with sessions.two_sided(project, specs, against, (None, result), traces, self._say) as job:
            comparison = settle(job, inputs.budget, False, self._say)
        return Measurement(job.results()[-1], comparison)

    def _bisect(self, measurement: Measurement) -> None:
        if not self._has_service:
            step.annotate("warning", "`bisect` takes its steps from a service, and there is none.")
            return
        inputs, api = self._inputs, ProjectApi(Service.from_environment())
        project = sessions.labelled(load(inputs.config), inputs.testbed)
        specs = sessions.choose(project, None, [], [], None, inputs.lockstep, runs=inputs.runs)
        scheduled.bisect_open_steps(
            api, project, specs, measurement.head, inputs.bisect_budget, self._say, self._show
        )

    def _conclude(self, sections: list[Section]) -> int:
        if not sections:
            return 0
        for section in sections:
            self._show(text.render(section.comparison))
        verdict = Verdict.worst([section.comparison.verdict for section in sections])
        step.summarise(markdown.render(sections))
        step.output("verdict", verdict)
        step.output("report-url", sections[0].link or "")
        check = Review(self._event.commit or "HEAD", sections, Roster()).check()
        fails = {
            "never": False,
            "failed": verdict == Verdict.FAILED,
            "regression": check.conclusion == "failure",
        }[self._inputs.fail_on]
        if verdict.fails:
            step.annotate("error" if fails else "warning", check.title)
        return int(fails)


def _is_locked_out() -> bool:
    """Whether the job has no token, and no OIDC identity that the service accepts."""
    if os.environ.get("PHASEWATCH_TOKEN", "").strip():
        return False
    return not offers_oidc() or Service.from_environment().refuses_credentials()


def _fetch(folder: Path, sha: str) -> None:
    try:
        git.fetch(folder, sha)
    except git.Untrusted:
        raise
    except PhasewatchError as error:
        raise PhasewatchError(
            f"the base {words.commit(sha)} is not in the checkout, and {error}. Let "
            "actions/checkout keep its credentials, or give it `fetch-depth: 2`."
        ) from error
