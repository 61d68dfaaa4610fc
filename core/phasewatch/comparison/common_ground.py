"""Sides from unlike sources are compared only in what both have measured."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from phasewatch.comparison.inferences import with_common_inferences
from phasewatch.comparison.queued_work import with_queued_work
from phasewatch.comparison.startup import with_common_startup
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.folding import folded_alike
from phasewatch.model.run import Columns, Run
from phasewatch.model.setup import with_setup_as_startup

_INCLUDE_CHILDREN = ("calls", "unclosed", "wall_ns", "rounding_ns", "projected_ns")
_LEAVE_OUT_CHILDREN = (*figures.GPU_COLUMNS, "launches", "wait_ns")


def on_common_ground(base: Case, head: Case, history: Sequence[Case]) -> list[Case]:
    """`[base, head, *history]`, with names folded alike and only what both sides measured.

    History must have been measured like the baseline.
    """
    cases = list(map(with_setup_as_startup, folded_alike([base, head, *history])))
    cases = with_queued_work(with_common_startup(with_common_inferences(cases)))
    if (base.source, bool(base.flat)) != (head.source, bool(head.flat)):
        if base.flat or head.flat:
            cases = [case if case.flat else _flattened(case) for case in cases]
        reduced = _reducer([*cases[0].runs, *cases[1].runs])
        cases = [_with_runs(case, list(map(reduced, case.runs))) for case in cases]
    # Older releases did not record these, and counted their time elsewhere.
    for name in ("span_ns", "overlapped_ns"):
        if len({getattr(run, name) is None for case in cases[:2] for run in case.runs}) > 1:
            blank = {name: None}
            cases = [_with_runs(c, [run.model_copy(update=blank) for run in c.runs]) for c in cases]
    if unknown := without_self_time(cases[:2]):
        cases = [_by_wall_time(case, unknown) for case in cases]
    return cases


def without_helpers(base: Case, head: Case) -> Case:
    """The baseline, with the head's rank count if an older release counted its helpers as ranks.

    Its figures about ranks are then dropped. Any other baseline is returned as it is.
    """
    helpers = head.runs[0].helpers or 0
    if (
        base.runs[0].columns.hidden_host_ns is not None
        or base.ranks != head.ranks + helpers
        or not helpers
    ):
        return base
    return base.model_copy(update={"ranks": head.ranks, "runs": list(map(_unranked, base.runs))})


def with_processes_alike(base: Case, head: Case) -> tuple[Case, Case]:
    """Both sides as one rank, if one runs in a row the processes that the other runs at once.

    Any other sides are returned as they are.
    """
    fewer, more = sorted((base.ranks, head.ranks))
    if fewer == 1 and all(run.processes == more for run in (*base.runs, *head.runs)):
        return _as_one_rank(base), _as_one_rank(head)
    return base, head


def _as_one_rank(case: Case) -> Case:
    def spanning(run: Run) -> Run:
        total = run.span_ns - run.outside_ns if run.span_ns else run.total_ns
        return _unranked(run).model_copy(update={"total_ns": total, "span_ns": None})

    return case.model_copy(update={"ranks": 1, "runs": list(map(spanning, case.runs))})


def _unranked(run: Run) -> Run:
    blank = {name: None for name in Columns.model_fields if "rank" in name or "busiest" in name}
    return run.model_copy(update={"columns": run.columns.model_copy(update=blank)})


def without_self_time(cases: Sequence[Case]) -> set[PhasePath]:
    """The phases of trees whose own time some run cannot tell from their children's."""
    return {
        path
        for case in cases
        for run in case.runs
        if run.columns.self_ns and run.columns.wall_ns and None in run.columns.self_ns
        for path, own, wall in zip(
            case.phases.paths, run.columns.self_ns, run.columns.wall_ns, strict=True
        )
        if own is None and wall is not None
    }


def _with_runs(case: Case, runs: list[Run]) -> Case:
    return case.model_copy(update={"runs": runs})


def _reducer(runs: Sequence[Run]) -> Callable[[Run], Run]:
    """Leaves of a run what all of these have."""
    shared = set.intersection(*(set(run.columns.measured()) for run in runs)) | {"rounding_ns"}
    dropped: dict[str, object] = {"details": [], "startup_ns": 0, "outside_ns": 0}
    dropped |= dict.fromkeys(("span_ns", "overlapped_ns", "lifetime_ns", "before_ns"))
    if any(run.total_ns is None for run in runs):
        dropped["total_ns"] = None
    # GPU time of no phase means the same only if both sides, or neither, know that of phases.
    if len({run.columns.kernel_ns is None for run in runs}) > 1:
        dropped["gpu"] = None

    def reduced(run: Run) -> Run:
        kept = {name: values for name, values in run.columns if name in shared}
        return run.model_copy(update=dropped | {"columns": Columns().model_copy(update=kept)})

    return reduced


def _by_wall_time(case: Case, paths: set[PhasePath]) -> Case:
    def blanked(run: Run) -> Run:
        pairs = zip(case.phases.paths, run.columns.self_ns or (), strict=False)
        own = [None if path in paths else ns for path, ns in pairs] or None
        return run.model_copy(update={"columns": run.columns.model_copy(update={"self_ns": own})})

    return _with_runs(case, list(map(blanked, case.runs)))


def _flattened(case: Case) -> Case:
    """A phase for each name, with all that lies below it, as a summary would print it."""
    rows = defaultdict(list)
    for row, path in enumerate(case.phases.paths):
        rows[path[-1]].append(row)
    columns = {name: figures.column(case, name) for name in _INCLUDE_CHILDREN} | {
        name: figures.with_children(figures.column(case, name), case.phases.parent)
        for name in _LEAVE_OUT_CHILDREN
    }
    summed = {
        name: np.array([values[:, own].sum(axis=1) for own in rows.values()]).T
        for name, values in columns.items()
        if not np.isnan(values).all()
    }
    runs = [
        run.model_copy(
            update={
                "details": [],
                "columns": Columns().model_copy(
                    update={name: list(map(figures.plain, v[number])) for name, v in summed.items()}
                ),
            }
        )
        for number, run in enumerate(case.runs)
    ]
    table = PhaseTable.of({(name,): case.phases.domain[own[0]] for name, own in rows.items()})
    return case.model_copy(update={"flat": True, "phases": table, "runs": runs})
