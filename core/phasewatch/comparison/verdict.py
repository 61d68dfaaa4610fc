"""An all-clear is a claim. These are the objections that it must answer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.ledger import Effect
from phasewatch.attribution.origins import Books
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison import checks, outside
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.effects import Effects
from phasewatch.comparison.outcome import Fact, Finding, Kind, Verdict
from phasewatch.comparison.series import SHARING
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.case import LAUNCHED_RANKS
from phasewatch.model.policy import Thresholds
from phasewatch.model.run import MetricChange, Part
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning
from phasewatch.stats.design import Design
from phasewatch.stats.estimates import Estimates, Values, ratio

_FORBID = (WarningCode.BASELINE_OUTLIER, WarningCode.JOBS_DISAGREE)
# Warnings that forbid an all-clear where both sides have them, each with the reason that it gives.
_OF_ONE_JOB = {
    WarningCode.SETTINGS_CHANGED: "settings changed",
    WarningCode.SHARED_INSTALL: "shared install",
    WarningCode.SHARED_SYSTEM: "shared system",
    WarningCode.UNLIKE_INSTALLS: "unlike installs",
}
# These do so wherever the head has them.
_OF_THE_HEAD = {
    WarningCode.REPEATED_CAPTURE: "repeated capture",
    WarningCode.STALE_BUILD: "stale build",
}


def decide(
    effects: Effects,
    books: Books,
    findings: Sequence[Finding],
    warning_facts: Sequence[Fact],
    worse: Sequence[MetricChange],
    doubts: Sequence[Fact],
) -> tuple[Verdict, list[Fact]]:
    """The verdict, and for an inconclusive one its reasons, followed by what to do about them.

    `worse` are the figures other than time that look worse, and are no finding. `doubts` are
    the caller's own reasons against an all-clear.
    """
    kinds = {finding.kind for finding in findings}
    if Kind.REGRESSION in kinds:
        return Verdict.REGRESSION, []
    reasons = [fact for fact in warning_facts if fact.kind in _FORBID]
    reasons = reasons or list(doubts)  # both would say that the baseline is in doubt
    reasons += _missing_data(effects, books)
    reasons += _unclosed(effects, warning_facts)
    reasons += _behind_a_faster_machine(effects)
    # More runs would answer none of those.
    if not reasons and not effects.limits.of(ROOT).mute:
        reasons += _too_little_evidence(effects, books, findings)
        reasons = _advising_lockstep(effects.series.table, reasons)
    if not reasons and worse:
        reasons = [
            Fact.of("figure looks worse", worse[0].base, worse[0].head, names=[worse[0].name])
        ]
    if reasons:
        return Verdict.INCONCLUSIVE, reasons
    return Verdict.IMPROVEMENT if Kind.IMPROVEMENT in kinds else Verdict.UNCHANGED, []


def slowdown_ruled_out(effects: Effects) -> bool:
    """Whether neither the total nor a main phase can be slower by its `min_change`."""
    return bool(effects.total) and all(
        estimate.shift + estimate.margin() < math.log1p(min_change)
        for estimate, _, min_change in _main_tests(effects)
    )


def leans_slower(effects: Effects) -> bool:
    """Whether the total or a main phase was measured as notably slower, perhaps by chance.

    A sure rise does not count, as more runs would add nothing to it.
    """
    return any(
        estimate.shift >= math.log1p(tuning.LOOKS_LARGE * min_change)
        and not estimate.significant(alpha)
        for estimate, alpha, min_change in _main_tests(effects)
    )


def could_hide_slowdown(effects: Effects) -> bool:
    """Whether the total or a main phase could be slower by `MUST_NOT_HIDE` times `min_change`.

    As in `leans_slower`, a sure change does not count.
    """
    return any(
        estimate.shift + estimate.margin() >= math.log1p(tuning.MUST_NOT_HIDE * min_change)
        and not estimate.significant(alpha)
        for estimate, alpha, min_change in _main_tests(effects)
    )


def _main_tests(effects: Effects) -> Iterator[tuple[Estimates, float, float]]:
    """The estimate, alpha and `min_change` of the total and each main phase, unless it is muted."""
    series = effects.series
    if effects.total and not (limits := effects.limits.of(ROOT)).mute:
        test = SeriesTest.of(effects.total)
        yield test.estimate, test.alpha, limits.min_change
    for k in np.flatnonzero(series.main).tolist():
        if not (limits := effects.limits.of(int(series.row[k]), series.part[k])).mute:
            yield effects.estimates[k], float(effects.alpha[k]), limits.min_change


def _missing_data(effects: Effects, books: Books) -> Iterator[Fact]:
    table = effects.series.table
    gaps = checks.partly_missing(table).items()
    if main := [table.paths[row] for row, ns in gaps if ns >= table.main_ns]:
        yield Fact.of("times missing", paths=main)
    base, head = ({w.code: w.message for w in case.warnings} for case in (table.base, table.head))
    if (
        WarningCode.LOST_EVENTS in head.keys() - base.keys()
        or checks.lost_launches(table.head) > tuning.LOST_LAUNCHES
    ):
        yield Fact.of("events lost")
    if damage := (base | head).get(WarningCode.DAMAGED_TRACE):
        yield Fact.of("trace damaged", names=[damage])
    crash = head.get(WarningCode.WORKER_CRASHED)
    if crash and crash != base.get(WarningCode.WORKER_CRASHED):
        yield Fact.of("worker crashed", names=[crash])
    # Once the baseline is from another job, each side has run by its own settings.
    doubts = _OF_THE_HEAD | {code: kind for code, kind in _OF_ONE_JOB.items() if code in base}
    yield from (Fact.of(kind, names=[head[code]]) for code, kind in doubts.items() if code in head)
    if not effects.total and not len(effects.series):
        yield Fact.of("nothing in common")
    untold = [o for o in books.near_misses if o.kind == "untold" and o.delta > 0]
    if sum(origin.delta for origin in untold) > effects.limits.general.min_change * table.size:
        kind = "maybe inside" if table.tree.flat else "maybe old code"
        if not any(table.tree.added[o.row] for o in untold):
            nested = "maybe nested" if table.tree.flat else kind
            kind = "range gone" if table.tree.removed.any() else nested
        yield Fact.of(
            kind, sum(o.delta for o in untold), paths=[table.paths[o.row] for o in untold]
        )


def _unclosed(effects: Effects, warning_facts: Sequence[Fact]) -> Iterator[Fact]:
    """A range that never ends has no time, so its work shows only in the process's lifetime."""
    table = effects.series.table
    if not len(rows := table.unclosed):
        return
    was_main = table.medians(table.column("self_ns")[rows])[0] >= table.main_ns
    lives_longer = any(map(outside.lives_longer, warning_facts))
    suspects = rows[(was_main & table.newly_unclosed) | lives_longer].tolist()
    if suspects := [row for row in suspects if not effects.limits.of(row).mute]:
        yield Fact.of("never ended", paths=[table.paths[row] for row in suspects])


