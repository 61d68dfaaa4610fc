"""The runs of the baseline, the head and history, lined up over one list of phases."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, median_of_known
from phasewatch.attribution.tree import ROOT, Tree
from phasewatch.comparison.renames import new_paths
from phasewatch.model import figures, layers, parts
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.policy import Alias
from phasewatch.model.run import POLLING_NS, WORK, Detail, KernelUse, Part, Run
from phasewatch.stats import tuning
from phasewatch.stats.design import Design


class AlignedRuns:
    """Arrays are rows × runs. A phase that a side lacks is 0 there; in history it is NaN."""

    def __init__(
        self, base: Case, head: Case, history: Sequence[Case], aliases: Sequence[Alias]
    ) -> None:
        paired = _are_paired(base, head)
        history = () if _took_turns(base, head) else history  # its noise is not theirs
        self.base, self.head = map(_by_round, (base, head)) if paired else (base, head)
        self.cases = [self.base, self.head, *history]
        self.runs: list[Run] = [run for case in self.cases for run in case.runs]
        self.design = _design(self.base, self.head, history, paired)
        self.renamed = new_paths(base, head, aliases)
        self.rows: dict[PhasePath, int] = {(): ROOT}
        for path in (*head.phases.paths, *self.renamed.values()):
            self.rows.setdefault(path, len(self.rows))
        self.paths = list(self.rows)
        known = {tuple(base.phases.paths): self._placed(base, self.renamed)}
        for case in history:
            if (paths := tuple(case.phases.paths)) not in known:
                known[paths] = self._placed(case, new_paths(case, head, aliases))
        self._places = [known[tuple(case.phases.paths)] for case in (base, *history)]
        self._places.insert(1, np.arange(len(head.phases.name) + 1))
        self._columns: dict[str, Floats] = {}

    def _placed(self, case: Case, mapped: dict[PhasePath, PhasePath]) -> Ints:
        """The rows of the case itself and of each of its phases; -1 where there is none."""
        return np.array([self.rows.get(mapped[path], -1) for path in [(), *case.phases.paths]])

    def _stacked(self, of_cases: Sequence[Floats]) -> Floats:
        """Each array is runs × (the case, its phases)."""
        blocks = []
        for number, (values, rows) in enumerate(zip(of_cases, self._places, strict=True)):
            measured = number < 2 and not np.isnan(values).all()
            block = np.full((len(self.paths), len(values)), 0.0 if measured else np.nan)
            block[rows[rows >= 0]] = values.T[rows >= 0]
            blocks.append(block)
        return np.hstack(blocks)

    def column(self, name: str) -> Floats:
        """A stored column. The case's own row is NaN, unless a run has that figure of no phase."""
        if name not in self._columns:
            padded = [
                np.column_stack([figures.of_no_phase(case, name), figures.column(case, name)])
                for case in self.cases
            ]
            self._columns[name] = self._stacked(padded)
        return self._columns[name]

    def of_runs(self, figure: Callable[[Run], float | None]) -> Floats:
        return np.array(list(map(figure, self.runs)), float)

    @cached_property
    def times(self) -> dict[Part, Floats]:
        """Own time without start-up. One side may lack a part that the other has, such as MPI."""
        of_cases = [parts.series_times(case, len(self.paths) > 1) for case in self.cases]
        times = {
            part: self._stacked([each[part] for each in of_cases])
            for part in Part
            if not any(np.isnan(each[part]).all() for each in of_cases[:2])
        }
        self._split_moves(times, "moves_ns")
        # A range that never ended lasts as long as nsys took to stop.
        for part in times.keys() & {Part.HOST, Part.WAIT}:
            times[part][self.unclosed] = np.nan
        if self.gaps_placed and Part.HOST in times:
            self._place_gaps(times[Part.HOST])
        return times

    @cached_property
    def hidden(self) -> dict[Part, Floats]:
        """Of `times`, what lies beside the critical path. Empty unless both sides know it."""
        if any(run.columns.hidden_host_ns is None for run in self.runs[: self.design.runs]):
            return {}
        hidden: dict[Part, Floats] = {
            part: np.nan_to_num(self.column(f"hidden_{part}_ns"))
            for part in self.times
            if part != Part.WAIT
        }
        self._split_moves(hidden, "hidden_moves_ns")
        return hidden

    def _split_moves(self, times: dict[Part, Floats], figure: str) -> None:
        """Books the copies of no phase as copies, unless an older result does not tell them."""

        def moves(run: Run) -> float | None:
            own = (run.gpu and run.gpu.unattributed_figures) or {}
            is_told = run.gpu and (
                run.gpu.unattributed_ns == 0 or {"moves_ns", "others_ns"} & {*own}
            )
            return own.get(figure, 0) if is_told else None

        ns = self.of_runs(moves)
        sides = ns[: self.design.runs]
        if {Part.KERNEL, Part.COPY} <= times.keys() and sides.any() and not np.isnan(sides).any():
            times[Part.KERNEL][ROOT] = (times[Part.KERNEL][ROOT] - ns).clip(0)
            times[Part.COPY][ROOT] = ns

    @cached_property
    def families(self) -> list[Ints]:
        """The rows of each phase that repeated layers have."""
        return list(map(np.array, layers.families(self.paths)))

    @cached_property
    def gaps_placed(self) -> bool:
        return all(run.columns.gap_after_ns for run in self.runs[: self.design.runs])

    def _place_gaps(self, host: Floats) -> None:
        """A range that only one side has first or last brings the gap beside it into the total."""
        tree = self.tree
        for row in np.flatnonzero(tree.changed & np.equal(tree.parent, ROOT)).tolist():
            before, after = tree.between(row)
            if (before is None) != (after is None) and row not in self.unclosed:
                gaps = self.column("gap_after_ns" if before is None else "gap_before_ns")[row]
                ns = np.fmin(np.nan_to_num(gaps) * tree.share_at_edge(row), host[ROOT])
                host[[ROOT, row]] += [-ns, ns]

    @cached_property
    def work(self) -> Floats:
        """Own time in all parts that are not standing still."""
        parts = (np.nan_to_num(ns) for part, ns in self.times.items() if part in WORK)
        return sum(parts, np.zeros((len(self.paths), len(self.runs))))

    @cached_property
    def unclosed(self) -> Ints:
        return np.flatnonzero((self.column("unclosed")[:, : self.design.runs] > 0).any(axis=1))

    @cached_property
    def newly_unclosed(self) -> Flags:
        """Of `unclosed`: whether it always ended in the baseline."""
        return np.asarray(
            ~(self.design.sides(self.column("unclosed")[self.unclosed])[0] > 0).any(axis=1)
        )

    @cached_property
    def total(self) -> Floats:
        return parts.judged_totals(self.runs)

    @cached_property
    def margins(self) -> tuple[Floats, Floats, Floats]:
        """Each run's lifetime before its first event, after its last, and both; NaN if not known.

        A process now and then starts or ends far more slowly, so they are winsorised by case.
        """
        both = [parts.margins(case) for case in self.cases]
        before = [np.array([run.before_ns for run in case.runs], float) for case in self.cases]
        after = [(whole - part).clip(0) for whole, part in zip(both, before, strict=True)]
        first, last, whole = (
            np.concatenate(list(map(_winsorised, ns))) for ns in (before, after, both)
        )
        return first, last, np.where(np.isnan(first + last), whole, first + last)

    @cached_property
    def lifetime_slack(self) -> float:
        """The most by which a lifetime of either side may be too long."""
        runs = self.runs[: self.design.runs]
        # An older release took nsys's figure as it was, and did not say so.
        if any(run.lifetime_ns and run.before_ns is None for run in runs):
            return POLLING_NS
        return max(run.lifetime_slack_ns or 0 for run in runs)

    @cached_property
    def rounding(self) -> Floats:
        """For each row, the difference between the sides that rounding alone could make."""
        errors = self.column("rounding_ns").copy()
        errors[ROOT] = self.of_runs(lambda run: run.rounding_ns)
        base, head = self.medians(np.nan_to_num(errors))
        return base + head

    @cached_property
    def size(self) -> float:
        """The time against which a phase's share is taken: the baseline's, on all ranks."""
        if (total := self.medians(self.total)[0] * self.base.ranks) > 0:
            return float(total)
        return max(
            [1, *(np.fmax.reduce(self.medians(t)[0], initial=0) for t in self.times.values())]
        )

    @cached_property
    def unmarked_ns(self) -> float:
        """The part of `size` in which no range was open and the GPU idled."""
        host = self.times.get(Part.HOST)
        return 0 if host is None else float(np.nan_to_num(self.medians(host[ROOT])[0]))

    @cached_property
    def main_ns(self) -> float:
        """The least time of a main phase.

        Unmarked time does not count. Between its first copy to the GPU and its first step, a
        PyTorch program may spend far longer than in all its steps.
        """
        return tuning.MAIN_PHASE * max(self.size - self.unmarked_ns, 1)

    @cached_property
    def tree(self) -> Tree:
        return Tree(
            parent=[-1, *(self.rows.get(path[:-1], ROOT) for path in self.paths[1:])],
            sides=(self._places[0].tolist(), self._places[1].tolist()),
            calls=np.nan_to_num(self.medians(self.column("calls"))),
            flat=bool(self.head.flat),
        )

    def medians(self, values: Floats) -> tuple[Floats, Floats]:
        """The baseline's and the head's, over the last axis.

        In lockstep, the two could come from different pairs, which met different machines. So the
        head's is the baseline's, plus the median difference within a pair.
        """
        base, head = self.design.sides(values)
        before, after = median_of_known(base, -1), median_of_known(head, -1)
        if self.design.lockstep:
            paired = before + median_of_known(head - base, -1)
            after = np.where(np.isnan(paired), after, paired)
        return before, after

    def is_known(self, ns: Floats) -> bool:
        """Whether every run of both sides has this figure."""
        return not np.isnan(ns[: self.design.runs]).any()

    def differs(self, ns: Floats, alpha: float = tuning.LIKELY) -> bool:
        """Whether the sides differ significantly, at `alpha`, in this figure of each run."""
        scale = np.max(self.medians(ns), initial=1)
        estimate = self.design.difference(ns[None] / scale, tuning.MOST)
        return bool(estimate.significant(alpha).all())

    def both(self, name: str, row: int) -> tuple[float, float]:
        """A figure's median in the baseline and the head; 0 where it was not measured."""
        base, head = np.nan_to_num(self.medians(self.column(name)[row]))
        return float(base), float(head)

    @cached_property
    def details(self) -> list[dict[int, Detail]]:
        """For each run, by row."""
        return [
            {rows[detail.phase]: detail for detail in run.details}
            for case, rows in zip(self.cases, (p[1:].tolist() for p in self._places), strict=True)
            for run in case.runs
        ]

    def kernel_uses(self, rows: Sequence[int], run: int) -> dict[str, KernelUse]:
        """By name, summed over these phases, for a run of the baseline or the head."""
        gpu, details = self.runs[run].gpu, self.details[run]
        uses = [use for row in rows if row in details for use in details[row].kernels]
        uses += gpu.unattributed_kernels if gpu and ROOT in rows else []
        case, found = (
            self.base if run < self.design.base_runs else self.head,
            dict[str, KernelUse](),
        )
        for use in uses:
            if other := found.get(name := case.kernels[use.kernel]):
                use = other.plus(use)
            found[name] = use
        return found

    def unlisted_ns(self, rows: Sequence[int], run: int) -> float:
        """The most time that a kernel can have had in these phases, if `kernel_uses` lacks it.

        A phase keeps only its heaviest kernels.
        """
        details, whole, most = self.details[run], self.column("kernel_ns")[:, run], 0.0
        for row in filter(details.__contains__, rows):
            listed = [use.ns for use in details[row].kernels]
            most += max(0, min([float(np.nan_to_num(whole[row])) - sum(listed), *listed]))
        return most


