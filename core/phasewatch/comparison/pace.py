"""Saying so where the witnesses put a finding far from the time that was measured."""

import math
from collections.abc import Sequence
from statistics import median

from phasewatch.comparison.estimate import ratio
from phasewatch.comparison.outcome import Finding, Kind
from phasewatch.comparison.series import Series
from phasewatch.comparison.table import Table
from phasewatch.model.caveats import Caveat, Code

_NOTABLE = math.log(1.1)


def noting_pace(table: Table, tested: Sequence[Series], findings: list[Finding]) -> list[Finding]:
    timed = {(s.row, s.part): s for s in tested if s.base_ns and s.head_ns}
    told = {table.row_of(finding.path) for finding in findings}
    others = [series for series in timed.values() if series.row not in told]
    pace = {
        part: median(math.log(s.head_ns / s.base_ns) for s in others if s.part == part)
        for part in {series.part for series in others}
    }

    def noted(finding: Finding) -> Finding:
        own = finding.part and timed.get((table.row_of(finding.path), finding.part))
        if not (own and finding.path and finding.kind in (Kind.REGRESSION, Kind.IMPROVEMENT)):
            return finding
        shift = pace.get(own.part, 0)
        # A finding that sums several phases, or is of one rank, has no one series to differ from.
        if abs(shift) < _NOTABLE or not finding.head_ns or finding.base_ns != round(own.base_ns):
            return finding
        if math.log(own.head_ns / finding.head_ns) / shift < 0.5:
            return finding
        caveat = Caveat(
            code=Code.OTHER_PACE,
            message=f"The other phases took about {abs(ratio(shift)):.0%} "
            f"{'more' if shift > 0 else 'less'} time than in the baseline. Findings are sized "
            "against them, and so differ from the times as measured.",
        )
        return finding.model_copy(update={"warnings": [*finding.warnings, caveat]})

    return list(map(noted, findings))
