"""One case, from its aligned runs to its verdict. Read from top to bottom."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.ledger import Effect, LedgerOrigin
from phasewatch.attribution.origins import attribute
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison import checks, figures, findings, layers, outside, verdict
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.effects import Effects, of_total
from phasewatch.comparison.inheritance import noting_inheritance
from phasewatch.comparison.outcome import CaseComparison, Change, Fact, Finding, PhaseRow, Verdict
from phasewatch.comparison.series import series_of
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.figures import GPU_COLUMNS, added, depth_first, plain, with_children
from phasewatch.model.moment import Moment
from phasewatch.model.policy import Limits, Policy
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning
from phasewatch.stats.estimates import ratio


def judge(
    table: AlignedRuns, policy: Policy, alpha: float, by_old_names: bool, doubts: Sequence[Fact]
) -> tuple[CaseComparison, list[Finding]]:
    """The case's verdict with its figures, and its findings, none of them put into words yet.

    `alpha` is the chance of a false alarm that this case may spend. With `by_old_names`, the
    policy's rules see a renamed phase as the baseline has it, so that no rename can mute it.
    `doubts` are reasons against an all-clear that the runs themselves do not show.
    """
    design, ranks = table.design, table.head.ranks
    of_figures = alpha * tuning.BUDGET_OF_FIGURES if figures.measured_throughout(table) else 0
    old = {new: old for old, new in table.renamed.items()} if by_old_names else {}
    limits = Limits(policy, table.head.name, [old.get(path, path) for path in table.paths])

    series = series_of(table, limits)
    effects = Effects(series, limits, alpha - of_figures)
    books = attribute(effects.ledger())
    # Both totals must span the same code, whatever each side has marked of it.
    marked = sum(effect.delta for effect in books.newly_marked) / ranks
    totals = table.total + np.where(design.group == 1, max(-marked, 0), max(marked, 0))
    if marked and effects.total:
        effects.total = of_total(table, totals, SeriesTest.of(effects.total).alpha)
    total, test = (
        _change(table, effects.total, totals),
        effects.total and SeriesTest.of(effects.total),
    )
    unexplained = (effects.total.delta - books.explained_ns) / ranks if effects.total else None

    found = findings.of_origins(table, books.origins)
    found += [
        f
        for f in findings.of_structure(table, books.origins)
        if not limits.of(table.rows[f.path]).mute
    ]
    found = noting_inheritance(table, layers.grouped(table, found))
    drift = 0 if design.same_job else _drift(total, unexplained)
    metrics = list(figures.compared(table, policy, of_figures, drift))
    found += [each.finding for each in metrics if each.finding]

    startup = _startup(table)
    warning_facts = [*outside.of_startup(table, startup), *checks.of_runs(series)]
    warning_facts += outside.of_margins(table, marked)
    odd = [table.paths[effect.row] for effect in effects.in_doubt]
    odd = list(filter(None, odd)) or odd
    if odd := odd + [(each.change.name,) for each in metrics if each.odd_baseline]:
        warning_facts.append(Fact.of(WarningCode.BASELINE_OUTLIER, paths=odd))
    if left_out := figures.left_out(table):
        warning_facts.append(Fact.of(WarningCode.FIGURE_LEFT_OUT, names=left_out))
    worse = [each.change for each in metrics if each.looks_worse]
    answer, reasons = verdict.decide(effects, books, found, warning_facts, worse, doubts)
    longer_outside = None
    if not outside.has_surely_grown(warning_facts):
        longer_outside = outside.notably_longer(table, totals)
        if answer in (Verdict.UNCHANGED, Verdict.IMPROVEMENT):
            warning_facts += outside.of_all_clear(table, longer_outside)
    if any(reason.kind == "never ended" for reason in reasons):  # its time seems to come after
        warning_facts = [fact for fact in warning_facts if not outside.lives_longer(fact)]

    return CaseComparison(
        name=table.head.name,
        verdict=answer,
        reasons=reasons,
        base_runs=design.base_runs,
        head_runs=design.head_runs,
        history=len(table.cases) - 2,
        ranks=ranks,
        noise=design.noise,
        total=total,
        evidence=test and test.evidence(),
        overlap_ns=round(books.overlap_ns / ranks),
        unexplained_ns=unexplained and round(unexplained),
        silenced_ns=round(books.silenced_ns / ranks),
        newly_marked_ns=round(marked),
        near_misses=findings.of_origins(table, books.near_misses[: tuning.MOST_NEAR_MISSES]),
        startup=startup,
        detectable=test and float(ratio(test.estimate.detectable(test.alpha))),
        **_reach(effects, [*books.origins, *books.near_misses]),
        ruled_out=verdict.slowdown_ruled_out(effects),
        leans_slower=verdict.leans_slower(effects) or longer_outside is not None,
        could_hide_slowdown=design.noise == "lockstep" and verdict.could_hide_slowdown(effects),
        runs_needed=next(
            (round(r.values[0]) for r in reasons if r.kind in ("more runs", "one run")), None
        ),
        phases=list(_phase_rows(table)),
        metrics=[each.change for each in metrics],
        warning_facts=warning_facts,
        moments=_moments(table) if any(finding.cause for finding in found) else None,
    ), found


def _change(table: AlignedRuns, effect: Effect | None, ns: Floats) -> Change:
    """Of one rank's time, between geometric means, which is what the test compares."""
    if not effect:
        base, head = table.medians(ns)
        return Change(base_ns=plain(float(base)), head_ns=plain(float(head)))
    below, above = SeriesTest.of(effect).reach
    return Change(
        base_ns=round(effect.before / table.head.ranks),
        head_ns=round(effect.after / table.head.ranks),
        change=effect.delta / effect.before,
        ci=((effect.delta - below) / effect.before, (effect.delta + above) / effect.before),
    )


