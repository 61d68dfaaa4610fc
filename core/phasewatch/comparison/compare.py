"""Which cases of two results can be compared, and under which policy."""

from collections.abc import Iterable, Mapping, Sequence

from phasewatch.comparison import checks
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.case import judge
from phasewatch.comparison.common_ground import (
    on_common_ground,
    with_processes_alike,
    without_helpers,
)
from phasewatch.comparison.inheritance import precedence
from phasewatch.comparison.outcome import (
    Baseline,
    CaseComparison,
    Change,
    Comparison,
    Fact,
    Finding,
    Verdict,
)
from phasewatch.model import figures
from phasewatch.model.case import Case
from phasewatch.model.merge import changed_entries, unlike_runs
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.warnings import OF_SETTINGS, one_of_each
from phasewatch.stats import tuning

HISTORY_RESULTS = 20


def facts_of(
    base: Result | None,
    head: Result,
    history: Iterable[Result],
    policy: Policy | None,
    compare_unlike: bool,
    budget_shares: Mapping[str, float],
    chosen: Mapping[str, Baseline],
) -> Comparison:
    """`phasewatch.compare`, with the facts not yet put into words."""
    aliases = (policy or head.policy).case_aliases or []
    base, history = base and base.aliased(aliases), [each.aliased(aliases) for each in history]
    judging = policy or (base or head).policy.model_copy(update={"aliases": head.policy.aliases})
    if compare_unlike:
        judging = judging.model_copy(update={"compare_unlike": True})
    baselines = {case.name: case for case in base.cases} if base else {}
    earlier = [
        {case.name: case for case in result.cases}
        for result in history
        if not result.testbed.differences(head.testbed)
    ]
    testbeds = base.testbed.differences(head.testbed) if base else []

    cases, findings = [], []
    for case in head.cases:
        past = [found[case.name] for found in earlier if case.name in found]
        alpha = judging.false_alarms / len(head.cases) * budget_shares.get(case.name, 1)
        origin = chosen.get(case.name)
        doubts = [Fact.of("slow baseline")] if origin and origin.is_spike else []
        summary, found = _case(
            baselines.get(case.name), case, past, testbeds, judging, alpha, not policy, doubts
        )
        warning_facts = [*checks.of_baseline(origin), *summary.warning_facts]
        about = {"suite": case.suite, "setting": case.environment | case.fingerprint}
        known = {"baseline": origin, "warning_facts": warning_facts}
        cases.append(summary.model_copy(update=about | known))
        findings += found
    return Comparison(
        verdict=Verdict.worst([case.verdict for case in cases]),
        base=base.commit if base else None,
        head=head.commit,
        testbed=head.testbed,
        cases=cases,
        findings=sorted(findings, key=precedence),
        warning_facts=list(checks.of_results(base, head, not policy, bool(chosen))) if base else [],
    )


def _case(
    base: Case | None,
    head: Case,
    history: Sequence[Case],
    testbeds: list[str],
    policy: Policy,
    alpha: float,
    is_baselines_policy: bool,
    doubts: Sequence[Fact],
) -> tuple[CaseComparison, list[Finding]]:
    def unjudged(verdict: Verdict, *reasons: Fact) -> tuple[CaseComparison, list[Finding]]:
        return CaseComparison(
            name=head.name,
            verdict=verdict,
            reasons=list(reasons),
            base_runs=len(base.runs) if base else 0,
            head_runs=len(head.runs),
            ranks=head.ranks,
            total=Change(base_ns=base and figures.total_of(base), head_ns=figures.total_of(head)),
            warnings=head.warnings,
        ), []

    if head.failure:
        # A base without output was not run, or was refused together with the head.
        too = [Fact.of("both failed")] if base and base.failure and base.failure.output else []
        return unjudged(Verdict.FAILED, Fact.of("failed", names=[head.failure.message]), *too)
    if not base:
        return unjudged(Verdict.NO_BASELINE, Fact.of("no baseline"))
    if base.failure:
        return unjudged(
            Verdict.NO_BASELINE, Fact.of("baseline failed", names=[base.failure.message])
        )
    base, head = with_processes_alike(without_helpers(base, head), head)
    unlike = testbeds + _unlike(base, head)
    if unlike and not policy.compare_unlike:
        return unjudged(
            Verdict.NOT_COMPARABLE, Fact.of("unlike", names=unlike), _remedy(base, head)
        )
    for side, lost in (
        ("head", checks.lost_launches(head)),
        ("baseline", checks.lost_launches(base)),
    ):
        if lost > tuning.LOST_LAUNCHES and not policy.compare_unlike:
            return unjudged(Verdict.NOT_COMPARABLE, Fact.of("kernels lost", lost, names=[side]))

    before, after, *earlier = on_common_ground(base, head, _usable(history, base, head))
    table = AlignedRuns(before, after, earlier, policy.aliases)
    summary, findings = judge(table, policy, alpha, is_baselines_policy, doubts)
    warning_facts = [*checks.of_sides(base, head, unlike), *summary.warning_facts]
    lasting = (each for each in base.warnings if each.code not in OF_SETTINGS)
    warnings = one_of_each([*head.warnings, *lasting])
    return summary.model_copy(
        update={"warning_facts": warning_facts, "warnings": warnings}
    ), findings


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


def _remedy(base: Case, head: Case) -> Fact:
    """For sides that are unlike."""
    had, has = (all(run.gpu for run in case.runs) for case in (base, head))
    return Fact.of("GPU work missing" if had and not has else "unlike on purpose")


def _usable(history: Sequence[Case], base: Case, head: Case) -> list[Case]:
    """Earlier results that were measured like the baseline, and are not a side themselves."""
    own = {run.id for case in (base, head) for run in case.runs}
    usable = [
        case
        for case in history
        if case.runs and not unlike_runs(case, base) and own.isdisjoint(r.id for r in case.runs)
    ]
    return usable[-HISTORY_RESULTS:]
