"""One case in the folded part of the comment: its phase tree, lesser findings and warnings."""

from collections.abc import Iterator, Sequence

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Finding, Kind, Verdict
from phasewatch.model.warnings import CodedWarning
from phasewatch.reports import phrases
from phasewatch.reports.differences import differences
from phasewatch.reports.markup import code, prose, row, strong

_ANSWERED = (Verdict.REGRESSION, Verdict.IMPROVEMENT, Verdict.UNCHANGED)


def heading(case: CaseComparison, is_told: bool) -> str:
    """The case's name and verdict, with its total or its reason unless that `is_told` elsewhere."""
    said = phrases.total(case) if case.verdict in _ANSWERED else prose(case.reason)
    verdict = f"**{code(case.name)}**: {case.verdict.replace('_', ' ')}."
    return verdict if is_told or not said else f"{verdict} {said}"


def blocks(
    case: CaseComparison,
    findings: Sequence[Finding],
    among_others: bool,
    told: Sequence[CodedWarning],
) -> Iterator[str]:
    """The case's paragraphs of Markdown, some perhaps empty. Warnings in `told` are left out."""
    rows, folded = differences(case, findings[:20])
    if rows and (findings or not among_others):
        gpu = any(phase.gpu[0] for phase in rows)
        header = ("Phase", "Wall", "Change", *(("GPU", "Change") if gpu else ()), "")
        lines = [row(*header), "|---|" + "--:|" * (len(header) - 2) + "---|"]
        for phase in rows:
            mark = (
                strong(phase.finding.kind)
                if phase.finding
                else "see below"
                if phase.inherits
                else "~"
            )
            name = "&emsp;" * (len(phase.path) - 1) + code(phase.path[-1], 80)
            lines.append(row(name, *phase.wall, *(phase.gpu if gpu else ()), mark))
        yield "\n".join(lines)
        left_out = f"; {words.plural(folded, 'smaller phase')} left out" if folded else ""
        yield f"{phrases.phase_table_caption(case)} `~` is no finding{left_out}."
    notes = [
        f"{phrases.why(f)}: {code(phrases.place(f))} {_about(f)}".strip()
        for f in findings
        if f.kind not in (Kind.REGRESSION, Kind.IMPROVEMENT)
    ]
    notes = notes[:10] + ([prose(phrases.metrics(case))] if case.metrics else [])
    yield listed(notes, [warning for warning in case.other_warnings if warning not in told])


def _about(finding: Finding) -> str:
    return ", ".join(filter(None, [phrases.among(finding), prose(finding.detail)]))


def listed(notes: Sequence[str], warnings: Sequence[CodedWarning]) -> str:
    """A Markdown list of the notes, which are not escaped, and then the first ten warnings."""
    said = [f"{code(warning.code)}: {prose(warning.message)}" for warning in warnings[:10]]
    return "\n".join(f"- {note}" for note in (*notes, *said))
