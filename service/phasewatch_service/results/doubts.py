"""Saying which baseline was used, and what that leaves open."""

from collections.abc import Mapping

from phasewatch import words
from phasewatch.comparison.outcome import Baseline, CaseComparison, Comparison
from phasewatch.model.caveats import Caveat, Code

_NAMED_COMMITS = 5


def with_baselines(comparison: Comparison, chosen: Mapping[str, Baseline]) -> Comparison:
    cases = [
        _case(case, chosen[case.name]) if case.name in chosen else case for case in comparison.cases
    ]
    return comparison.model_copy(update={"cases": cases})


def _case(case: CaseComparison, baseline: Baseline) -> CaseComparison:
    command = f"`phasewatch run --against {words.commit(baseline.wanted)}`"
    warnings = [
        caveat.model_copy(
            update={"message": caveat.message.replace("`phasewatch run --against`", command)}
        )
        for caveat in case.warnings
    ]
    if baseline.stands_in:
        message = f"{_stand_in(baseline)} To measure the true base, run {command}."
        warnings.insert(0, Caveat(code=Code.STAND_IN, message=message))
    return case.model_copy(update={"baseline": baseline, "warnings": warnings})


def _stand_in(baseline: Baseline) -> str:
    wanted, used = words.commit(baseline.wanted), words.commit(baseline.commit)
    if not baseline.between:
        return (
            f"The base {wanted} was measured only as {used}, merged with commits that this "
            "change lacks. A finding may come from those."
        )
    named = ", ".join(map(words.commit, baseline.between[:_NAMED_COMMITS]))
    if len(baseline.between) > _NAMED_COMMITS:
        named += f" and {len(baseline.between) - _NAMED_COMMITS} more"
    return (
        f"The base {wanted} has no result, so its ancestor {used} stands in. A finding may come "
        f"from the {words.plural(len(baseline.between), 'commit')} between: {named}."
    )
