"""Putting origins into words: one finding a phase, and one for a loop that runs more often."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from phasewatch import words
from phasewatch.comparison import causes
from phasewatch.comparison.estimate import ratio
from phasewatch.comparison.kernel_changes import kernel_changes
from phasewatch.comparison.moves import Move
from phasewatch.comparison.origins import Origin
from phasewatch.comparison.outcome import WALL_TIME, Cause, Finding, Kind
from phasewatch.comparison.rank_spread import rank_spread
from phasewatch.comparison.renames import is_renamed
from phasewatch.comparison.table import ROOT, Table
from phasewatch.comparison.together import Together
from phasewatch.model import figures
from phasewatch.model.caveats import Caveat, Code
from phasewatch.model.run import RANGE_COST_NS, WORK, Part


def of_origins(table: Table, origins: Sequence[Origin]) -> list[Finding]:
    grouped: dict[tuple[int, Kind], list[Origin]] = defaultdict(list)
    for origin in sorted(origins, key=lambda origin: -abs(origin.move.delta_ns)):
        grouped[_place(table, origin), origin.kind].append(origin)
    # Host time that became GPU time in one phase, say, is told by the larger side alone.
    main: dict[int, tuple[Kind, list[Origin]]] = {}
    for (row, kind), group in grouped.items():
        main.setdefault(row, (kind, group))
    return [_finding(table, row, kind, group) for row, (kind, group) in main.items()]


def _place(table: Table, origin: Origin) -> int:
    """A phase that is new, gone or entered more often because its parent is, is not the origin."""
    row = origin.move.row
    if table.added[row] or table.removed[row]:
        while table.added[above := table.parent[row]] or table.removed[above]:
            row = above
    elif causes.explain(origin.move)[0] == Cause.CALLS:
        while (above := table.parent[row]) != ROOT and _entered_alike(table, row, above):
            row = above
    return row


def _entered_alike(table: Table, row: int, above: int) -> bool:
    (base, head), (base_above, head_above) = table.both("calls", row), table.both("calls", above)
    if not min(base, head, base_above, head_above) > 0 or base == head:
        return False
    return math.log(head_above / base_above) / math.log(head / base) > 0.5


def _finding(table: Table, row: int, kind: Kind, group: list[Origin]) -> Finding:
    lead = group[0].move
    moves = [origin.move for origin in group if origin.move.part == lead.part]
    cause, detail = causes.explain(lead)
    if cause == Cause.CALLS:
        detail = f"{words.count(*table.both('calls', row))} calls a run"
    if kind == Kind.SHIFT:
        sources = (
            words.path(table.paths[r]) if r else "outside any phase" for r in group[0].sources
        )
        detail = f"{words.duration(lead.delta_ns)} moved here from {words.some(sources)}"
    elif table.added[row] or table.removed[row]:
        detail = f"{'new' if table.added[row] else 'removed'} phase: {detail}"
    elif row == ROOT:
        known = all(run.gpu and run.gpu.unattributed_ns is not None for run in table.head.runs)
        detail = f"{'outside any phase' if known else 'the timer names no phase for it'}: {detail}"
    return sized(table, moves, row, kind).model_copy(
        update={
            "cause": cause,
            "detail": detail,
            "kernels": kernel_changes(table, lead.row),
            "warnings": list(_tracing_cost(table, lead)) if kind == Kind.REGRESSION else [],
        }
    )


def sized(table: Table, moves: Sequence[Move], row: int, kind: Kind) -> Finding:
    """The figures of a finding, summed over its moves."""
    per_rank = table.head.ranks if moves and moves[0].measure == "busiest" else 1
    base, delta = sum(m.series.base_ns for m in moves), sum(m.delta_ns for m in moves)
    low, high = (sum(move.ci_ns[end] for move in moves) for end in (0, 1))
    runs = np.sum([move.runs_ns for move in moves] or [np.zeros(table.design.runs)], axis=0)
    base_runs, head_runs = table.design.sides((runs / per_rank).round())
    scale = base or table.size
    return Finding(
        case=table.head.name,
        path=table.paths[row],
        kind=kind,
        part=moves[0].part if moves else None,
        base_ns=round(base / per_rank),
        head_ns=round(max(base + delta, 0) / per_rank),
        change=max(delta / scale, -1),
        ci=(max(low / scale, -1), max(high / scale, -1)),
        relative_to="phase" if base else "case",
        base_runs_ns=base_runs.tolist(),
        head_runs_ns=head_runs.tolist(),
        ranks=rank_spread(table, row),
    )


def _tracing_cost(table: Table, move: Move) -> Iterator[Caveat]:
    """A range costs its parent about as much as it costs itself."""
    rows = [move.row, *(row for row, parent in enumerate(table.parent) if parent == move.row)]
    base, head = table.medians(np.nansum(table.column("calls")[:, rows], axis=1))
    cost = float(head - base) * RANGE_COST_NS
    if (
        move.part == Part.HOST
        and table.head.source.startswith("nsys")
        and cost >= move.delta_ns / 3
    ):
        yield Caveat(
            code=Code.TRACING_COST,
            message=f"{words.path(table.paths[move.row])} has {head - base:,.0f} more ranges, "
            f"which cost about {words.duration(cost)} to trace. That may be the whole change; "
            "exclude or remove them to be sure.",
        )


def of_together(table: Table, together: Together) -> Finding:
    members = together.members[:1] if table.head.flat else together.members  # a list has no sum
    estimate, base = together.estimate, sum(series.base_ns for series in members)
    runs = table.design.sides(np.sum([series.ns for series in members], axis=0))
    change, on_host = ratio(estimate.shift), together.part == Part.HOST
    moved = (WALL_TIME if table.head.flat else "host code") if on_host else "kernels"
    return Finding(
        case=table.head.name,
        path=(),
        kind=Kind.REGRESSION if change > 0 else Kind.IMPROVEMENT,
        part=together.part,
        cause=Cause.HOST if on_host else Cause.KERNEL,
        detail=f"the {moved} of all phases moved together, as from build flags, a library or the "
        "machine" + "; the times are the longest phase's" * bool(table.head.flat),
        base_ns=round(base),
        head_ns=round(base * (1 + change)),
        change=change,
        ci=(ratio(estimate.interval()[0]), ratio(estimate.interval()[1])),
        base_runs_ns=runs[0].tolist(),
        head_runs_ns=runs[1].tolist(),
    )


def of_structure(table: Table, moves: Sequence[Move], told: set[int]) -> Iterator[Finding]:
    """Phases that were renamed, and the topmost of those that came or went without a finding."""
    heaviest = {move.row: move for move in sorted(moves, key=lambda move: move.series.weight)}
    own = np.nansum([table.times[part] for part in WORK], axis=0)
    base, head = table.medians(figures.with_children(own, table.parent))

    def plain(row: int, kind: Kind) -> Finding:
        delta, scale = float(head[row] - base[row]), float(base[row]) or table.size
        return sized(table, [], row, kind).model_copy(
            update={
                "base_ns": round(base[row]),
                "head_ns": round(head[row]),
                "change": delta / scale,
                "ci": (delta / scale,) * 2,
                "relative_to": "phase" if base[row] else "case",
                "base_runs_ns": [],
                "head_runs_ns": [],
            }
        )

    for old, new in table.renamed.items():
        if old and is_renamed(old, table.renamed):
            row = table.row_of(new)
            kind = Kind.RENAMED
            finding = (
                sized(table, [heaviest[row]], row, kind) if row in heaviest else plain(row, kind)
            )
            detail = f"was {words.some([words.path(old)])}"
            yield finding.model_copy(update={"old_path": old, "detail": detail})
    for kind, changed in ((Kind.ADDED, table.added), (Kind.REMOVED, table.removed)):
        for row in np.flatnonzero(changed).tolist():
            if row not in told and not changed[table.parent[row]]:
                yield plain(row, kind)
