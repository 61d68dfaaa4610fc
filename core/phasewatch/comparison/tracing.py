"""Giving findings their functions, where both sides were sampled."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import median_of_known
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.functions import Sampled
from phasewatch.comparison.outcome import Fact, Finding
from phasewatch.model import figures, parts
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.warnings import WarningCode


def with_functions(table: AlignedRuns, finding: Finding, rows: Sequence[int] | None) -> Finding:
    """A host slowdown with the functions behind it, or a warning if the samples name none.

    Other findings, and those without a profile on both sides, are returned as they are. `rows` are
    the phases whose own time the finding is of; None stands for all.
    """
    base, head = table.base.profile, table.head.profile
    if not finding.is_on_the_host or not base or not head:
        return finding
    hint, update = head.hint or base.hint, {}
    if base.stacks and head.stacks:
        paths = None if rows is None else {table.paths[row] for row in rows}

        def in_head(path: PhasePath) -> bool:
            return paths is None or path in paths

        def in_base(path: PhasePath) -> bool:
            return in_head(table.renamed.get(path, path))

        own = [in_base(path) for path in table.base.phases.paths]
        before = _time_on_the_clock(table.base, own, rows is None or ROOT in rows)
        # A finding of the total is told as one rank's.
        delta = finding.delta_ns * (1 if finding.part else table.head.ranks)
        low, high = finding.ci or (0, 0)
        error = delta * (high - low) / (finding.change or 1) / 4
        sampled = Sampled((base, head), (in_base, in_head), (before, before + delta), error)
        if sampled.are_enough:
            update = {"functions": sampled.functions(delta), "flames": sampled.flames(delta)}
        if not update.get("functions"):
            hint = hint or ""
    facts = [] if hint is None else [Fact.of(WarningCode.NO_FUNCTIONS, names=[hint])]
    return finding.model_copy(update={**update, "warning_facts": [*finding.warning_facts, *facts]})


def _time_on_the_clock(case: Case, phases: list[bool], unmarked: bool) -> float:
    """What the samples of these phases cover in the median run: self time, start-up included."""
    own = np.nan_to_num(figures.column(case, "self_ns"))
    ns = own[:, phases].sum(axis=1)
    if unmarked:
        span = np.array([run.total_ns or 0 for run in case.runs]) + parts.unmarked(case.runs)
        ns += (span * case.ranks - own.sum(axis=1)).clip(0)
    return float(median_of_known(ns))
