"""The sentences that all reports share. `name` quotes users' text for the medium."""

from collections import Counter
from collections.abc import Callable, Sequence

from phasewatch import words
from phasewatch.comparison.outcome import (
    CaseComparison,
    Cause,
    Change,
    Comparison,
    Finding,
    Kind,
    Verdict,
)
from phasewatch.model.result import Commit
from phasewatch.model.run import Part
from phasewatch.stats.tuning import RULED_OUT

Quote = Callable[[str], str]

VERDICTS = {
    Verdict.FAILED: "Failed",
    Verdict.REGRESSION: "Regression",
    Verdict.NOT_COMPARABLE: "Not comparable",
    Verdict.NO_BASELINE: "No baseline",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.IMPROVEMENT: "Improvement",
    Verdict.UNCHANGED: "No regression",
}
_CAUSES = {
    Cause.KERNEL: ("Slower kernel", "Faster kernel"),
    Cause.LAUNCHES: ("More launches", "Fewer launches"),
    Cause.MEMCPY: ("More copying", "Less copying"),
    Cause.SYNC: ("More waiting", "Less waiting"),
    Cause.COMMUNICATION: ("Communication", "Communication"),
    Cause.HOST: ("Host code", "Host code"),
    Cause.CALLS: ("More calls", "Fewer calls"),
    Cause.TAIL: ("Slower tail", "Faster tail"),
    Cause.UNMARKED: ("Unmarked code", "Unmarked code"),
}
_DOING: dict[Part | None, str] = {
    Part.COPY: "copying",
    Part.WAIT: "waiting for the GPU",
    Part.COMMUNICATION: "communicating",
}
AS_MEASURED = "Medians as measured; findings are corrected for noise that all phases share."
_NOISE = {
    "runs": "",
    "paired": ", interleaved in one job",
    "prior": ", from different jobs",
    "history": ", with noise from history",
    "bound": "",
}


def of_kind(comparisons: Sequence[Comparison], *kinds: Kind) -> list[Finding]:
    return [f for comparison in comparisons for f in comparison.findings if f.kind in kinds]


def headline(comparisons: Sequence[Comparison], name: Quote = str) -> str:
    verdict = Verdict.worst([comparison.verdict for comparison in comparisons])
    cases = [c for comparison in comparisons for c in comparison.cases if c.verdict == verdict]
    if verdict == Verdict.UNCHANGED:
        return VERDICTS[verdict]
    if verdict in (Verdict.REGRESSION, Verdict.IMPROVEMENT):
        return f"{VERDICTS[verdict]}: {gist(of_kind(comparisons, Kind(verdict)), name)}"
    first = min(cases, key=gravity)
    subject, rest = name(words.clip(first.name, 80)), and_more(len(cases) - 1, "case")
    said = subject + rest
    if verdict == Verdict.INCONCLUSIVE and _looks_slower(first):
        said = f"{subject} looks {first.total.change:,.0%} slower, with too little evidence{rest}"
    elif verdict == Verdict.INCONCLUSIVE:
        said = f"no regression found, but too little evidence for {said}"
    return f"{VERDICTS[verdict]}: {said}"


def _looks_slower(case: CaseComparison) -> bool:
    """By its whole interval, and by more than `unchanged` would allow."""
    return bool(case.noise != "bound" and case.total.ci and case.total.ci[0] > RULED_OUT)


def gravity(case: CaseComparison) -> tuple[int, bool]:
    """The case that a reader should see first is the least."""
    return list(Verdict).index(case.verdict), not _looks_slower(case)


def gist(findings: Sequence[Finding], name: Quote = str) -> str:
    first, *others = findings
    return f"{_subject(first, name)} {_predicate(first)}{and_more(len(others), 'finding')}"


def and_more(count: int, noun: str) -> str:
    return f", and {words.plural(count, f'more {noun}')}" if count else ""


def _subject(finding: Finding, name: Quote) -> str:
    if not finding.path:
        return f"{name(words.clip(finding.case, 80))} as a whole"
    return name(words.clip(words.path(finding.path[-2:]), 120))


