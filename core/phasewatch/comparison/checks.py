"""What a reader should know before believing a verdict. Each fact's kind is a warning's code."""

from collections.abc import Iterator

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Baseline, Fact
from phasewatch.comparison.series import Series
from phasewatch.model import figures
from phasewatch.model.case import Case
from phasewatch.model.merge import changed_entries
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import Part
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning
from phasewatch.stats.jobs import Jobs

_SIDES = ("baseline", "head")


def of_results(base: Result, head: Result, own_policy: bool, is_stored: bool) -> Iterator[Fact]:
    """Warnings of the whole comparison: an edited policy, a suite's lost cases, and one file twice.

    The first only with `own_policy`, which says that the results' policy judges, not a caller's.
    What was imported from one harness or CSV is a suite too, unless the baseline `is_stored`: a
    service also gets such benchmarks in parts.
    """

    def entries(policy: Policy) -> dict[str, str]:
        values = policy.model_dump(
            mode="json", exclude={"aliases", "case_aliases"}, exclude_defaults=True
        )
        return {key: str(value) for key, value in values.items()}

    def suite(case: Case) -> str | None:
        is_csv = case.source == "plain_csv" and not any(run.job for run in case.runs)
        is_imported = is_csv or any(run.iterations for run in case.runs)
        return case.suite or (case.source if is_imported and not is_stored else None)

    if own_policy and (changed := changed_entries(entries(base.policy), entries(head.policy))):
        yield Fact.of(WarningCode.POLICY_CHANGED, names=changed)
    # Only of suites that were run: any other case may just not have been selected.
    suites, names = set(map(suite, head.cases)) - {None}, {case.name for case in head.cases}
    if gone := [c.name for c in base.cases if suite(c) in suites and c.name not in names]:
        yield Fact.of(WarningCode.CASES_GONE, names=gone)
    before, after = ({c.name: c.runs for c in side.cases if c.runs} for side in (base, head))
    if not is_stored and after and before == after:
        yield Fact.of(WarningCode.SAME_RUNS)


def of_baseline(origin: Baseline | None) -> list[Fact]:
    """A warning if another commit stands in for the true base; otherwise none."""
    return [Fact.of(WarningCode.STAND_IN)] if origin and origin.stands_in else []


def of_sides(base: Case, head: Case, unlike: list[str]) -> Iterator[Fact]:
    """Warnings that the sides differ in their reader or environment, or in what `unlike` lists."""
    if unlike:
        yield Fact.of(WarningCode.OVERRIDDEN, names=unlike)
    if base.source != head.source:
        yield Fact.of(WarningCode.OTHER_SOURCE, names=[base.source, head.source])
    if changed := changed_entries(base.environment, head.environment):
        yield Fact.of(WarningCode.ENVIRONMENT_CHANGED, names=changed)


def of_runs(series: Series) -> Iterator[Fact]:
    """The warnings that one case's runs call for.

    They cover fewer but slower calls, jobs that disagree, an outlying run, phases that only some
    runs have, phases that are little of the total, and noise that is unknown.
    """
    table = series.table
    yield from _fewer_and_slower(series)
    yield from _jobs_disagree(series)
    # An odd run is not left out: it may be the very thing that changed.
    for side, ns in zip(_SIDES, table.design.sides(table.total), strict=True):
        if len(ns) >= tuning.FEW_RUNS and ns.max() > tuning.ODD_RUN * np.sort(ns)[-2] > 0:
            yield Fact.of(
                WarningCode.ODD_RUN, int(ns.argmax()) + 1, ns.max(), np.median(ns), names=[side]
            )
    if gaps := partly_missing(table):
        yield Fact.of(WarningCode.NOT_COMPARED, paths=[table.paths[row] for row in gaps])
    if len(table.paths) > 1 and table.unmarked_ns >= tuning.MOSTLY_UNMARKED * table.size:
        yield Fact.of(WarningCode.MOSTLY_UNMARKED, table.unmarked_ns / table.size)
    if table.design.noise == "bound":
        factors = tuning.PLAUSIBLE_KERNEL, tuning.PLAUSIBLE_COPY, tuning.PLAUSIBLE_OTHER
        yield Fact.of(WarningCode.UNTESTED, *factors)