def _behind_a_faster_machine(effects: Effects) -> Iterator[Fact]:
    """Between jobs, a phase that stayed behind while all others fell alike may be slower.

    History of the same environment tells a real gain from the machine's. With that, the phase
    must have risen.
    """
    series, table = effects.series, effects.series.table
    if table.design.same_job:
        return
    is_known = table.design.noise == "history" and table.base.environment == table.head.environment
    for part in SHARING:
        own = np.flatnonzero(series.of(part) & series.always)
        shifts = np.log(series.head_ns[own] / series.base_ns[own])
        if len(own) <= tuning.FEWEST_FOR_COMMON_MODE or (pace := float(np.median(shifts))) >= 0:
            continue
        for k, shift in zip(own[series.main[own]].tolist(), shifts[series.main[own]], strict=True):
            limits, others = effects.limits.of(int(series.row[k]), part), shifts[own != k]
            alike = (np.abs(others / pace - 1) <= tuning.MOST).mean() >= tuning.NEARLY_ALL
            is_behind = (shift > 0 or not is_known) and shift - pace >= _ruled_out(limits)
            if alike and is_behind and not limits.mute:
                figures = -math.expm1(pace), math.expm1(shift - pace)
                yield Fact.of("machine faster", *figures, paths=[table.paths[series.row[k]]])
                yield Fact.of("one job")
                return


def _too_little_evidence(
    effects: Effects, books: Books, findings: Sequence[Finding]
) -> Iterator[Fact]:
    table, limits = effects.series.table, effects.limits.of(ROOT)
    if effects.total:
        test = SeriesTest.of(effects.total)
        total = replace(test.estimate, shift=test.estimate.shift - _excused(effects.total, books))
        alpha = test.alpha
    elif len(effects.series):  # a source with no total is judged by its heaviest phase
        total, alpha = effects.estimates[0], float(effects.alpha[0])
        limits = effects.limits.of(int(effects.series.row[0]))
    else:
        return
    suspects = [
        origin
        for origin in books.near_misses
        if origin.kind in ("change", "shared") and origin.delta > 0
        if origin.after >= table.main_ns
    ]
    slower = total.shift >= math.log1p(tuning.LOOKS_LARGE * limits.min_change) and not limits.mute
    if not total.df:
        # The total's own fall may be luck, and less memory says nothing of time.
        gains = (-f.delta_ns for f in findings if f.kind == Kind.IMPROVEMENT and not f.metric)
        saved = min(sum(gains), -math.expm1(total.shift) * table.size)
        if saved <= sum(origin.delta for origin in suspects):
            yield Fact.of("one run", tuning.FEW_DF)
    elif slower and total.p < tuning.LOOKS_SLOWER:
        by_machine = effects.machine > tuning.MOST * total.shift
        yield Fact.of("machine slower" if by_machine else "total looks slower")
        yield _remedy(table.design, total, 0 if by_machine else abs(total.shift), alpha)
    elif suspects:
        test = SeriesTest.of(suspects[0].effects[0])
        yield Fact.of("phase looks slower")
        yield _remedy(table.design, test.estimate, abs(test.estimate.shift), test.alpha)
    elif total.shift + total.margin() >= (limit := _ruled_out(limits)) and not limits.mute:
        paths = [] if effects.total else [table.paths[effects.series.row[0]]]
        yield Fact.of("not ruled out", math.expm1(limit), paths=paths)
        yield _remedy(table.design, total, limit - total.shift.clip(0), tuning.CONFIRMED)
    elif not effects.total and (vague := _not_ruled_out(effects)) is not None:
        estimate = effects.estimates[vague]
        yield Fact.of("phase not ruled out", paths=[table.paths[effects.series.row[vague]]])
        yield _remedy(table.design, estimate, _ruled_out(limits), tuning.CONFIRMED)
    elif table.design.lockstep and (fact := next(_slower_in_most_pairs(effects, books), None)):
        yield fact


