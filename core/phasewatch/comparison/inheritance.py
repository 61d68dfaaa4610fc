"""Where a source does not say which phase lies in which, a finding may only be another's echo."""

from collections import defaultdict
from collections.abc import Sequence

from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.common_ground import without_self_time
from phasewatch.comparison.outcome import Fact, Finding, Kind
from phasewatch.model.warnings import WarningCode

_MOST_SUSPECTS = 200
_LEEWAY = 1.25  # a long phase adds its own noise to what it inherits


def noting_inheritance(table: AlignedRuns, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with a warning on each that may only reflect a phase inside its own.

    A phase can hold only shorter ones, and inherits only a change that goes its own way.
    """
    with_children = without_self_time([table.base, table.head])
    flat = table.head.flat and not table.head.runs[0].columns.self_ns  # own times hold no others
    if not flat and not with_children:
        return list(findings)
    changes = [f for f in findings if f.path and f.kind in (Kind.REGRESSION, Kind.IMPROVEMENT)]
    suspects = sorted(changes, key=lambda finding: -abs(finding.delta_ns))[:_MOST_SUSPECTS]

    def noted(finding: Finding) -> Finding:
        if not finding.path or not (flat or finding.path in with_children):
            return finding
        inner = [
            other.path
            for other in suspects
            if other.kind == finding.kind
            and (table.head.flat or other.path[: len(finding.path)] == finding.path)
            and (other.head_ns or 0) < (finding.head_ns or 0)
            and abs(other.delta_ns) <= 2 * abs(finding.delta_ns)
        ]
        if not inner:
            return finding
        fact = Fact.of(WarningCode.MAYBE_INHERITED, paths=[finding.path, *inner])
        return finding.model_copy(update={"warning_facts": [*finding.warning_facts, fact]})

    return list(map(noted, findings))


def _may_inherit(finding: Finding) -> bool:
    codes = [fact.kind for fact in finding.warning_facts] + [each.code for each in finding.warnings]
    return WarningCode.MAYBE_INHERITED in codes


def precedence(finding: Finding) -> tuple[int, bool, bool, float]:
    """The sort key of findings in every report: by kind, then the largest change first.

    Within a kind, those that may be inherited or are hidden behind other work come last.
    """
    return (
        list(Kind).index(finding.kind),
        _may_inherit(finding),
        finding.is_hidden,
        -abs(finding.delta_ns),
    )


def inherited(findings: Sequence[Finding]) -> set[int]:
    """The places of those that may be inherited, where the others are large enough for that."""
    explained: dict[tuple[str, Kind], float] = defaultdict(float)
    for finding in findings:
        if finding.path and not _may_inherit(finding):
            explained[finding.case, finding.kind] += abs(finding.delta_ns)
    return {
        place
        for place, finding in enumerate(findings)
        if _may_inherit(finding)
        and abs(finding.delta_ns) <= _LEEWAY * explained[finding.case, finding.kind]
    }
