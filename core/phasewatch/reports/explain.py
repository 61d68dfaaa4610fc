"""The tests behind a verdict: one for the total, each finding and each near miss."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Evidence, Finding
from phasewatch.reports import phrases

LEGEND = (
    "An estimate is the difference of natural logarithms, head less baseline, with its standard "
    "error. p is the chance that noise alone goes as far in that direction. The threshold is this "
    "test's share of the false-alarm budget."
)
_MOST_TESTS, _MOST_CONTROLS = 40, 5
_TESTS = {
    "runs": "Student's t-test",
    "paired": "paired or Student's t-test",
    "lockstep": "paired t-test",
    "prior": "Welch's t-test with assumed noise between jobs",
    "history": "Welch's t-test with noise from history",
    "bound": "no test is possible",
}


class Explanation(NamedTuple):
    """One statistical test as plain text. The field names are the labels that reports show."""

    subject: str
    outcome: str
    test: str
    runs: str
    estimate: str
    p: str
    threshold: str
    controls: str


def explanations(case: CaseComparison, findings: Sequence[Finding]) -> Iterator[Explanation]:
    """The test of the total, then those of the findings and near misses that have evidence.

    Comparisons that an older release stored have none.
    """
    if case.evidence:
        yield _explanation("the total", "", case.evidence, case)
    told = [(finding, finding.kind.value) for finding in findings if finding.evidence]
    for finding, outcome in told[:_MOST_TESTS] + [(miss, "near miss") for miss in case.near_misses]:
        if finding.evidence:
            part = f" ({said})" if (said := phrases.part(finding)) else ""
            yield _explanation(phrases.place(finding) + part, outcome, finding.evidence, case)


def _explanation(subject: str, outcome: str, test: Evidence, case: CaseComparison) -> Explanation:
    name = "Yuen's trimmed t-test" if test.method == "slow calls" else _TESTS[case.noise or "runs"]
    runs = f"{case.base_runs} and {case.head_runs}"
    estimate = f"{test.estimate:+.4f}".replace("-", "−")
    if test.se is not None:
        estimate += f" ± {test.se:.4f}, {test.df:.3g} degrees of freedom"
    threshold = [f"{test.threshold:.2g}"] if test.p is not None else []
    if test.bound is not None:
        threshold.append(f"a factor of {math.exp(test.bound):.3g}")
    if test.exact:
        threshold.append("an exact count, which changed")
    return Explanation(
        subject=subject,
        outcome=outcome,
        test=f"{test.method}; {name}",
        runs=f"{runs}, with {words.plural(case.history, 'earlier result')}"
        if case.history
        else runs,
        estimate=estimate,
        p="unknown" if test.p is None else f"{test.p:.2g}",
        threshold=", or ".join(threshold),
        controls=_controls(test),
    )


def _controls(test: Evidence) -> str:
    named = [
        f"{weight:.2f} × {words.clip(path[-1], 40) if path else 'the median phase'}".replace(
            "-", "−", weight < 0
        )
        for path, weight in test.controls[:_MOST_CONTROLS]
    ]
    return ", ".join(named) + phrases.and_more(len(test.controls) - len(named), "phase") or "none"
