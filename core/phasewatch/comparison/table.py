"""The runs of the baseline, the head and history, lined up over one list of phases."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, median_of_known
from phasewatch.comparison.noise import Design
from phasewatch.comparison.renames import new_paths
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.parts import steady_times
from phasewatch.model.policy import Alias
from phasewatch.model.run import Detail, KernelUse, Part, Run

ROOT = 0  # the row of the case itself, which holds the GPU work of no phase


class Table:
    """Arrays are runs × rows. A phase that a side lacks is 0 there; in history it is NaN."""

    def __init__(
        self, base: Case, head: Case, history: Sequence[Case], aliases: Sequence[Alias]
    ) -> None:
        self.base, self.head = _paired(base, head)
        self.cases = [self.base, self.head, *history]
        self.runs: list[Run] = [run for case in self.cases for run in case.runs]
        self.design = _design(self.base, self.head, history)
        self.renamed = _mapping(base, head, aliases)
        self._rows: dict[PhasePath, int] = {(): ROOT}
        for path in (*head.phases.paths, *self.renamed.values()):
            self._rows.setdefault(path, len(self._rows))
        self.paths = list(self._rows)
        self.parent = [-1, *(self._rows.get(path[:-1], ROOT) for path in self.paths[1:])]
        self._places = [self._placed(case, aliases) for case in self.cases]
        self._columns: dict[str, Floats] = {}

    def _placed(self, case: Case, aliases: Sequence[Alias]) -> Ints:
        """The row of each of a case's phases, or -1."""
        paths = case.phases.paths
        if case is not self.head:
            same = paths == self.base.phases.paths
            mapped = self.renamed if same else _mapping(case, self.head, aliases)
            paths = [mapped[path] for path in paths]
        return np.array([self._rows.get(path, -1) for path in paths], np.int64)

    def row_of(self, path: PhasePath) -> int:
        return self._rows[path]

    def _stacked(self, values_of: Callable[[int, Case], Floats]) -> Floats:
        blocks = []
        for number, (case, rows) in enumerate(zip(self.cases, self._places, strict=True)):
            values = values_of(number, case)
            measured = number < 2 and not np.isnan(values).all()
            block = np.full((len(values), len(self.paths)), 0.0 if measured else np.nan)
            block[:, rows[rows >= 0]] = values[:, rows >= 0]
            blocks.append(block)
        return np.concatenate(blocks)

    def column(self, name: str) -> Floats:
        if name not in self._columns:
            self._columns[name] = self._stacked(lambda _, case: figures.column(case, name))
        return self._columns[name]

    @cached_property
    def times(self) -> dict[Part, Floats]:
        """Own time without start-up. One side may lack a part that the other has, such as MPI."""
        steady = [steady_times(case) for case in self.cases]
        times = {part: self._stacked(lambda n, _: steady[n][part]) for part in Part}  # noqa: B023
        times[Part.KERNEL][:, ROOT] = np.array(list(map(_gpu_time_of_no_phase, self.runs)), float)
        # A range that never ended lasts as long as nsys took to stop.
        unclosed = (self.column("unclosed")[: self.design.runs] > 0).any(axis=0)
        for part in (Part.HOST, Part.WAIT):
            times[part][:, unclosed] = np.nan
        return times

    @cached_property
    def total(self) -> Floats:
        return figures.steady_totals(self.runs)

    @cached_property
    def rounding(self) -> Floats:
        """For each row, the difference between the sides that rounding alone could make."""
        errors = np.nan_to_num(self.column("rounding_ns"))
        errors[:, ROOT] = [run.rounding_ns or 0 for run in self.runs]
        base, head = self.medians(errors)
        return base + head

    @cached_property
    def size(self) -> float:
        """The time against which a phase's share is taken: the baseline's, on all ranks."""
        total = self.medians(self.total)[0] * self.base.ranks
        largest = max(np.nanmax(self.medians(t)[0], initial=0) for t in self.times.values())
        return float(max(total if total > 0 else largest, 1))

    def medians(self, values: Floats) -> tuple[Floats, Floats]:
        base, head = self.design.sides(values)
        return median_of_known(base), median_of_known(head)

    def both(self, name: str, row: int) -> tuple[float, float]:
        """A figure's median in the baseline and the head; 0 where it was not measured."""
        base, head = np.nan_to_num(self.medians(self.column(name)[:, row]))
        return float(base), float(head)

    def _has(self, number: int) -> Flags:
        return np.isin(np.arange(len(self.paths)), [ROOT, *self._places[number]])

    @cached_property
    def added(self) -> Flags:
        return ~self._has(0)

    @cached_property
    def removed(self) -> Flags:
        return ~self._has(1)

    @cached_property
    def details(self) -> list[dict[int, Detail]]:
        """For each run, by row."""
        return [
            {int(rows[detail.phase]): detail for detail in run.details}
            for case, rows in zip(self.cases, self._places, strict=True)
            for run in case.runs
        ]

    def kernel_uses(self, row: int, run: int) -> dict[str, KernelUse]:
        """By name, for a run of the baseline or the head."""
        gpu, detail = self.runs[run].gpu, self.details[run].get(row)
        uses = gpu.unattributed_kernels if gpu and row == ROOT else detail.kernels if detail else []
        case = self.base if run < self.design.base_runs else self.head
        return {case.kernels[use.kernel]: use for use in uses}


def _gpu_time_of_no_phase(run: Run) -> float | None:
    if run.gpu and run.gpu.unattributed_ns is None and run.columns.kernel_ns is None:
        return run.gpu.total_ns  # the source gives no kernel a phase
    return run.gpu.unattributed_ns if run.gpu else None


def _mapping(old: Case, new: Case, aliases: Sequence[Alias]) -> dict[PhasePath, PhasePath]:
    if set(old.phases.paths) <= set(new.phases.paths):
        return {path: path for path in [(), *old.phases.paths]}
    return new_paths(old, new, aliases)


def _rounds(case: Case) -> list[tuple[str, int]]:
    return [(run.job, run.round) for run in case.runs if run.job and run.round is not None]


def _are_paired(base: Case, head: Case) -> bool:
    rounds = _rounds(base)
    whole = len(set(rounds)) == len(base.runs) == len(head.runs)
    return whole and sorted(rounds) == sorted(_rounds(head))


def _paired(base: Case, head: Case) -> list[Case]:
    if not _are_paired(base, head):
        return [base, head.model_copy()]  # a copy, for sides that are one object
    return [
        case.model_copy(update={"runs": sorted(case.runs, key=lambda run: (run.job, run.round))})
        for case in (base, head)
    ]


def _design(base: Case, head: Case, history: Sequence[Case]) -> Design:
    jobs = [{run.job for run in case.runs} for case in (base, head)]
    return Design(
        base_runs=len(base.runs),
        head_runs=len(head.runs),
        history_job=np.repeat(np.arange(len(history)), [len(case.runs) for case in history]),
        same_job=jobs[0] == jobs[1] and not (None in jobs[0] and history),
        paired=_are_paired(base, head),
    )