def partly_missing(table: AlignedRuns) -> dict[int, float]:
    """The longest time of each phase that only some runs have, as when a table was cut off."""
    wall = table.column("wall_ns")[:, : table.design.runs]
    partly = np.isnan(wall).any(axis=1) & ~table.tree.added
    if all(run.iterations for run in table.head.runs):  # its rounds are timed, marked or not
        partly &= ~table.tree.removed
    partly[[ROOT, *table.unclosed]] = False
    longest = np.fmax.reduce(wall, axis=1)
    return {row: float(longest[row]) for row in np.flatnonzero(partly & (longest > 0)).tolist()}


def lost_launches(case: Case) -> float:
    """The largest share of a run's launches for which the trace holds no GPU work."""
    shares = [0.0]
    for run in case.runs:
        kept = sum(filter(None, run.columns.launches or ()))
        kept += sum(use.launches for use in run.gpu.unattributed_kernels) if run.gpu else 0
        if run.lost_launches:
            shares.append(run.lost_launches / (run.lost_launches + kept))
        elif not kept:  # older results have only the warning
            shares.append(any(w.code == WarningCode.MISSING_KERNELS for w in run.warnings))
    return max(shares)


def _fewer_and_slower(series: Series) -> Iterator[Fact]:
    """Of the heaviest main phase whose calls got slower, which their smaller number hides.

    Failing that, of a main phase together with all inside it, on the host's clock or the GPU's.
    """
    table, every = series.table, series.table.column("calls")
    before, after = table.medians(every)
    fewer = (after > 0) & (after <= (1 - tuning.LEAST_COUNT_CHANGE) * before)
    if not fewer.any():
        return
    is_shorter = np.diff(table.medians(table.total))[0] < 0
    for row, ns in _heavy(series, fewer):
        each = ns / np.where(every[row] > 0, every[row], np.nan)
        (base, head), (old, new) = table.medians(ns), table.medians(each)
        is_hidden = is_shorter or head < (1 + tuning.RULED_OUT) * base
        is_slower = fewer[row] and new >= (1 + tuning.RULED_OUT) * old
        if is_hidden and is_slower and table.differs(each):
            told = map(float, (before[row], after[row], old, new))
            yield Fact.of(WarningCode.SLOWER_CALLS, *told, paths=[table.paths[row]])
            return


def _heavy(series: Series, fewer: Flags) -> Iterator[tuple[int, Floats]]:
    """The rows that hold much of the case, each with its time in every run.

    Of the phases inside a row, only those count that are called `fewer` times themselves.
    """
    table = series.table
    is_large = series.weight >= table.main_ns
    for k in np.flatnonzero(is_large & ~series.of(Part.WAIT)).tolist():
        yield int(series.row[k]), series.ns[k]

    def whole(*parts: Part) -> Floats:
        own = sum(np.nan_to_num(table.times[part]) for part in parts if part in table.times)
        ns = np.where(fewer[:, None], own, np.zeros(len(table.runs)))
        return figures.with_children(ns.T, table.tree.parent).T

    host, wait, gpu = whole(Part.HOST), whole(Part.WAIT), whole(Part.KERNEL, Part.COPY)
    # A phase that waits for the work of others, and does so less often, waits longer each time.
    is_own = table.medians(gpu)[0] >= tuning.MOST * table.medians(wait)[0]
    for ns in (host + wait * is_own[:, None], gpu):
        rows = np.flatnonzero(table.medians(ns)[0] >= tuning.MOST * table.size).tolist()
        yield from ((row, ns[row]) for row in rows)


def _jobs_disagree(series: Series) -> Iterator[Fact]:
    """Jobs of one commit differ by more than an all-clear allows, and than their runs explain."""
    table, design = series.table, series.table.design
    if design.same_job or not (design.base_job.any() or design.head_job.any()):
        return
    ns = np.vstack([table.total, series.ns[series.main]])
    rows, logs = [ROOT, *series.row[series.main]], np.log(np.where(ns > 0, ns, np.nan))
    for side, own, job in zip(
        _SIDES, design.sides(logs), (design.base_job, design.head_job), strict=True
    ):
        jobs = Jobs(own, job)
        noise = tuning.BALANCED * np.sqrt(2 * jobs.run_variance.value / np.bincount(job).min())
        apart = np.ptp(jobs.means, axis=1) > np.log1p(tuning.RULED_OUT) + noise
        if job.any() and apart.any():
            means = np.exp(jobs.means[k := int(apart.argmax())])
            told = len(means), means.min(), means.max()
            yield Fact.of(
                WarningCode.JOBS_DISAGREE, *told, names=[side], paths=[table.paths[rows[k]]]
            )
