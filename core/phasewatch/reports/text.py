"""A comparison in a terminal. The verdict comes last, where a CI log ends."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding, Kind
from phasewatch.reports import assurance, functions, headlines, layers, phrases, terminal
from phasewatch.reports.differences import differences
from phasewatch.reports.explain import LEGEND, Explanation, explanations
from phasewatch.reports.terminal import Row, line, paragraph

_MARKS = {Kind.REGRESSION: "slower", Kind.IMPROVEMENT: "faster"}
_STYLES = {"regression": "red", "failed": "red", "improvement": "green", "unchanged": "green"}
_MOST_FINDINGS = 30


def render(comparison: Comparison, explain: bool = False) -> Iterator[Text]:
    """The report's lines: each case, the warnings, then the verdict. `explain` adds the tests."""
    facts = (phrases.commits(comparison), str(comparison.testbed), phrases.runs(comparison.cases))
    yield from paragraph(" · ".join(filter(None, facts)), "dim")
    warnings = list(comparison.warnings)
    cases_with = Counter(warning for case in comparison.cases for warning in case.warnings)
    for case in comparison.cases:
        findings = layers.collapsed([f for f in comparison.findings if f.case == case.name])
        yield line()
        yield from _case(case, findings)
        if explain:
            yield from _tests(case, findings)
        for each in case.other_warnings:
            named = each.model_copy(update={"message": f"{case.name}: {each.message}"})
            warnings.append(named if cases_with[each] < len(comparison.cases) else each)
        warnings += [warning for finding in findings for warning in finding.warnings]
    if explain:
        yield line()
        yield from paragraph(LEGEND, "dim")
    yield from terminal.warnings(warnings)
    yield line()
    style = None if headlines.is_qualified([comparison]) else _STYLES.get(comparison.verdict)
    yield from paragraph(headlines.headline([comparison]), f"bold {style or 'yellow'}")


def _case(case: CaseComparison, findings: Sequence[Finding]) -> Iterator[Text]:
    yield from paragraph(f"{case.name}: {case.verdict.replace('_', ' ')}", "bold")
    if total := phrases.total(case):
        yield from paragraph(f"total {total}")
    if case.metrics:
        yield from paragraph(phrases.metrics(case))
    for said in filter(
        None, [assurance.books(case, findings), assurance.looks_slower(case), assurance.reach(case)]
    ):
        yield from paragraph(said)
    if rows := list(_tree(case, findings)):
        yield line()
        yield from terminal.table(("phase", "wall", "change", "GPU", "change", ""), rows)
        if case.noise != "bound":
            yield from paragraph(f"{phrases.phase_table_caption(case)} ~ is no finding.", "dim")
    for finding in findings[:_MOST_FINDINGS]:
        if finding.kind in (Kind.ADDED, Kind.REMOVED):
            continue  # the tree says all that there is to say
        change, interval = phrases.change_and_interval(finding, case)
        yield line()
        mark, style = _MARKS.get(finding.kind, finding.kind), _STYLES.get(finding.kind, "")
        mark = finding.kind if finding.metric else mark
        yield from paragraph(
            f"{mark}: {phrases.place(finding)} {phrases.among(finding)}".strip(), style
        )
        said = f"{phrases.times_of_part(finding)}, {change}" + (
            f" (95% CI {interval})" if interval else ""
        )
        said = ", ".join(filter(None, [said, phrases.adjustment(finding)]))
        if finding.kind != Kind.RENAMED:  # a change of its time is a finding of its own
            yield from paragraph(said, indent=2)
        if finding.detail:
            yield from paragraph(f"{phrases.why(finding)}: {finding.detail}", indent=2)
        for said in functions.sentences(finding):
            yield from paragraph(said, indent=2)
    if len(findings) > _MOST_FINDINGS:
        yield line(f"… and {len(findings) - _MOST_FINDINGS:,} more; see --format json", "dim")


def _tests(case: CaseComparison, findings: Sequence[Finding]) -> Iterator[Text]:
    for subject, outcome, *facts in explanations(case, findings):
        yield line()
        yield from paragraph(f"test of {subject}: {outcome}".removesuffix(": "), "bold")
        for label, said in zip(Explanation._fields[2:], facts, strict=True):
            yield from paragraph(f"{label}: {said}", indent=2)


def _tree(case: CaseComparison, findings: Sequence[Finding]) -> Iterator[Row]:
    rows, folded = differences(case, findings[:_MOST_FINDINGS])
    for row in rows:
        kind = row.finding.kind if row.finding else None
        mark = _MARKS.get(kind, kind) if kind else "(below)" if row.inherits else "~"
        cells = ["  " * (len(row.path) - 1) + row.path[-1], *row.wall, *row.gpu, mark]
        yield cells, _STYLES.get(kind or "", "")
    if folded:
        yield [f"({words.plural(folded, 'smaller phase')})", "", "", "", "", "~"], "dim"
