"""Comparing two results: which cases can be compared, and under which policy."""

from collections.abc import Iterable, Mapping, Sequence

from phasewatch.comparison import sides
from phasewatch.comparison.common_ground import on_common_ground
from phasewatch.comparison.inheritance import precedence
from phasewatch.comparison.judge import Judge
from phasewatch.comparison.outcome import (
    Baseline,
    CaseComparison,
    Change,
    Comparison,
    Finding,
    Verdict,
)
from phasewatch.comparison.table import Table
from phasewatch.model import figures
from phasewatch.model.case import Case
from phasewatch.model.caveats import one_of_each
from phasewatch.model.merge import changed_entries, unlike_runs
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result

HISTORY_RESULTS = 20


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
    history = list(history)
    judging = policy or (base or head).policy.model_copy(update={"aliases": head.policy.aliases})
    baselines = {case.name: case for case in base.cases} if base else {}
    earlier = [
        {case.name: case for case in result.cases}
        for result in history
        if not result.testbed.differences(head.testbed)
    ]
    if compare_unlike:
        judging = judging.model_copy(update={"compare_unlike": True})
    testbeds = base.testbed.differences(head.testbed) if base else []

    cases, findings = [], []
    for case in head.cases:
        past = [found[case.name] for found in earlier if case.name in found]
        alpha = judging.false_alarms / len(head.cases) * (budget_shares or {}).get(case.name, 1)
        before, origin = baselines.get(case.name), (chosen or {}).get(case.name)
        summary, found = _case(before, case, past, testbeds, judging, alpha, origin)
        caveats = [*sides.stand_in(origin), *summary.warnings]
        about = {"suite": case.suite, "baseline": origin, "warnings": caveats}
        cases.append(summary.model_copy(update=about))
        findings += found
    warnings = list(sides.policy_change(base.policy, head.policy)) if base and not policy else []
    return Comparison(
        verdict=Verdict.worst([case.verdict for case in cases]),
        base=base.commit if base else None,
        head=head.commit,
        testbed=head.testbed,
        cases=cases,
        findings=sorted(findings, key=precedence),
        warnings=[*warnings, *(sides.cases_gone(base, head) if base else ())],
    )


def with_own_base(head: Result) -> Comparison:
    """For a result that was measured in turn with its base; for any other, `no_baseline`."""
    if not (own := head.against):
        return compare(None, head)
    base = Result(commit=own.commit, testbed=head.testbed, policy=own.policy, cases=own.cases)
    origin = Baseline(commit=own.commit.sha, wanted=own.commit.sha)
    chosen = {case.name: origin for case in own.cases}
    return compare(base, head, budget_shares=own.budget_shares, chosen=chosen)


def _case(
    base: Case | None,
    head: Case,
    history: Sequence[Case],
    testbeds: list[str],
    policy: Policy,
    alpha: float,
    origin: Baseline | None,
) -> tuple[CaseComparison, list[Finding]]:
    if head.failure:
        return _unjudged(Verdict.FAILED, head.failure.message, base, head), []
    if not base or base.failure:
        reason = "It failed in the baseline." if base else "The baseline has no result for it."
        return _unjudged(Verdict.NO_BASELINE, reason, base, head), []
    unlike = "; ".join(testbeds + _unlike(base, head))
    if unlike and not policy.compare_unlike:
        reason = f"The sides differ in {unlike}. To compare them anyway, use --compare-unlike."
        return _unjudged(Verdict.NOT_COMPARABLE, reason, base, head), []

    before, after, *earlier = on_common_ground(base, head, _usable(history, base, head))
    judge = Judge(Table(before, after, earlier, policy.aliases), policy, alpha)
    summary = judge.summary()
    doubts = sides.measured_unlike(base, head, unlike, origin)
    warnings = [*doubts, *summary.warnings, *head.warnings, *base.warnings]
    return summary.model_copy(update={"warnings": one_of_each(warnings)}), judge.findings


def _unlike(base: Case, head: Case) -> list[str]:
    def facts(case: Case) -> dict[str, str]:
        with_gpu = {run.gpu is not None for run in case.runs}
        gpu = (
            "partly missing" if len(with_gpu) > 1 else "present" if True in with_gpu else "missing"
        )
        # A source that never has GPU data is not missing it.
        return {"ranks": str(case.ranks)} | (
            {"GPU data": gpu} if base.source == head.source else {}
        )

    changed = changed_entries(facts(base), facts(head))
    return changed + changed_entries(base.fingerprint, head.fingerprint)


def _usable(history: Sequence[Case], base: Case, head: Case) -> list[Case]:
    """Earlier results that were measured like the baseline, and are not a side themselves."""
    own = {run.id for case in (base, head) for run in case.runs}
    usable = [
        case
        for case in history
        if case.runs and not unlike_runs(case, base) and own.isdisjoint(r.id for r in case.runs)
    ]
    return usable[-HISTORY_RESULTS:]


def _unjudged(verdict: Verdict, reason: str, base: Case | None, head: Case) -> CaseComparison:
    return CaseComparison(
        name=head.name,
        verdict=verdict,
        reason=reason,
        base_runs=len(base.runs) if base else 0,
        head_runs=len(head.runs),
        total=Change(base_ns=base and figures.total_of(base), head_ns=figures.total_of(head)),
        warnings=head.warnings,
    )
