"""Puts a comparison's facts into words: each finding's detail, each case's reason, all warnings."""

from phasewatch.comparison.outcome import CaseComparison, Comparison, Finding
from phasewatch.model.result import Commit
from phasewatch.reports.details import detail, launch
from phasewatch.reports.reasons import reason, warning


def worded(comparison: Comparison) -> Comparison:
    """A copy with each `detail`, `reason` and `launch` filled in, and its warnings worded."""
    return comparison.model_copy(
        update={
            "cases": [_case(case, comparison.base) for case in comparison.cases],
            "findings": list(map(_finding, comparison.findings)),
            "warning_facts": [],
            "warnings": [warning(fact) for fact in comparison.warning_facts],
        }
    )


def _case(case: CaseComparison, base: Commit | None) -> CaseComparison:
    warnings = [warning(fact, case.baseline, base) for fact in case.warning_facts]
    return case.model_copy(
        update={
            "reason": reason(case, base),
            "near_misses": list(map(_finding, case.near_misses)),
            "warning_facts": [],
            "warnings": [*warnings, *case.warnings],
        }
    )


def _finding(finding: Finding) -> Finding:
    return finding.model_copy(
        update={
            "detail": detail(finding),
            "kernels": [k.model_copy(update={"launch": launch(k)}) for k in finding.kernels],
            "warning_facts": [],
            "warnings": [warning(fact) for fact in finding.warning_facts],
        }
    )
