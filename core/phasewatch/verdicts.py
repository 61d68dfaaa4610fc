"""Comparing two results: `comparison` finds the facts, and `reports` puts them into words."""

from collections.abc import Iterable, Mapping

from phasewatch.comparison.compare import facts_of
from phasewatch.comparison.outcome import Baseline, Comparison
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.reports.wording import worded


def compare(
    base: Result | None,
    head: Result,
    history: Iterable[Result] = (),
    policy: Policy | None = None,
    *,
    compare_unlike: bool = False,
    budget_shares: Mapping[str, float] | None = None,
    chosen: Mapping[str, Baseline] | None = None,
) -> Comparison:
    """Which phases of `head` changed since `base`, by how much, why, and how surely.

    `history` holds earlier results, oldest first; it tells how far timings move between jobs.
    Without `policy`, the baseline's thresholds judge and the head's aliases apply.
    `compare_unlike` overrides `not_comparable`. `budget_shares` is for a caller that looks at a
    case more than once: the share of its false-alarm budget that this look may spend. `chosen` is
    for one that took each case of `base` from a commit of its own, and says which.
    """
    return worded(
        facts_of(base, head, history, policy, compare_unlike, budget_shares or {}, chosen or {})
    )


def with_own_base(head: Result) -> Comparison:
    """Compare a result with the runs of its base that the same job measured and stored in it.

    Without such runs, each case that did not fail is `no_baseline`.
    """
    if not (own := head.against):
        return compare(None, head)
    base = Result(commit=own.commit, testbed=head.testbed, policy=own.policy, cases=own.cases)
    origin = Baseline(commit=own.commit.sha, wanted=own.commit.sha)
    chosen = {case.name: origin for case in own.cases}
    return compare(base, head, budget_shares=own.budget_shares, chosen=chosen)
