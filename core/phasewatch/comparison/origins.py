"""Where a change began: not a wait for it, and not work that only moved."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.comparison.moves import Move
from phasewatch.comparison.outcome import Kind
from phasewatch.comparison.table import ROOT, Table
from phasewatch.model.run import WORK, Part

_CLEARLY = 0.0005  # the chance at which a fall may offset a certain rise
_CONFIRMED = 0.025
_ECHOES = (
    (0.005, 1 / 5),
    (0.02, 1 / 20),
)  # under this share of the case, and of the largest change


@dataclass(frozen=True)
class Origin:
    move: Move
    kind: Kind
    sources: list[int] = field(default_factory=list)  # for a shift: the rows that it came from


def origins(
    table: Table, moves: Sequence[Move], matter: Sequence[Move], floor_ns: float
) -> list[Origin]:
    """`matter` are those of `moves` that are certain and large enough."""
    work = [move for move in matter if move.part in WORK]
    found = list(_of_work(table, moves, work, floor_ns))
    for part in (Part.COMMUNICATION, Part.WAIT):
        own = [move for move in matter if move.part == part]
        found += _of_standing_still(table, moves, own, work, floor_ns)
        work += [origin.move for origin in found if origin.move.part == part]
    return found


def without_echoes(found: Sequence[Origin], case_ns: float) -> list[Origin]:
    """A large change of host code moves small phases too, through caches and the allocator."""
    on_host = [o.move for o in found if o.move.part == Part.HOST and o.kind != Kind.SHIFT]
    largest = max((abs(move.delta_ns) for move in on_host), default=0)
    faint = max(min(of_case * case_ns, of_largest * largest) for of_case, of_largest in _ECHOES)
    echoes = {id(move) for move in on_host if abs(move.delta_ns) < faint and not move.counted}
    return [origin for origin in found if id(origin.move) not in echoes]


def _of_work(
    table: Table, moves: Sequence[Move], work: Sequence[Move], floor_ns: float
) -> Iterator[Origin]:
    rises = sorted((m for m in work if m.delta_ns > 0), key=lambda move: -move.delta_ns)
    falls = [m for m in moves if m.part in WORK and m.delta_ns < 0]
    falls = [m for m in falls if m.certain or m.estimate.p < _CLEARLY]
    spent: set[int] = set()

    def unspent(part: Part) -> list[Move]:
        return [fall for fall in falls if id(fall) not in spent and fall.part == part]

    def shift(group: Sequence[Move], sources: Sequence[Move]) -> list[Origin]:
        if not _only_moved(table, group, sources):
            return []
        if -sum(s.delta_ns for s in sources) < 1.5 * sum(rise.delta_ns for rise in group):
            spent.update(map(id, sources))  # else the rest of the fall is an improvement
        return [Origin(rise, Kind.SHIFT, [source.row for source in sources]) for rise in group]

    left = []
    for rise in rises:
        if table.added[rise.row] and not _costs_more(table, rise, floor_ns):
            above = _nearest_old(table, rise.row)
            spent.update(id(fall) for fall in falls if fall.row == above)
            continue
        nearest = sorted(unspent(rise.part), key=lambda f: abs(f.delta_ns + rise.delta_ns))[:1]
        if rise.measure != "busiest" and (shifted := shift([rise], nearest)):
            yield from shifted
        else:
            left.append(rise)
    for part in WORK:
        group = [rise for rise in left if rise.part == part and rise.measure != "busiest"]
        shifted = shift(group, unspent(part))
        yield from shifted
        left = [rise for rise in left if not (shifted and any(rise is r for r in group))]
    yield from (Origin(rise, Kind.REGRESSION) for rise in left)
    for fall in work:
        if fall.delta_ns < 0 and id(fall) not in spent and _saves_time(table, fall, floor_ns):
            yield Origin(fall, Kind.IMPROVEMENT)


def _only_moved(table: Table, rises: Sequence[Move], falls: Sequence[Move]) -> bool:
    """The falls pay for the rises. A far larger one is its own gain, unless phases changed."""
    rise, fall = sum(m.delta_ns for m in rises), -sum(m.delta_ns for m in falls)
    noise = 2 * math.hypot(*(move.se_ns for move in (*rises, *falls)))
    rebuilt = all(table.added[m.row] for m in rises) or all(table.removed[m.row] for m in falls)
    paid = fall > rise / 2 > 0 and rise - fall <= max(noise, 0.1 * rise)
    return paid and (rebuilt or fall <= 2 * rise)


def _nearest_old(table: Table, row: int) -> int:
    while table.added[row] or table.removed[row]:
        row = table.parent[row]
    return row


def _around(table: Table, move: Move) -> Floats:
    """The time of the phase above one that came or went, with all that came or went below it."""
    if table.head.flat:  # any phase may be the one above, so only the total can tell
        return np.nan_to_num(table.total) * table.head.ranks
    above = _nearest_old(table, move.row)
    changed = np.flatnonzero(table.added | table.removed).tolist()
    rows = [above, *(row for row in changed if _nearest_old(table, row) == above)]
    time: Floats = np.nansum(table.times[move.part][:, rows], axis=1)
    if above == ROOT and move.part == Part.HOST:
        time += [run.outside_ns * table.head.ranks for run in table.runs]
    return time


def _grew(table: Table, time: Floats, least_ns: float, alpha: float = _CONFIRMED) -> bool:
    scale = max(float(np.abs(time[: table.design.runs]).mean()), 1)
    time = np.where(np.arange(len(time)) < table.design.runs, time, np.nan)
    estimate = table.design.difference(time / scale, bound=0.5)
    return estimate.shift * scale > least_ns and estimate.significant(alpha)


def _costs_more(table: Table, rise: Move, floor_ns: float) -> bool:
    """A new range around old code takes its time from the phase above."""
    return _grew(table, _around(table, rise), max(floor_ns, rise.delta_ns / 10), rise.alpha)


def _saves_time(table: Table, fall: Move, floor_ns: float) -> bool:
    least = max(floor_ns, -fall.delta_ns / 10)
    return not table.removed[fall.row] or _grew(table, -_around(table, fall), least, fall.alpha)


def _of_standing_still(
    table: Table, moves: Sequence[Move], own: Sequence[Move], work: Sequence[Move], floor_ns: float
) -> Iterator[Origin]:
    """Waiting is a finding only as far as the work that is waited for does not explain it."""
    for direction, kind in ((1, Kind.REGRESSION), (-1, Kind.IMPROVEMENT)):
        if not (group := [move for move in own if move.delta_ns * direction > 0]):
            continue
        part, size = group[0].part, sum(abs(move.delta_ns) for move in group)
        explained = _explained(table, work, part, direction)
        time = direction * _unexplained(table, part, direction)
        if size > 1.5 * explained and _grew(table, time, max(floor_ns, size / 10, explained / 2)):
            yield from (Origin(move, kind) for move in group)
        elif direction > 0 and size > 1.5 * explained:
            falls = [m for m in moves if m.part == part and m.delta_ns < 0 and m.certain]
            if _only_moved(table, group, falls):
                yield from (Origin(move, Kind.SHIFT, [f.row for f in falls]) for move in group)


def _explained(table: Table, work: Sequence[Move], part: Part, direction: int) -> float:
    """How much standing still the findings so far account for."""
    if part == Part.WAIT:
        return sum(max(m.delta_ns * direction, 0) for m in work if m.part != Part.HOST)
    # Every other rank waits for a slower one, and a faster one waits for them.
    return sum(abs(move.delta_ns) for move in work) * max(table.head.ranks - 1, 1)


def _unexplained(table: Table, part: Part, direction: int) -> Floats:
    """The case's waiting, less slower GPU work, and less what a faster host gets there sooner."""

    def whole(*parts: Part) -> Floats:
        time: Floats = np.nansum([table.times[p] for p in parts], axis=(0, 2))
        return time

    def went(time: Floats) -> float:
        base, head = table.medians(time)
        return float(np.sign(head - base)) * direction

    gpu, host = whole(Part.KERNEL, Part.COPY), whole(Part.HOST)
    waited_for = gpu * (went(gpu) > 0) if part == Part.WAIT else 0
    return whole(part) - waited_for + host * (went(host) < 0)