def _predicate(finding: Finding) -> str:
    if finding.metric:
        direction = "higher" if finding.metric.head > finding.metric.base else "lower"
        return f"is {abs(finding.change or 0):,.0%} {direction}"
    if finding.relative_to == "case":
        return f"adds {words.duration(finding.delta_ns)}"
    size = abs(finding.change or 0)
    share = f"{size:,.0%}" if size >= 0.095 else f"{size:.1%}"
    if doing := _DOING.get(finding.part):
        return f"spends {share} {'more' if finding.delta_ns > 0 else 'less'} time {doing}"
    return f"is {share} slower" if finding.delta_ns > 0 else f"takes {share} less time"


def times(change: Change) -> str:
    if isinstance(change, Finding) and (metric := change.metric):
        return words.amount(metric.unit, metric.base, metric.head)
    known = [ns for ns in (change.base_ns, change.head_ns) if ns is not None]
    return words.duration(*known) if known else ""


def change_and_interval(change: Change, case: CaseComparison) -> tuple[str, str]:
    """No interval is shown where it would be only the noise bound."""
    if change.change is None:
        return "", ""
    of_case = " of the case" * (isinstance(change, Finding) and change.relative_to == "case")
    said = words.percent(change.change) + of_case
    if not change.ci or case.noise == "bound" or change.ci[0] == change.ci[1]:
        return said, ""
    return said, words.interval(change.ci)


def total(case: CaseComparison, strong: Quote = str) -> str:
    change, interval = change_and_interval(case.total, case)
    said = times(case.total) or "not measured"
    said += f", {strong(change)}" if change else ""
    said += f" (95% CI {interval})" if interval else ""
    said += f", after start-up of {times(case.startup)}" if case.startup else ""
    return said + (f"; phases are summed over {case.ranks:,} ranks" if case.ranks > 1 else "")


def metrics(case: CaseComparison) -> str:
    return "; ".join(f"{m.name} {words.amount(m.unit, m.base, m.head)}" for m in case.metrics)


def why(finding: Finding) -> str:
    if finding.metric:
        return "Worse" if finding.kind == Kind.REGRESSION else "Better"
    if finding.cause_is_unknown:
        return "Cause unknown"
    if finding.cause and finding.kind in (Kind.REGRESSION, Kind.IMPROVEMENT):
        return _CAUSES[finding.cause][finding.kind == Kind.IMPROVEMENT]
    return finding.kind.capitalize()


def assurance(case: CaseComparison) -> str:
    """Why a case has no answer and what would give one, or how far its answer goes."""
    if case.noise == "bound" or case.verdict not in (Verdict.UNCHANGED, Verdict.IMPROVEMENT):
        return case.reason
    if case.total.ci and case.total.ci[1] < RULED_OUT < (case.detectable or 0):
        return f"The runs are noisy, but rule out a {RULED_OUT:.0%} slowdown of the total."
    known = detectable(case)
    return f"A change under about {' or '.join(known)} could have been missed." if known else ""


def detectable(case: CaseComparison) -> list[str]:
    limits = {"the total": case.detectable, "a main phase": case.detectable_in_phase}
    return [f"{limit:.1%} of {of}" for of, limit in limits.items() if limit is not None]


def runs(cases: Sequence[CaseComparison]) -> str:
    judged = [case for case in cases if case.noise]
    if not judged:
        return ""
    counts = sorted({n for case in judged for n in (case.base_runs, case.head_runs)})
    said = words.plural(counts[-1], "run")
    said = said if len(counts) == 1 else f"{counts[0]} to {said}"
    kinds = {case.noise for case in judged}
    return f"{said} a side{_NOISE[judged[0].noise or 'runs'] if len(kinds) == 1 else ''}"


def commits(comparison: Comparison, name: Quote = str) -> str:
    def short(commit: Commit) -> str:
        return name(commit.short) + " with uncommitted changes" * commit.dirty

    if not comparison.head:
        return ""
    against = f" against {short(comparison.base)}" if comparison.base else ""
    return short(comparison.head) + against


def tally(cases: Sequence[CaseComparison]) -> str:
    counts = Counter(case.verdict for case in cases)
    said = [f"{counts[v]:,} {v.replace('_', ' ')}" for v in Verdict if counts[v]]
    return f"{words.plural(len(cases), 'case')}: {', '.join(said)}"
