"""Adding runs until the verdict is settled, in a few looks that share the false-alarm budget."""

import time
from collections.abc import Callable

from phasewatch.comparison.outcome import Comparison, Verdict
from phasewatch.model.base import MAX_RUNS
from phasewatch.verdicts import compare
from phasewatch_runner.job import Job

# At each look: how many times the case's own number of runs, and the share of the budget.
_LOOKS = ((1, 0.5), (2, 0.25), (4, 0.25))


def settle(
    job: Job, budget_s: float, compare_unlike: bool, say: Callable[[str], None]
) -> Comparison:
    """A case keeps the verdict of the look that settled it. The first look is always completed."""
    deadline, unsettled = time.monotonic() + budget_s, list(job.specs)
    for look, (factor, share) in enumerate(_LOOKS):
        for spec in unsettled:
            before = job.rounds_done(spec)
            job.measure(
                spec, min(factor * spec.settings.runs, MAX_RUNS), deadline if look else None
            )
            if not look or job.rounds_done(spec) > before:
                job.budget_shares |= dict.fromkeys(job.cases_of(spec), share)
        base, head = map(job.result, job.checkouts)
        comparison = compare(
            base, head, compare_unlike=compare_unlike, budget_shares=job.budget_shares
        )
        doubtful = {case.name for case in comparison.cases if case.verdict == Verdict.INCONCLUSIVE}
        unsettled = [spec for spec in unsettled if doubtful & job.cases_of(spec)]
        if not unsettled or look == len(_LOOKS) - 1:
            break
        if time.monotonic() > deadline:
            say("the --budget ended before every case was settled")
            break
        say(f"not settled yet: {', '.join(spec.name for spec in unsettled)}")
    return comparison
