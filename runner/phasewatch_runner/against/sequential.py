"""Adding runs until the verdict is settled, in a few looks that share the false-alarm budget."""

import time
from collections.abc import Callable

from phasewatch.comparison.outcome import CaseComparison, Comparison, Verdict
from phasewatch.model.base import MAX_RUNS
from phasewatch.stats.tuning import FEW_RUNS
from phasewatch.verdicts import compare
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.explaining.explainer import explain_findings
from phasewatch_runner.job import Job

# At each look: how many times the case's own number of runs, and the share of the budget.
_LOOKS = ((1, 0.5), (2, 0.25), (4, 0.25))
# Lockstep seldom needs more runs, so all its other looks get the least that a result may carry.
_SMALL_SHARE = 0.1


def settle(
    job: Job,
    budget_s: float,
    compare_unlike: bool,
    say: Callable[[str], None],
    explain: bool = True,
) -> Comparison:
    """Measures both sides, adds runs while a case's verdict is in doubt, and compares them.

    A case keeps the verdict of the look that settled it. `budget_s` only limits extra runs.
    With `explain`, stack samples then name the code behind the findings.
    """

    def compared() -> Comparison:
        base, head = map(job.result, job.checkouts)
        return compare(base, head, compare_unlike=compare_unlike, budget_shares=job.budget_shares)

    deadline, unsettled = time.monotonic() + budget_s, list(job.specs)
    while True:
        for spec in unsettled:
            _measure_to_next_look(job, spec, deadline)
        comparison = compared()
        cases = {case.name: case for case in comparison.cases}
        unsettled = [
            spec
            for spec in unsettled
            if _next_look(job, spec)
            and any(_is_in_doubt(cases[name], spec) for name in job.cases_of(spec) & cases.keys())
        ]
        if unsettled and time.monotonic() > deadline:
            early = [spec for spec in unsettled if job.rounds_done(spec) < spec.settings.runs]
            if early != unsettled:
                say("the --budget ended before every case was settled")
            unsettled = early
        if not unsettled:
            return compared() if explain and explain_findings(job, comparison) else comparison
        say(f"not settled yet: {', '.join(spec.name for spec in unsettled)}")


def _is_in_doubt(case: CaseComparison, spec: Spec) -> bool:
    """Stopping takes more than the usual all-clear, and stopping early in lockstep still more.

    Where data is lacking, more runs can give no all-clear, but may still prove a regression.
    """
    if case.verdict not in (Verdict.UNCHANGED, Verdict.IMPROVEMENT) and not case.lacks_data:
        return case.verdict == Verdict.INCONCLUSIVE
    if case.noise == "lockstep" and case.head_runs < spec.settings.runs:
        return case.leans_slower or not case.ruled_out
    return case.leans_slower or case.could_hide_slowdown


def _next_look(job: Job, spec: Spec) -> tuple[int, float] | None:
    """Its number of runs, and its share of the budget."""
    runs = spec.settings.runs
    looks = [(min(factor * runs, MAX_RUNS), share) for factor, share in _LOOKS]
    if job.is_in_lockstep(spec):
        sizes = {n for n in (FEW_RUNS, runs // 2) if FEW_RUNS <= n < runs} | {n for n, _ in looks}
        most = round(1 - _SMALL_SHARE * (len(sizes) - 1), 2)
        looks = [(n, most if n == runs else _SMALL_SHARE) for n in sorted(sizes)]
    return next((look for look in looks if look[0] > job.rounds_done(spec)), None)


def _measure_to_next_look(job: Job, spec: Spec, deadline: float) -> None:
    before, in_lockstep = job.rounds_done(spec), job.is_in_lockstep(spec)
    if not (look := _next_look(job, spec)):
        return
    rounds, share = look
    job.measure(spec, rounds, deadline if before >= spec.settings.runs else None)
    if job.is_in_lockstep(spec) != in_lockstep:
        _measure_to_next_look(job, spec, deadline)
    elif not before or job.rounds_done(spec) > before:
        job.budget_shares |= dict.fromkeys(job.cases_of(spec), share)
