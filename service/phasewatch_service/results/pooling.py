"""Adding up the runs of one commit, and keeping a comparison's tables to a bounded size."""

from collections.abc import Sequence

from phasewatch.model.base import MAX_PHASES, MAX_RUNS, PhasePath
from phasewatch.model.case import Case
from phasewatch.model.merge import merge_cases, unlike_runs
from phasewatch.model.result import Result

MOST_POOLED = 100  # uploads of one commit

_SPARSEST = 4  # times the figures that jobs hold: the largest table that they may be pooled in
_MOST_CELLS = 2_000_000  # of one side: its runs, times the phases of both sides
_FEWEST_RUNS = 10


def pooled(attempts: Sequence[Case], like: Case | None = None) -> Case:
    """One case with the runs of those `attempts` (oldest first) that were measured alike.

    Where they differ, the latest of those most like `like` decides which. An earlier job is left
    out if the runs or the phases would become too many.
    """

    def unlikeness(case: Case) -> tuple[bool, ...]:
        if not like:
            return ()
        return (
            case.ranks != like.ranks,
            case.fingerprint != like.fingerprint,
            bool(unlike_runs(case, like)),
        )

    chosen = min(reversed(attempts), key=unlikeness)
    if not chosen.runs or len(attempts) == 1:
        return chosen
    alike, paths, runs, cells = list[Case](), set[PhasePath](), 0, 0
    for case in reversed(attempts):
        if case.runs and not unlike_runs(case, chosen):
            joined, more = paths.union(case.phases.paths), runs + len(case.runs)
            filled = cells + len(case.runs) * len(case.phases.name)
            if more <= MAX_RUNS and len(joined) <= min(MAX_PHASES, _SPARSEST * filled / more):
                alike.insert(0, case)
                paths, runs, cells = joined, more, filled
    return merge_cases(alike)


def fitted(base: Result | None, head: Result, share: float) -> tuple[Result | None, Result]:
    """Both sides with only their newest runs, where runs times phases would be too large a table.

    `share` is the part of the whole comparison that these cases are.
    """
    if not base:
        return base, head
    phases = {case.name: len(case.phases.name) for case in head.cases}
    rows = sum(max(phases.get(case.name, 0), len(case.phases.name)) for case in base.cases)
    most = max(int(_MOST_CELLS * share) // max(rows, 1), _FEWEST_RUNS)

    def thinned(result: Result) -> Result:
        cases = [case.model_copy(update={"runs": case.runs[-most:]}) for case in result.cases]
        return result.model_copy(update={"cases": cases})

    return thinned(base), thinned(head)
