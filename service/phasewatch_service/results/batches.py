"""Comparing a large result a few cases at a time, so that only their history is in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from phasewatch import words
from phasewatch.comparison.inheritance import precedence
from phasewatch.comparison.outcome import CaseComparison, Comparison, Verdict
from phasewatch.model.warnings import CodedWarning, WarningCode, one_of_each

_BATCH_BYTES = 60 * 10**6  # of memory, for the cases of the head
_MOST_OPENED, _MOST_OPENED_AT_ONCE = 900 * 10**6, 240 * 10**6  # beyond their baseline
_LONGEST_ANSWER = 48 * 10**6  # bytes of JSON
_ESSENTIAL = {"name", "suite", "verdict", "ranks", "total", "noise", "base_runs", "head_runs"}


@dataclass(frozen=True)
class Batch:
    """The names of the cases that are compared in one go, and what they may spend."""

    names: set[str]
    share: float  # of all cases, and so of the false-alarm budget
    allowance: int  # bytes of memory for further jobs and for history


def of(weights: Mapping[str, int]) -> list[Batch]:
    """Split cases into batches of bounded memory, in order. `weights` are their bytes in memory."""
    groups, weight = [set[str]()], 0
    for name, own in weights.items():
        if groups[-1] and weight + own > _BATCH_BYTES:
            groups, weight = [*groups, set()], 0
        groups[-1].add(name)
        weight += own
    allowance = min(_MOST_OPENED // len(groups), _MOST_OPENED_AT_ONCE)
    return [Batch(names, len(names) / len(weights), allowance) for names in groups]


def joined(parts: Sequence[Comparison]) -> Comparison:
    """One comparison of all their cases, cut short if it would be too long an answer."""
    cases = [case for part in parts for case in part.cases]
    whole = {
        "verdict": Verdict.worst(case.verdict for case in cases),
        "base": next((part.base for part in parts if part.base), None),
        "cases": cases,
        "findings": sorted((f for part in parts for f in part.findings), key=precedence),
        "warnings": one_of_each(warning for part in parts for warning in part.warnings),
    }
    return _bounded(parts[0].model_copy(update=whole) if parts[1:] else parts[0])


def _bounded(comparison: Comparison) -> Comparison:
    """Every case keeps its verdict. The gravest findings go first, and then cases' details."""
    left, findings, cases = _LONGEST_ANSWER // 2, [], []
    for finding in comparison.findings:
        if (left := left - len(finding.model_dump_json().encode())) < 0:
            break
        findings.append(finding)
    left, shortened = max(left, 0) + _LONGEST_ANSWER // 2, 0
    for case in comparison.cases:
        if (left := left - len(case.model_dump_json().encode())) < 0:
            brief = CaseComparison(**case.model_dump(include=_ESSENTIAL))
            case = brief.model_copy(update={"reason": words.clip(case.reason, 200)})
            shortened += 1
        cases.append(case)
    if not (dropped := len(comparison.findings) - len(findings)) and not shortened:
        return comparison
    lost = (
        f"{words.plural(dropped, 'finding')} and the details of {words.plural(shortened, 'case')}"
    )
    said = f"This comparison is so long that it leaves out {lost}. `phasewatch compare` has all."
    warnings = [*comparison.warnings, CodedWarning(code=WarningCode.TOO_LONG, message=said)]
    return comparison.model_copy(
        update={"findings": findings, "cases": cases, "warnings": warnings}
    )
