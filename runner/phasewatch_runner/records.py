"""What a case has yielded on one checkout, and the cases of a result that are made from it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from phasewatch.model.case import Case, Failure
from phasewatch.model.merge import merge, merge_cases
from phasewatch.model.moment import Moment
from phasewatch.model.profile import Profile
from phasewatch.model.result import Result
from phasewatch.model.run import Run, run_id
from phasewatch.model.warnings import CodedWarning, one_of_each
from phasewatch.readers.source import DEFAULT_CASE
from phasewatch_runner.github.step import run_page

_INTERRUPTED = Failure(kind="interrupted", message="The job was interrupted before its first run.")


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """All that the job knows of one run, and that its trace or table does not say."""

    case: str  # as the settings name it
    job: str
    round: int
    fingerprint: dict[str, str]
    tools: dict[str, str]
    is_table: bool  # rounded tables of two runs may be alike to the last digit
    warnings: list[CodedWarning]
    kept_trace: str | None
    # A program's own clock sees the waits of lockstep, so its metrics come from this other run.
    ordinary: Result | None


@dataclass
class Record:
    """What one case of the settings has yielded on one checkout: its runs, or its failure."""

    results: list[Result] = field(default_factory=list)  # one for each round
    failure: Failure | None = None
    fingerprint: dict[str, str] = field(default_factory=dict)
    repeats: int = 0  # of disturbed runs

    def add(self, read: Result, known: Circumstances) -> None:
        """Adds one round's result. Raises `PhasewatchError` for a run that is unlike the first."""
        cases = [_case(case, known) for case in read.cases]
        result = Result(testbed=read.testbed, policy=read.policy, cases=cases)
        merge([*self.results[:1], result])
        self.results.append(result)

    def cases(
        self, name: str, profiles: Mapping[str, Profile], tools: dict[str, str]
    ) -> list[Case]:
        """Each with all its runs. A test suite yields a case for each test.

        A failure keeps the `tools`, so that a job with others is not taken for its retry.
        """
        if self.failure or not self.results:
            return [Case(name=name, environment=tools, failure=self.failure or _INTERRUPTED)]
        by_name = defaultdict(list)
        for case in (case for result in self.results for case in result.cases):
            by_name[case.name].append(case)
        # A test that failed in one run has failed.
        merged = (
            next((c for c in own if c.failure), None) or merge_cases(own)
            for own in by_name.values()
        )
        return [case.model_copy(update={"profile": profiles.get(case.name)}) for case in merged]


def _case(read: Case, known: Circumstances) -> Case:
    return read.model_copy(
        update={
            "name": known.case if read.name == DEFAULT_CASE else read.name,
            "suite": None if read.name in (DEFAULT_CASE, known.case) else known.case,
            "fingerprint": known.fingerprint,
            "environment": read.environment | known.tools,
            "runs": [_run(run, read.name, known) for run in read.runs],
            "moment": read.moment and _linked(read.moment, known.kept_trace),
        }
    )


def _run(read: Run, case: str, known: Circumstances) -> Run:
    metrics = read.metrics
    if known.ordinary:
        twins = (run for other in known.ordinary.cases if other.name == case for run in other.runs)
        metrics = next((run.metrics for run in twins), {})
    return read.model_copy(
        update={
            "id": run_id(read.id, (known.job, known.round)) if known.is_table else read.id,
            "job": known.job,
            "round": known.round,
            "metrics": metrics,
            "warnings": one_of_each([*read.warnings, *known.warnings]),
        }
    )


def _linked(moment: Moment, trace: str | None) -> Moment:
    if not trace:
        return moment
    page = run_page()
    return moment.model_copy(update={"trace": trace, "url": page and f"{page}#artifacts"})
