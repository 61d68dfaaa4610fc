"""Ordinary GPU work that passes during start-up stays in the total."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model import figures, parts
from phasewatch.model.case import Case
from phasewatch.model.run import WORK, Part, Run
from phasewatch.stats import tuning

_ON_THE_GPU = (Part.KERNEL, Part.COPY, Part.COMMUNICATION)


def with_queued_work(cases: Sequence[Case]) -> list[Case]:
    """`[base, head, *history]`, with ordinary GPU work moved from start-up back into the total.

    Nothing is changed unless both sides know their critical path.
    """
    runs = [run for case in cases[:2] for run in case.runs]
    if not all(run.gpu and run.columns.hidden_host_ns is not None for run in runs):
        return list(cases)
    base, head, *history = map(_with_awaited_work, cases)
    of_base, of_head = _covered_ns(base, head), _covered_ns(head, base)
    history = [_with_less_startup(case, of_base) for case in history]
    return [_with_less_startup(base, of_base), _with_less_startup(head, of_head), *history]


def _with_awaited_work(case: Case) -> Case:
    """A total is at least as long as the steady work on its critical path.

    The first blocking call after an asynchronous loop waits for all of it, and so looks like a
    slow first call.
    """
    if not any(run.startup_ns and run.columns.hidden_host_ns is not None for run in case.runs):
        return case
    steady = parts.steady_times(case)
    exposed = np.array(list(map(_exposed_of_no_phase, case.runs))) + sum(
        (np.nan_to_num(steady[part]) - _summed(case, "hidden", [part])).clip(0).sum(axis=1)
        for part in (*WORK, Part.COMMUNICATION)
    )
    total, startup = np.array([(run.total_ns or 0, run.startup_ns) for run in case.runs], float).T
    lacking = (exposed / case.ranks - (total - startup)).clip(0, startup)
    waits = _summed(case, "startup", [Part.WAIT])
    waited = waits.sum(axis=1) / case.ranks
    on_gpu = _summed(case, "startup", _ON_THE_GPU).sum(axis=1) / case.ranks
    # The gaps between kernels are in no part, and belong with them.
    queued = (waited - on_gpu).clip(0, startup)
    lacking = np.where(lacking > tuning.MOST * queued, np.maximum(lacking, queued), lacking)
    kept = waits * (1 - np.minimum(lacking, queued) / waited.clip(1))[:, None]
    runs = [
        run.model_copy(
            update={
                "startup_ns": float(startup[k] - lacking[k]),
                "columns": run.columns.model_copy(update={"startup_wait_ns": kept[k].tolist()}),
            }
        )
        for k, run in enumerate(case.runs)
    ]
    return case.model_copy(update={"runs": runs})


def _exposed_of_no_phase(run: Run) -> float:
    if not run.gpu:
        return 0
    hidden = (run.gpu.unattributed_figures or {}).get("hidden_kernel_ns", 0)
    return max((run.gpu.unattributed_ns or 0) - hidden, 0)


def _covered_ns(case: Case, other: Case) -> float:
    """The GPU work that `other` waits for, and that runs beside start-up which only `case` has.

    That is at most one call of each phase, so that overlap which a loop has lost stays a change.
    """
    startups = [_summed(each, "startup", [Part.HOST]).sum(axis=1) for each in (case, other)]
    if (extra := startups[0].min() - startups[1].max()) <= 0:
        return 0
    rows = {path: row for row, path in enumerate(other.phases.paths)}
    here = [row for row, path in enumerate(case.phases.paths) if path in rows]
    there = [rows[case.phases.paths[row]] for row in here]

    def more_hidden(of: Sequence[Part]) -> Floats:
        own, others = (np.median(_summed(each, "hidden", of), axis=0) for each in (case, other))
        return np.asarray(own[here] - others[there])

    steady = parts.steady_times(case)
    work = np.nansum([steady[part] for part in _ON_THE_GPU], axis=0)
    calls = np.fmax(figures.column(case, "calls") / case.ranks, 1)
    covered = more_hidden(_ON_THE_GPU).clip(0, np.median(work / calls, axis=0)[here]).sum()
    # Host work that the other side hides behind it has taken its place.
    net = more_hidden([Part.HOST, *_ON_THE_GPU]).sum()
    # A first call that waits less for being late has left that much in the total already.
    left = _host_startup_in_total(case) - _host_startup_in_total(other)
    return float(max(min(extra, covered, net) - max(left, 0), 0) / case.ranks)


def _host_startup_in_total(case: Case) -> float:
    of_phases = _summed(case, "startup", [Part.HOST, Part.WAIT]).sum(axis=1)
    return float(np.median(of_phases - [run.startup_ns * case.ranks for run in case.runs]))


def _with_less_startup(case: Case, ns: float) -> Case:
    if not ns:
        return case
    runs = [run.model_copy(update={"startup_ns": max(run.startup_ns - ns, 0)}) for run in case.runs]
    return case.model_copy(update={"runs": runs})


def _summed(case: Case, kind: str, of: Sequence[Part]) -> Floats:
    """Runs × phases of the "hidden" or "startup" time in these parts; 0 where it is unknown."""
    return np.asarray(np.nansum([figures.column(case, f"{kind}_{part}_ns") for part in of], axis=0))
