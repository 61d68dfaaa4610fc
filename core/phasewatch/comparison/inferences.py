"""What a reader inferred of a phase counts only if it did so in every run of both sides."""

from collections.abc import Sequence

import numpy as np

from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.run import Part, Run

# For each column of inferred time, the one that gets it back, and with which sign.
_UNDONE = {"inferred_wait_ns": ("wait_ns", -1), "lent_ns": ("self_ns", 1)}


def with_common_inferences(cases: Sequence[Case]) -> list[Case]:
    """The cases, with a phase's inferred time counted as host time where the sides disagree on it.

    The first two cases are the sides. They disagree if only some of their runs inferred it.
    """
    found = list(cases)
    for name in _UNDONE:
        inferred, lacking = set[PhasePath](), set[PhasePath]()
        if not any(getattr(run.columns, name) for case in cases[:2] for run in case.runs):
            continue
        for case in cases[:2]:
            has, ran = figures.column(case, name) > 0, figures.column(case, "calls") > 0
            inferred |= {case.phases.paths[row] for row in np.flatnonzero(has.any(axis=0))}
            lacking |= {case.phases.paths[row] for row in np.flatnonzero((ran & ~has).any(axis=0))}
        if disputed := inferred & lacking:
            for k, case in enumerate(found):
                rows = {row for row, path in enumerate(case.phases.paths) if path in disputed}
                runs = [_undone(run, name, rows) for run in case.runs]
                found[k] = case.model_copy(update={"runs": runs})
    return found


def _undone(run: Run, name: str, rows: set[int]) -> Run:
    (target, sign), update = _UNDONE[name], {}
    if inferred := getattr(run.columns, name):
        pairs = enumerate(zip(getattr(run.columns, target), inferred, strict=True))
        update[target] = [
            ns + sign * more if row in rows and more else ns for row, (ns, more) in pairs
        ]
    # The typical call was taken without that time.
    details = [
        detail.model_copy(
            update={"spreads": {p: s for p, s in detail.spreads.items() if p != Part.HOST}}
        )
        if detail.phase in rows
        else detail
        for detail in run.details
    ]
    return run.model_copy(
        update={"columns": run.columns.model_copy(update=update), "details": details}
    )