def _are_paired(base: Case, head: Case) -> bool:
    ours, theirs = (
        sorted((run.job, run.round) for run in case.runs if run.job and run.round is not None)
        for case in (base, head)
    )
    return ours == theirs and len(set(ours)) == len(base.runs) == len(head.runs)


def _took_turns(base: Case, head: Case) -> bool:
    runs = [*base.runs, *head.runs]
    enough = len(base.runs) >= tuning.FEW_RUNS
    return enough and all(run.turns for run in runs) and _are_paired(base, head)


def _by_round(case: Case) -> Case:
    return case.model_copy(update={"runs": sorted(case.runs, key=lambda r: (r.job, r.round))})


def _design(base: Case, head: Case, history: Sequence[Case], paired: bool) -> Design:
    """Runs that name no job count as one job, of both sides unless there is history."""
    ours, theirs = ([run.job or "" for run in case.runs] for case in (base, head))
    return Design(
        base_job=np.unique(ours, return_inverse=True)[1],
        head_job=np.unique(theirs, return_inverse=True)[1],
        history_job=np.repeat(np.arange(len(history)), [len(case.runs) for case in history]),
        same_job=set(ours) == set(theirs) and not ("" in ours and history),
        paired=paired,
        lockstep=_took_turns(base, head),
    )


def _winsorised(ns: Floats) -> Floats:
    """Delays only add time, so no value may lie further above the median than the least below."""
    return np.asarray(np.minimum(ns, 2 * np.median(ns) - ns.min()))
