"""From origins to findings: each with its size, its cause and its evidence."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from phasewatch.attribution.ledger import LedgerOrigin
from phasewatch.attribution.tree import ROOT
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.causes import Clues
from phasewatch.comparison.outcome import Cause, Fact, Finding, Kind
from phasewatch.comparison.ranks import rank_spread
from phasewatch.comparison.renames import is_renamed
from phasewatch.comparison.significance import SeriesTest
from phasewatch.comparison.tracing import with_functions
from phasewatch.model import figures
from phasewatch.model.base import PhasePath
from phasewatch.model.run import RANGE_COST_NS, WORK, Part
from phasewatch.model.warnings import WarningCode
from phasewatch.stats import tuning

_CAUSE_OF = {Part.HOST: Cause.HOST, Part.KERNEL: Cause.KERNEL, Part.COPY: Cause.MEMCPY}


def of_origins(table: AlignedRuns, origins: Sequence[LedgerOrigin]) -> list[Finding]:
    """A finding for each part of a phase, unless one cause moved several parts."""
    found: list[Finding] = []
    leads: dict[tuple[int, Kind, str], int] = {}
    each = [(origin, _finding(table, origin)) for origin in origins]
    each.sort(key=lambda pair: (pair[0].part not in WORK, pair[1].is_hidden, -abs(pair[0].delta)))
    for origin, finding in each:
        apart = origin.kind if origin.kind in ("shared", "overlap") else ""
        lead = leads.setdefault((origin.row, finding.kind, apart), len(found))
        one_cause = apart or table.tree.changed[origin.row]
        if (
            lead < len(found)
            and origin.part
            and (one_cause or _moves_all_parts(finding, found[lead]))
        ):
            also = found[lead].also_ns | {origin.part: round(finding.delta_ns)}
            found[lead] = found[lead].model_copy(update={"also_ns": also})
        else:
            found.append(finding)
    return found


def _moves_all_parts(*findings: Finding) -> bool:
    return any(
        f.cause in (Cause.CALLS, Cause.LAUNCHES)
        or any(fact.kind == "migrations" for fact in f.facts)
        for f in findings
    )


def _hidden_ns(table: AlignedRuns, origin: LedgerOrigin, rows: Sequence[int]) -> float:
    """How much of the change lies beside the critical path."""
    if origin.kind not in ("change", "shared") or origin.part not in table.hidden:
        return 0
    hidden = table.hidden[origin.part]
    [more] = np.diff(table.medians((hidden[rows] if origin.kind == "change" else hidden).sum(0)))
    own = table.times[origin.part]
    [grown] = np.diff(table.medians(np.nansum(own[rows] if origin.kind == "change" else own, 0)))
    return float(np.clip(more / grown, 0, 1) * origin.delta) if grown else 0


def _finding(table: AlignedRuns, origin: LedgerOrigin) -> Finding:
    lead, test = origin.effects[0], SeriesTest.of(origin.effects[0])
    trials = [SeriesTest.of(effect) for effect in origin.effects]
    clues = Clues(
        table, lead, origin.sources if origin.kind != "shift" and origin.sources else [lead.row]
    )
    cause, facts = _explained(table, origin, clues)
    rows = sorted({*clues.rows, *(effect.row for effect in origin.effects)})
    # The total and the busiest rank are told as the time of one rank.
    per_rank = table.head.ranks if lead.uneven or lead.part is None else 1
    before, delta = origin.before, max(origin.delta, -origin.before)
    # Time of no phase has no size of its own that a reader knows.
    of_case = not before or (origin.row == ROOT and origin.kind in ("change", "shift", "untold"))
    of_case = of_case or origin.kind == "overlap"
    scale = table.size if of_case else before
    below, above = np.sum([each.reach for each in trials], axis=0)
    ns = np.sum([each.ns for each in trials], axis=0)
    if origin.kind == "overlap" and origin.part:  # its test is that of the wait that showed it
        exposed = table.times[origin.part] - table.hidden[origin.part]
        ns = np.nansum(exposed[list(origin.sources)], axis=0)
    base, head = map(float, table.medians(ns))
    measured = head / base - 1 if not of_case and base > 0 and origin.kind != "diffuse" else None
    if origin.kind == "shared":  # it was measured with the phases that stand out
        below, above, measured = below * before / base, above * before / base, None
    if measured is not None and math.isclose(
        1 + measured, 1 + delta / scale, rel_tol=tuning.ADJUSTED
    ):
        measured = None
    base_runs, head_runs = table.design.sides((ns / per_rank).round())
    slower = Kind.REGRESSION if delta > 0 else Kind.IMPROVEMENT
    finding = Finding(
        case=table.head.name,
        path=table.paths[origin.row],
        kind=Kind.SHIFT if origin.kind == "shift" else slower,
        cause=cause,
        facts=facts,
        part=origin.part,
        base_ns=round(before / per_rank),
        head_ns=round((before + delta) / per_rank),
        change=delta / scale,
        ci=(max((delta - below) / scale, -1), (delta + above) / scale),
        relative_to="case" if of_case else "phase",
        measured=measured,
        hidden_ns=round(_hidden_ns(table, origin, rows) / per_rank),
        evidence=test.evidence(),
        base_runs_ns=base_runs.tolist(),
        head_runs_ns=head_runs.tolist(),
        kernels=clues.kernels if origin.kind in ("change", "shift") else [],
        ranks=rank_spread(table, origin.row),
        warning_facts=[
            *_tracing_cost(table, origin),
            *_other_pace(delta / scale, measured if test.controls else None),
        ],
    )
    whole = origin.kind in ("shared", "diffuse") or not table.head.phases.name
    return with_functions(table, finding, None if whole else rows) if origin.certain else finding


def _explained(table: AlignedRuns, origin: LedgerOrigin, clues: Clues) -> tuple[Cause, list[Fact]]:
    tree, row = table.tree, origin.row
    if origin.kind == "shared":
        wall = [Fact.of("wall time")] if tree.flat and origin.part == Part.HOST else []
        return _CAUSE_OF[origin.part or Part.HOST], [Fact.of("shared", tree.flat), *wall]
    if origin.kind == "overlap":
        alone = origin.part == Part.KERNEL and len(clues.kernels) == 1
        return Cause.OVERLAP, [Fact.of("overlap", names=[k.name for k in clues.kernels if alone])]
    if origin.kind == "diffuse":
        sums = {part: np.nansum(table.times[part], axis=0) for part in WORK if part in table.times}
        went = {part: np.diff(table.medians(ns))[0] * origin.delta for part, ns in sums.items()}
        part = max(
            (part for part in went if went[part] > 0), key=went.__getitem__, default=Part.HOST
        )
        return _CAUSE_OF[part], [Fact.of("diffuse" if table.head.phases.name else "no phases")]
    cause, facts = clues.explained()
    others = [table.paths[source] for source in origin.sources if source != row]
    if origin.kind == "shift":
        return cause, [Fact.of("shift", origin.delta, paths=others)]
    if clues.effect.row != row:  # a loop
        return Cause.CALLS, [Fact.of("calls", *table.both("calls", row))]
    if tree.changed[row]:
        facts.insert(0, Fact.of("new phase" if tree.added[row] else "removed phase"))
    elif row == ROOT and cause != Cause.UNMARKED:
        known = all(run.gpu and run.gpu.unattributed_ns is not None for run in table.head.runs)
        facts.insert(0, Fact.of("outside any phase" if known else "no phase known"))
    if clues.effect.uneven and cause != Cause.COMMUNICATION:
        facts.append(Fact.of("few ranks"))
    if beside := [path for path in others if tree.branch[table.rows[path]] != tree.branch[row]]:
        facts.append(Fact.of("together with", paths=beside))
    return cause, [*facts, Fact.of("untold")] if origin.kind == "untold" else facts


def _other_pace(change: float, measured: float | None) -> Iterator[Fact]:
    if measured is not None and min(change, measured) > -1:
        pace = (1 + measured) / (1 + change)
        if abs(math.log(pace)) >= tuning.NOTABLE_PACE:
            yield Fact.of(WarningCode.OTHER_PACE, pace - 1)


def _tracing_cost(table: AlignedRuns, origin: LedgerOrigin) -> Iterator[Fact]:
    """A range costs its parent about as much as it costs itself."""
    if (origin.part, origin.kind, table.head.source) == (Part.HOST, "change", "nsys"):
        row = origin.effects[0].row
        calls = table.tree.calls[:, [row, *np.flatnonzero(np.equal(table.tree.parent, row))]]
        more = float(np.diff(calls.sum(axis=1))[0])
        if 3 * more * RANGE_COST_NS >= origin.delta > 0:
            yield Fact.of(
                WarningCode.TRACING_COST, more, more * RANGE_COST_NS, paths=[table.paths[row]]
            )


def of_structure(table: AlignedRuns, told: Sequence[LedgerOrigin]) -> Iterator[Finding]:
    """Phases that were renamed, and the topmost of those that came or went without a finding."""
    tree = table.tree
    renamed = [old for old in table.renamed if old and is_renamed(old, table.renamed)]
    tops = {tree.branch[row] for row in np.flatnonzero(tree.changed).tolist()}
    tops -= {tree.branch[origin.row] for origin in told}
    if not renamed and not tops:
        return
    whole = figures.with_children(table.work.T, tree.parent).T
    base, head = (side.round().tolist() for side in table.medians(whole))
    places: list[tuple[int, Kind, PhasePath | None]]
    places = [(table.rows[table.renamed[old]], Kind.RENAMED, old) for old in renamed]
    places += [(row, Kind.ADDED if tree.added[row] else Kind.REMOVED, None) for row in sorted(tops)]
    for row, kind, old in places:
        change = (head[row] - base[row]) / (base[row] or table.size)
        yield Finding(
            case=table.head.name,
            path=table.paths[row],
            kind=kind,
            old_path=old,
            base_ns=base[row],
            head_ns=head[row],
            change=change,
            ci=(change, change),
            relative_to="phase" if base[row] else "case",
        )
