"""A phase's first calls are set apart as start-up in all runs of both sides, or in none.

First calls are start-up only beyond a threshold, and then with all their extra time. Left at that,
calls that grew past the threshold would look like a gain, and those that fell below it like a loss.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison.align import AlignedRuns
from phasewatch.model import figures, parts
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.run import FEWEST_CALLS_FOR_STARTUP, Part
from phasewatch.stats import tuning

_IN_THE_TOTAL = (Part.HOST, Part.WAIT, Part.COMMUNICATION)  # GPU work is there as a wait for it

Longest = dict[PhasePath, float]  # the most start-up that a run has in a phase


def with_common_startup(cases: Sequence[Case]) -> list[Case]:
    """The cases, with start-up in every run of a phase that starts slowly on either side.

    The first two cases are the sides.
    """
    known = {run.columns.near_startup_host_ns is not None for c in cases[:2] for run in c.runs}
    if len(known) > 1:  # what an older release did not record must count on neither side
        cases = list(map(_without_near_startup, cases))
    base, head, *history = cases
    in_base, in_head = _unmarked_in_other(base, head), _unmarked_in_other(head, base)
    history = [_without_startup(case, in_base) for case in history]
    cases = [_without_startup(base, in_base), _without_startup(head, in_head), *history]
    longest = {part: found for part in Part if (found := _slow_starters(cases[:2], part))}
    if not longest:
        return list(cases)
    first_calls = _with_relatives(cases[:2], set(longest.get(Part.HOST, ())))
    return [_with_startup(case, longest, first_calls) for case in cases]


def after_first_calls(table: AlignedRuns) -> Floats:
    """Of each run's start-up, what lies in later calls than the very first of a phase.

    It goes by the phases that both sides have, so that adding or removing a range changes nothing.
    """
    tree = table.tree
    own = np.nansum([table.column(f"startup_{part}_ns") for part in _IN_THE_TOTAL], axis=0)
    firsts, holders = np.zeros(len(table.runs)), set()
    for row in np.flatnonzero(own[:, : table.design.runs].any(axis=1)).tolist():
        holder = next(above for above in tree.line(row) if not tree.changed[above])
        if holder == ROOT:
            firsts += own[row] / table.base.ranks
        else:
            holders.add(holder)
    # A first call includes those of its children.
    tops = [row for row in holders if holders.isdisjoint(tree.line(row)[1:])]
    firsts += np.nansum(
        (table.column("first_ns") - table.column("median_ns"))[tops].clip(0), axis=0
    )
    return np.asarray((table.of_runs(lambda run: run.startup_ns) - firsts).clip(0))


def _without_near_startup(case: Case) -> Case:
    blank = {f"near_startup_{part}_ns": None for part in Part}
    runs = [r.model_copy(update={"columns": r.columns.model_copy(update=blank)}) for r in case.runs]
    return case.model_copy(update={"runs": runs})


def _unmarked_in_other(case: Case, other: Case) -> set[PhasePath]:
    """Its phases whose slow first calls `other` has outside all ranges, where none is start-up."""
    known = set(other.phases.paths)
    is_own = np.array([path[:1] not in known for path in case.phases.paths], bool)
    startup = _column(case, "startup_host_ns")
    slow = is_own & startup.any(axis=0)
    if not slow.any():
        return set()
    ns = tuning.NEARLY_ALL * np.median(startup[:, slow].sum(axis=1))
    is_gone = _host_startup(case) - _host_startup(other) >= ns
    if is_own[0]:  # the first call of all may lie before the other's first event
        ns += np.median((_column(case, "self_ns") - startup)[:, is_own].sum(axis=1))
    is_unmarked = _outside_ranges(other) - _outside_ranges(case) >= ns
    return set(compress(case.phases.paths, slow)) if is_gone and is_unmarked else set()


def _host_startup(case: Case) -> float:
    return float(np.median(_column(case, "startup_host_ns").sum(axis=1)))


def _outside_ranges(case: Case) -> float:
    """Between its first event and its last, summed over ranks."""
    totals = np.array([run.total_ns or 0 for run in case.runs]) * case.ranks
    beside_gpu = (totals - _column(case, "self_ns").sum(axis=1)).clip(0)
    return float(np.median(beside_gpu + parts.unmarked(case.runs) * case.ranks))


def _without_startup(case: Case, paths: set[PhasePath]) -> Case:
    """The slow first calls of these phases count as their ordinary host time."""
    if not (is_chosen := np.array([path in paths for path in case.phases.paths], bool)).any():
        return case
    startup, near = (_column(case, f"{kind}_host_ns") for kind in ("startup", "near_startup"))
    runs = []
    for k, run in enumerate(case.runs):
        kept = {"startup_host_ns": startup[k], "near_startup_host_ns": near[k]}
        columns = {name: np.where(is_chosen, 0, ns).tolist() for name, ns in kept.items()}
        update = {
            "columns": run.columns.model_copy(update=columns),
            "startup_ns": max(run.startup_ns - startup[k, is_chosen].sum() / case.ranks, 0),
        }
        runs.append(run.model_copy(update=update))
    return case.model_copy(update={"runs": runs})


def _column(case: Case, name: str) -> Floats:
    return np.nan_to_num(figures.column(case, name))


def _slow_starters(sides: Sequence[Case], part: Part) -> Longest:
    """The phases with start-up in some run of a side, and nearly as much in most of its runs."""
    found: Longest = {}
    for case in sides:
        if not any(getattr(run.columns, f"startup_{part}_ns") for run in case.runs):
            continue
        startup = _column(case, f"startup_{part}_ns")
        slow = startup + _column(case, f"near_startup_{part}_ns") > 0
        for row in np.flatnonzero(startup.any(axis=0) & (slow.mean(axis=0) >= tuning.MOST)):
            path = case.phases.paths[row]
            found[path] = max(found.get(path, 0), startup[:, row].max())
    return found


def _with_relatives(sides: Sequence[Case], paths: set[PhasePath]) -> set[PhasePath]:
    """A split or a merge moves a slow first call among other code, which may dilute it."""
    base, head = (set(case.phases.paths) for case in sides)
    parents = {path[:-1] for path in paths & (base ^ head)}
    paths = paths | {path for path in base ^ head if path[:-1] in paths}
    return paths | {path for path in base | head if path in parents or path[:-1] in parents}


def _with_startup(case: Case, longest: dict[Part, Longest], first_calls: set[PhasePath]) -> Case:
    own, columns, delay = parts.own_times(case), {}, np.zeros(len(case.runs))
    for part, most in longest.items():
        ns, startup = np.nan_to_num(own[part]), _column(case, f"startup_{part}_ns")
        # No more than evens out the runs, so that slower second calls do not hide behind a first.
        room = np.minimum([most.get(path, 0) for path in case.phases.paths], ns) - startup
        added = np.minimum(_column(case, f"near_startup_{part}_ns"), room.clip(0))
        if part == Part.HOST:
            added = np.maximum(added, _extra_of_first_call(case, first_calls).clip(0, ns))
        if added.any():
            columns[f"startup_{part}_ns"] = startup + added
        if part in _IN_THE_TOTAL:
            exposed = (1 - _column(case, f"hidden_{part}_ns") / ns.clip(1)).clip(0)
            delay += (added * exposed).sum(axis=1) / case.ranks
    if not columns:
        return case
    runs = []
    for k, run in enumerate(case.runs):
        stored = {name: list(map(figures.plain, ns[k])) for name, ns in columns.items()}
        update = {
            "columns": run.columns.model_copy(update=stored),
            "startup_ns": run.startup_ns + float(delay[k]),
        }
        runs.append(run.model_copy(update=update))
    return case.model_copy(update={"runs": runs})


def _extra_of_first_call(case: Case, paths: set[PhasePath]) -> Floats:
    """In those of these phases that lack start-up, however small. Older results have it too."""
    # The extra time of a first call includes that of the children's first calls.
    extra = _column(case, "first_ns") - _column(case, "median_ns")
    own = extra.copy()
    for row, parent in enumerate(case.phases.parent):
        if parent >= 0:
            own[:, parent] -= extra[:, row].clip(0)
    iterations = np.array([[run.iterations or 1] for run in case.runs])
    known = sum(_column(case, f"startup_{part}_ns") for part in _IN_THE_TOTAL)
    lacking = np.array([path in paths for path in case.phases.paths], bool) & (known == 0)
    calls = (_column(case, "calls") * iterations).round()
    lacking &= calls >= FEWEST_CALLS_FOR_STARTUP * case.ranks
    return np.where(lacking, own * case.ranks / iterations, 0)