def _startup(table: AlignedRuns) -> Change | None:
    """None if it is too short to mention."""
    ns = table.of_runs(lambda run: run.startup_ns)
    notable = np.max(table.medians(ns)) >= tuning.NOTABLE_STARTUP * table.size / table.head.ranks
    return _change(table, of_total(table, ns, 0), ns) if notable else None


def _moments(table: AlignedRuns) -> tuple[Moment, Moment] | None:
    """Only where both sides' steps run from and to the same thing."""
    base, head = table.base.moment, table.head.moment
    if not base or not head:
        return None
    renamed = {(old[-1], new[-1]) for old, new in table.renamed.items() if old}
    return (base, head) if base.step == head.step or (base.step, head.step) in renamed else None


def _drift(total: Change, unexplained: float | None) -> float:
    """The shift of the total that no finding explains, which may be the machine's."""
    return (
        math.log(max(1 + unexplained / total.base_ns, tuning.FINEST))
        if unexplained and total.base_ns
        else 0
    )


def _reach(effects: Effects, named: Sequence[LedgerOrigin]) -> dict[str, Any]:
    """Of the main phases: what would be detected, and the most that any but the named moved."""
    series, main = effects.series, effects.series.main
    if not main.any():
        return {}
    rows = [row for origin in named for row in (*origin.sources, *(e.row for e in origin.effects))]
    others = effects.estimates[main & ~np.isin(series.row, rows)]
    known = len(others.df) and others.df.all() and all(o.kind != "shared" for o in named)
    detectable = ratio(effects.estimates[main].detectable(effects.alpha[main]))
    return {
        "detectable_in_phase": float(np.median(detectable)),
        "detectable_in_noisiest": float(detectable.max()),
        "noisiest_phase": series.table.paths[series.row[main][detectable.argmax()]],
        "cleared": float(ratio(np.abs(others.shift) + others.margin()).max()) if known else None,
        "cleared_others": len(others.df) < main.sum() or any(series.table.tree.changed[rows]),
    }


def _phase_rows(table: AlignedRuns) -> Iterator[PhaseRow]:
    """In reading order."""
    tree, on_gpu = table.tree, added([table.column(name) for name in GPU_COLUMNS])
    gpu = with_children(on_gpu.T, tree.parent).T
    medians = np.array([*table.medians(table.column("wall_ns")), *table.medians(gpu)])
    medians[np.array([tree.added, tree.removed] * 2)] = np.nan
    rows = medians.T.tolist()
    for row in depth_first(tree.parent):
        if row != ROOT:
            base, head, base_gpu, head_gpu = map(plain, rows[row])
            yield PhaseRow(
                path=table.paths[row],
                base_ns=base,
                head_ns=head,
                base_gpu_ns=base_gpu,
                head_gpu_ns=head_gpu,
            )
