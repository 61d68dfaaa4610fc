"""Joining the processes of one execution into one run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.errors import PhasewatchError
from phasewatch.model import figures
from phasewatch.model.case import Case
from phasewatch.model.merge import align
from phasewatch.model.parts import steady_times
from phasewatch.model.run import (
    DETAILED_PHASES,
    OF_ONE_CALL,
    WORK,
    Columns,
    Detail,
    GpuTotals,
    Part,
    Run,
    Spread,
    run_id,
    summed_kernels,
)
from phasewatch.model.warnings import one_of_each


def join_ranks(
    processes: Sequence[Case], numbers: Sequence[int] | None = None, starts: Sequence[int] = ()
) -> Case:
    """One case with one run, from a case for each rank. Ranks count from 0 unless `numbers` says.

    Phases' times are summed, and the total is the slowest rank's. `starts` are the times of their
    first events, if they share a clock; otherwise they are taken to start together. Raises
    `PhasewatchError` if there are several cases and any is not exactly one run of one process.
    """
    if len(processes) == 1:
        return processes[0]
    if any(len(case.runs) != 1 for case in processes):
        raise PhasewatchError("with --ranks, each file must hold exactly one run.")
    if any(case.ranks > 1 for case in processes):
        raise PhasewatchError("these files already sum up several ranks. Leave out --ranks.")
    case = _stacked(processes)
    ranks, own = case.runs, steady_times(case)
    work = np.nansum([own[part] for part in WORK], axis=0)
    spans = np.array([(rank.total_ns or 0) + rank.outside_ns for rank in ranks])
    ends = spans + (np.array(starts) - min(starts) if starts else 0)
    run = Run(
        id=run_id(*(rank.id for rank in ranks)),
        total_ns=max(_known(rank.total_ns for rank in ranks), default=None),
        rounding_ns=max(filter(None, (rank.rounding_ns for rank in ranks)), default=None),
        startup_ns=_startup(ranks),
        outside_ns=max(rank.outside_ns for rank in ranks),
        overlapped_ns=sum(_known(rank.overlapped_ns for rank in ranks)) / len(ranks) or None,
        span_ns=ends.max().item() if any(rank.total_ns for rank in ranks) else None,
        lifetime_ns=max(_known(rank.lifetime_ns for rank in ranks), default=None),
        lifetime_slack_ns=max(_known(rank.lifetime_slack_ns for rank in ranks), default=None),
        before_ns=ranks[spans.argmax()].before_ns,
        processes=sum(rank.processes or 1 for rank in ranks),
        helpers=sum(rank.helpers or 0 for rank in ranks) or None,
        lost_launches=sum(_known(rank.lost_launches for rank in ranks)) or None,
        gpu=_gpu_totals([rank.gpu for rank in ranks if rank.gpu]),
        columns=_columns(case, _over_ranks(case, work, np.array(numbers or range(len(ranks))))),
        details=_details(case, own, np.ones_like(work)),
        warnings=one_of_each(warning for rank in ranks for warning in rank.warnings),
    )
    return case.model_copy(update={"runs": [run], "ranks": len(ranks)})


def join_in_sequence(programs: Sequence[Case]) -> Case:
    """One rank's case, from those of programs that ran one after the other.

    Their times add up, and each keeps its own start-up. Each one's `outside_ns` must include the
    time since the last event of the one before.
    """
    if len(programs) == 1:
        return programs[0]
    case = _stacked(programs)
    runs = case.runs
    run = Run(
        id=run_id(*(each.id for each in runs)),
        total_ns=sum(_known(each.total_ns for each in runs)) or None,
        startup_ns=sum(each.startup_ns for each in runs),
        outside_ns=sum(each.outside_ns for each in runs),
        overlapped_ns=sum(_known(each.overlapped_ns for each in runs)) or None,
        processes=len(runs),
        helpers=sum(each.helpers or 0 for each in runs) or None,
        lost_launches=sum(_known(each.lost_launches for each in runs)) or None,
        gpu=_gpu_totals([each.gpu for each in runs if each.gpu]),
        columns=_columns(case, {}),
        details=_details(case, steady_times(case), np.fmax(figures.column(case, "calls"), 1)),
        warnings=one_of_each(warning for each in runs for warning in each.warnings),
    )
    return case.model_copy(update={"runs": [run]})


def _stacked(processes: Sequence[Case]) -> Case:
    """With a "run" for each process, the helpers for runs × phases give processes × phases."""
    aligned = align(processes)
    return aligned[0].model_copy(update={"runs": [case.runs[0] for case in aligned]})


def _startup(ranks: Sequence[Run]) -> float:
    """By how much start-up lengthens the run. That of a rank with time to spare does not."""
    steady = max((rank.total_ns or 0) - rank.startup_ns for rank in ranks)
    return max(rank.total_ns or 0 for rank in ranks) - steady


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _columns(case: Case, more: dict[str, Floats]) -> Columns:
    names = dict.fromkeys(name for rank in case.runs for name in rank.columns.measured())
    joined = {}
    for name in names:
        values = figures.column(case, name)
        joined[name] = (
            median_of_known(values) if name in OF_ONE_CALL else figures.added(list(values))
        )
    joined |= more
    return Columns.model_validate({k: list(map(figures.plain, v)) for k, v in joined.items()})


def _over_ranks(case: Case, work: Floats, numbers: Floats) -> dict[str, Floats]:
    wall = figures.column(case, "wall_ns")
    entered = ~np.isnan(wall) & (figures.column(case, "calls") != 0)
    wall = np.where(entered, wall, np.nan)
    return {
        "rank_count": entered.sum(axis=0),
        "rank_min_ns": np.fmin.reduce(wall),
        "rank_max_ns": np.fmax.reduce(wall),
        "slowest_rank": numbers[np.nan_to_num(wall, nan=-1).argmax(axis=0)],
        "busiest_ns": work.max(axis=0),
        "busiest_rank": numbers[work.argmax(axis=0)],
    }


def _details(case: Case, times: dict[Part, Floats], weights: Floats) -> list[Detail]:
    """The joined details of the phases with the longest `times`.

    `weights`, by process and phase, say how much each process counts in the mean of their spreads.
    """
    size = np.nansum(list(times.values()), axis=(0, 1))
    heaviest = set(np.argsort(-size)[:DETAILED_PHASES].tolist())
    by_phase = defaultdict(list)
    for run, of_run in zip(case.runs, weights.tolist(), strict=True):
        for detail in run.details:
            if detail.phase in heaviest:
                by_phase[detail.phase].append((detail, of_run[detail.phase]))
    return [
        Detail(
            phase=phase,
            spreads={
                part: _mean_spread(found, sum(weight for _, weight in details))
                for part in Part
                if (found := [(d.spreads[part], w) for d, w in details if part in d.spreads])
            },
            kernels=summed_kernels([detail.kernels for detail, _ in details]),
        )
        for phase, details in sorted(by_phase.items())
    ]


def _mean_spread(weighted: Sequence[tuple[Spread, float]], whole: float) -> Spread:
    spreads, weights = zip(*weighted, strict=True)

    def mean(rows: Iterable[Sequence[float]]) -> list[float]:
        return [round(value / whole) for value in np.array(weights) @ np.array(list(rows))]

    windows = [spread.windows for spread in spreads]
    alike = len({len(w) for w in windows}) == 1
    return Spread(
        windows=mean(windows if alike else map(figures.stretched, windows)),
        quantiles=mean(spread.quantiles for spread in spreads),
    )


def _gpu_totals(ranks: Sequence[GpuTotals]) -> GpuTotals | None:
    if not ranks:
        return None
    times = {name: [getattr(r, name) for r in ranks] for name, _ in ranks[0] if "_ns" in name}
    loose = sum((Counter(rank.unattributed_figures) for rank in ranks), Counter[str]())
    return GpuTotals(
        unattributed_figures=dict(loose) or None,
        **{name: sum(values) for name, values in times.items() if None not in values},
        unattributed_kernels=summed_kernels([rank.unattributed_kernels for rank in ranks]),
    )
