"""The one line that a reader sees first: the worst verdict, its main reason, and any caveat."""

from collections.abc import Sequence

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Kind, Verdict
from phasewatch.model.warnings import WarningCode
from phasewatch.reports import phrases
from phasewatch.reports.phrases import Quote

_DOUBTS: dict[str, str] = {
    WarningCode.BASELINE_OUTLIER: "the baseline of {} is in doubt",
    WarningCode.JOBS_DISAGREE: "the jobs that measured {} disagree",
    "repeated capture": "only the first call of the capture range of {} was measured",
    "settings changed": "the edit of the settings of {} was not measured",
    "shared install": "both sides of {} ran with the same installed files",
    "shared system": "both sides of {} ran on one system, which this change edits",
    "unlike installs": "the sides of {} ran with different packages",
    "stale build": "{} ran a build that may be out of date",
    "slow baseline": "the baseline of {} is in doubt",
    "never ended": "a range of {} never ended",
    "events lost": "the trace of {} has lost events",
    "trace damaged": "nsys could not read a trace of {} whole",
    "worker crashed": "a part of {} seems to have crashed",
    "times missing": "some runs of {} lack a phase",
    "range gone": "{} has lost a range, which may hide a slowdown",
    "machine faster": "a faster machine may hide a slowdown in {}",
}
# With these doubts, a gain is probably an artefact.
_FAKING_GAINS = {
    "never ended",
    "events lost",
    "trace damaged",
    "machine faster",
    "slow baseline",
    "worker crashed",
}
_UNJUDGED_SLOWDOWNS: dict[str, str] = {
    WarningCode.SLOWER_CALLS: "{} makes fewer and slower calls",
    WarningCode.OUTSIDE_SLOWER: "{} is slower outside its ranges",
    WarningCode.OUTSIDE_LOOKS_SLOWER: "{} may be slower outside its ranges",
    WarningCode.LONGER_WARMUP: "{} takes longer to warm up",
    WarningCode.STARTUP_CHANGED: "the start-up of {} is slower",
}


def headline(comparisons: Sequence[Comparison], name: Quote = str) -> str:
    """The worst verdict and its main reason, in one line: `Regression: rhs is 12% slower`."""
    verdict = Verdict.worst([comparison.verdict for comparison in comparisons])
    cases = [c for comparison in comparisons for c in comparison.cases if c.verdict == verdict]
    label = phrases.VERDICTS[verdict]
    if verdict == Verdict.UNCHANGED:
        return label + _caveat(comparisons, name)
    if verdict == Verdict.IMPROVEMENT:
        gains = phrases.of_kind(comparisons, Kind.IMPROVEMENT)
        return f"{label}: {phrases.gist(gains, name)}{_caveat(comparisons, name)}"
    if verdict == Verdict.REGRESSION:
        doubt = " in doubt" if is_qualified(comparisons) else ""
        return f"{label}{doubt}: {_slowdown(comparisons, cases, name)}"
    first, rest = min(cases, key=phrases.gravity), phrases.and_more(len(cases) - 1, "case")
    if verdict == Verdict.INCONCLUSIVE:
        return f"{label}: {_doubt(comparisons, first, name)}{rest}"
    return f"{label}: {_named(first, name)}{rest}{_other_news(comparisons, name)}"


def is_qualified(comparisons: Sequence[Comparison]) -> bool:
    """Whether the verdict is a regression in doubt, or an all-clear that has a caveat."""
    verdict = Verdict.worst([comparison.verdict for comparison in comparisons])
    cases = [case for comparison in comparisons for case in comparison.cases]
    if verdict == Verdict.REGRESSION:
        return all(case.in_doubt for case in cases if case.verdict == verdict)
    is_all_clear = verdict in (Verdict.UNCHANGED, Verdict.IMPROVEMENT)
    return is_all_clear and has_caveat(comparisons)


def has_caveat(comparisons: Sequence[Comparison]) -> bool:
    """Whether the verdict leaves out a slowdown, or a case that the baseline has."""
    return bool(_caveat(comparisons, str))


def _named(case: CaseComparison, name: Quote) -> str:
    return name(words.clip(case.name, 80))


def _caveat(comparisons: Sequence[Comparison], name: Quote) -> str:
    for case in (case for comparison in comparisons for case in comparison.cases):
        for code in case.unjudged_slowdowns:
            return f", but {_UNJUDGED_SLOWDOWNS[code].format(_named(case, name))}"
    is_partial = any(comparison.has_lost_cases for comparison in comparisons)
    return ", but not every case of the baseline was measured" if is_partial else ""


def _slowdown(
    comparisons: Sequence[Comparison], cases: Sequence[CaseComparison], name: Quote
) -> str:
    """A far larger suspect comes before the finding."""
    found = phrases.of_kind(comparisons, Kind.REGRESSION)
    suspects = (miss for case in cases for miss in phrases.suspects(case))
    suspect = max(suspects, key=lambda miss: miss.exposed_ns, default=None)
    if suspect and not found[0].metric and suspect.exposed_ns > 2 * found[0].exposed_ns:
        return f"{phrases.suspicion(suspect, name)}, though unproven; {phrases.gist(found, name)}"
    return phrases.gist(found, name)


def _doubt(comparisons: Sequence[Comparison], case: CaseComparison, name: Quote) -> str:
    kinds, subject = [reason.kind for reason in case.reasons], _named(case, name)
    gains = [f for f in phrases.of_kind(comparisons, Kind.IMPROVEMENT) if f.case == case.name]
    is_gain = gains and _FAKING_GAINS.isdisjoint(kinds)
    opening = f"{phrases.gist(gains[:1], name)}, but " if is_gain else ""
    if doubt := next(filter(None, map(_DOUBTS.get, kinds)), None):
        return opening + doubt.format(subject)
    if phrases.looks_slower(case):
        return f"{opening}{_suspicion(case, name)}, with too little evidence"
    if is_gain:
        return f"{opening}a slowdown elsewhere in {subject} is not ruled out"
    return f"no regression found, but too little evidence for {subject}"


def _suspicion(case: CaseComparison, name: Quote) -> str:
    if suspects := phrases.suspects(case):
        return phrases.suspicion(suspects[0], name)
    by = f"{phrases.share(case.total.change)} " if case.total.change else ""  # a table has none
    return f"{_named(case, name)} looks {by}slower"


def _other_news(comparisons: Sequence[Comparison], name: Quote) -> str:
    """A case that could not be compared must not hide another that is slower."""
    if found := phrases.of_kind(comparisons, Kind.REGRESSION):
        return f"; {phrases.gist(found, name)}"
    for case in (case for comparison in comparisons for case in comparison.cases):
        if case.verdict == Verdict.INCONCLUSIVE and phrases.looks_slower(case):
            return f"; {_suspicion(case, name)}, with too little evidence"
    return ""
