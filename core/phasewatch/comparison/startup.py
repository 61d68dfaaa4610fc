"""A phase's first call is set apart as start-up on both sides, or on neither.

A first call is start-up only beyond a threshold, and then with all its extra time. Left at that, a
first call that grew past the threshold would look like a gain, and one that fell below it a loss.
"""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model import figures, parts
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.run import FEWEST_CALLS_FOR_STARTUP, Part


def with_common_startup(cases: Sequence[Case]) -> list[Case]:
    """The cases, with start-up in every run of a phase that has it in most runs of a side.

    The first two cases are the sides.
    """
    starting = {
        case.phases.paths[row]
        for case in cases[:2]
        if any(run.columns.startup_host_ns for run in case.runs)
        for row in np.flatnonzero((figures.column(case, "startup_host_ns") > 0).mean(axis=0) >= 0.5)
    }
    if not starting:
        return list(cases)
    # A split or a merge moves a slow first call among other code, which may dilute it.
    base, head = (set(case.phases.paths) for case in cases[:2])
    parents = {path[:-1] for path in starting & (base ^ head)}
    starting |= {path for path in base ^ head if path[:-1] in starting}
    starting |= {path for path in base | head if path in parents or path[:-1] in parents}
    return [_with_startup(case, starting) for case in cases]


def _with_startup(case: Case, paths: set[PhasePath]) -> Case:
    def column(name: str) -> Floats:
        return np.nan_to_num(figures.column(case, name))

    # The extra time of a first call includes that of the children's first calls.
    extra = column("first_ns") - column("median_ns")
    own = extra.copy()
    for row, parent in enumerate(case.phases.parent):
        if parent >= 0:
            own[:, parent] -= extra[:, row].clip(0)
    iterations = np.array([[run.iterations or 1] for run in case.runs])
    known = sum(column(f"startup_{part}_ns") for part in (Part.HOST, Part.WAIT, Part.COMMUNICATION))
    lacking = np.array([path in paths for path in case.phases.paths], bool) & (known == 0)
    lacking &= (column("calls") * iterations).round() >= FEWEST_CALLS_FOR_STARTUP * case.ranks
    host = np.nan_to_num(parts.own_times(case)[Part.HOST])
    added = np.where(lacking, own * case.ranks / iterations, 0).clip(0, host)
    if not added.any():
        return case
    # Only what delays the run is part of its total.
    exposed = (added * (1 - column("hidden_host_ns") / host.clip(1)).clip(0)).sum(axis=1)
    runs = []
    for run, startup, delay in zip(
        case.runs, column("startup_host_ns") + added, exposed, strict=True
    ):
        columns = run.columns.model_copy(
            update={"startup_host_ns": list(map(figures.plain, startup))}
        )
        total = run.startup_ns + float(delay) / case.ranks
        runs.append(run.model_copy(update={"columns": columns, "startup_ns": total}))
    return case.model_copy(update={"runs": runs})
