"""What a reader should know before believing a verdict. Each fact's kind is a warning's code."""

from collections.abc import Iterator

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Baseline, Change, Fact
from phasewatch.comparison.series import Series
from phasewatch.comparison.startup import after_first_calls
from phasewatch.model import figures
from phasewatch.model.case import Case
from phasewatch.model.merge import changed_entries
from phasewatch.model.parts import after_the_end, is_long_end, is_trace
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import Part
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning
from phasewatch.stats.jobs import Jobs

_SIDES = ("baseline", "head")
_OF_OUTSIDE = (WarningCode.OUTSIDE_SLOWER, WarningCode.STARTUP_CHANGED, WarningCode.LONGER_WARMUP)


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
    runs have, and noise that is unknown.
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
    if table.design.noise == "bound":
        factors = tuning.PLAUSIBLE_KERNEL, tuning.PLAUSIBLE_COPY, tuning.PLAUSIBLE_OTHER
        yield Fact.of(WarningCode.UNTESTED, *factors)


def of_margins(table: AlignedRuns, newly_marked_ns: float) -> Iterator[Fact]:
    """Warnings that the time before the first event, after the last, or outside a table has grown.

    A negative `newly_marked_ns` is code that the head no longer marks, which is counted already.
    """
    if not is_trace(table.head):
        yield from _untimed(table)
        return
    before, after, both = table.margins
    least = tuning.RULED_OUT * table.size / table.head.ranks - min(newly_marked_ns, 0)

    def grown(name: str, ns: Floats, slack: float) -> list[Fact]:
        if not _is_known(table, ns):
            return []
        base, head = map(float, table.medians(ns))
        fact = Fact.of(WarningCode.OUTSIDE_SLOWER, base, head, names=[name])
        return [fact] if head - base >= least + slack and _surely_changed(table, ns) else []

    each = grown("before", before, 0) + grown("after", after, table.lifetime_slack)
    yield from each or grown("both", both, table.lifetime_slack)


def _untimed(table: AlignedRuns) -> Iterator[Fact]:
    """A timer's table sees only the code that has timers."""
    ns = longer_outside(table, table.total, tuning.RULED_OUT)
    if ns is not None and _surely_changed(table, ns):
        name = "untimed" if _is_known(table, table.total) else "process"
        yield Fact.of(WarningCode.OUTSIDE_SLOWER, *map(float, table.medians(ns)), names=[name])


def longer_outside(table: AlignedRuns, totals: Floats, share: float) -> Floats | None:
    """Each run's time outside its total, if that was measured as longer by `share` of the lifetime.

    The rise may be chance. Timers without a total have no sum, so then it is the whole lifetime.
    """
    lifetime = table.of_runs(lambda run: run.lifetime_ns)
    if not _is_known(table, lifetime):
        return None
    least = share * table.medians(lifetime)[0]
    least += table.lifetime_slack if is_trace(table.head) else 0
    if _is_known(table, totals):
        ns = (lifetime - totals).clip(0)
    else:
        before, after = table.medians(table.work)
        ns, least = lifetime, least + (after - before).clip(0).sum() / table.head.ranks
    base, head = table.medians(ns)
    return ns if head - base >= least else None


def of_all_clear(table: AlignedRuns, longer: Floats | None) -> Iterator[Fact]:
    """A warning that the time of `longer_outside` looks slower, as a total would have to.

    Failing that, one that the process runs on for longer than the all-clear covers.
    """
    if longer is not None and _changed(table, longer, tuning.LOOKS_SLOWER):
        yield Fact.of(WarningCode.OUTSIDE_LOOKS_SLOWER, *map(float, table.medians(longer)))
    elif ends := after_the_end(table.head):
        after, total = float(np.median(ends)), float(table.medians(table.total)[1])
        if is_long_end(after, total, any(run.gpu and run.gpu.total_ns for run in table.head.runs)):
            yield Fact.of(WarningCode.LONG_END, after)


def _is_known(table: AlignedRuns, ns: Floats) -> bool:
    return not np.isnan(ns[: table.design.runs]).any()


def tells_of_outside(warning: Fact) -> bool:
    """Whether it says that some of the time outside the total has surely grown."""
    return warning.kind in _OF_OUTSIDE and warning.values[1] > warning.values[0]


def lives_longer(warning: Fact) -> bool:
    """Whether it says that the time after the last event has grown."""
    return warning.kind == WarningCode.OUTSIDE_SLOWER and warning.names != ["before"]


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


def of_startup(table: AlignedRuns, shown: Change | None) -> Iterator[Fact]:
    """A warning that start-up has clearly changed, with the figures that are `shown` elsewhere.

    Failing that, one that its calls after the very first have clearly grown.
    """
    if not shown:
        return
    ns, size = table.of_runs(lambda run: run.startup_ns), table.size / table.base.ranks
    base, head = map(float, table.medians(ns))
    if abs(head - base) >= tuning.NOTABLE_STARTUP * size and _surely_changed(table, ns):
        yield Fact.of(WarningCode.STARTUP_CHANGED, shown.base_ns or 0, shown.head_ns or 0)
        return
    # A first call that compiles varies so much that it can hide slow calls after it.
    ns = after_first_calls(table)
    base, head = map(float, table.medians(ns))
    if head - base >= tuning.RULED_OUT * size and _surely_changed(table, ns):
        yield Fact.of(WarningCode.LONGER_WARMUP, base, head)


def _surely_changed(table: AlignedRuns, ns: Floats) -> bool:
    return _changed(table, ns, tuning.LIKELY)


def _changed(table: AlignedRuns, ns: Floats, alpha: float) -> bool:
    scale = np.max(table.medians(ns), initial=1)
    estimate = table.design.difference(ns[None] / scale, tuning.MOST)
    return bool(estimate.significant(alpha).all())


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
        if is_hidden and is_slower and _surely_changed(table, each):
            told = map(float, (before[row], after[row], old, new))
            yield Fact.of(WarningCode.SLOWER_CALLS, *told, paths=[table.paths[row]])
            return


def _heavy(series: Series, fewer: Flags) -> Iterator[tuple[int, Floats]]:
    """The rows that hold much of the case, each with its time in every run.

    Of the phases inside a row, only those count that are called `fewer` times themselves.
    """
    table = series.table
    is_large = series.weight >= tuning.MAIN_PHASE * table.size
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