def _not_ruled_out(effects: Effects) -> int | None:
    """With no total: a series that could by itself add as much time as an all-clear denies."""
    series, estimates = effects.series, effects.estimates
    most = series.base_ns * ratio(estimates.shift + estimates.margin())
    # A change that is sure has been judged, and may be time that only moved.
    for k in np.flatnonzero(~estimates.significant(effects.alpha)).tolist():
        limits = effects.limits.of(int(series.row[k]), series.part[k])
        if most[k] >= math.expm1(_ruled_out(limits)) * series.table.size and not limits.mute:
            return int(k)
    return None


def _excused(total: Effect, books: Books) -> float:
    """How much of the total's shift the policy keeps quiet."""
    share = max(books.silenced_ns, 0) / max(total.after, 1)
    return -math.log(max(1 - share, tuning.FINEST))


def _slower_in_most_pairs(effects: Effects, books: Books) -> Iterator[Fact]:
    """One wild pair widens a t-test until it sees nothing, however well the others agree."""
    series, table = effects.series, effects.series.table

    def by_pair(levels: Floats) -> Floats:
        base, head = table.design.sides(levels)
        return head - base

    # A change that the t-test did see has been judged, and may be time that only moved.
    unseen = series.main & (effects.estimates.p >= tuning.CONFIRMED)
    tests: list[tuple[int, Part | None, float, Floats]] = [
        (int(series.row[k]), series.part[k], series.base_ns[k], by_pair(effects.levels(k)))
        for k in np.flatnonzero(unseen).tolist()
    ]
    if total := effects.total:
        shifts = by_pair(np.log(SeriesTest.of(total).ns)) - _excused(total, books)
        tests.append((ROOT, None, total.before, shifts))
    for row, part, before, shifts in tests:
        limits, rises = effects.limits.of(row, part), before * ratio(shifts)
        slower = sum(rise > 0 and limits.passed_by(rise, before, table.size) for rise in rises)
        if len(rises) - slower <= tuning.WILD_PAIRS * len(rises) and not limits.mute:
            paths = [table.paths[row]] if part else []
            yield Fact.of("slower in most pairs", slower, len(rises), paths=paths)


def _advising_lockstep(table: AlignedRuns, reasons: list[Fact]) -> list[Fact]:
    """Against noise it is the best remedy, where it can be had and has not been tried."""
    head = table.head
    tried = any(run.turns for run in head.runs) or WarningCode.NO_LOCKSTEP in {
        w.code for w in head.warnings
    }
    has_ranks = head.ranks > 1 or LAUNCHED_RANKS in head.fingerprint
    if tried or head.source not in ("nsys", "lifetime") or has_ranks or not reasons:
        return reasons
    kept = [fact for fact in reasons if fact.kind not in ("quieter machine", "one job")]
    return reasons if reasons[-1].kind == "one run" else [*kept, Fact.of("lockstep")]


def _ruled_out(limits: Thresholds) -> float:
    return math.log1p(max(tuning.RULED_OUT, limits.min_change))


def _remedy(design: Design, estimate: Estimates, gap: Values, alpha: float) -> Fact:
    """More runs, if a number that can be afforded would show such a gap four times in five."""
    more = np.arange(1, tuning.MOST_RUNS_ADVISED + 1)
    now, then = (1 / (design.base_runs + n) + 1 / (design.head_runs + n) for n in (0, more))
    future = replace(estimate, within=estimate.within * then / now, df=estimate.df + more)
    if (enough := future.detectable(alpha) <= gap).any():
        return Fact.of("more runs", more[enough.argmax()])
    if estimate.slack > estimate.se:
        return Fact.of("more digits")
    return Fact.of("quieter machine" if design.same_job else "one job")
