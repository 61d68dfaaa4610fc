"""Cost that only moved between phases, which is no step."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Flags
from phasewatch.history.events import Event
from phasewatch.history.panel import Move, Panel
from phasewatch.model.base import PhasePath

_CLEARLY = 3  # standard errors
_UNPAID = 0.1  # how much of a rise a fall may leave over


def nearest_lasting(paths: Sequence[PhasePath], lasting: Flags) -> list[int]:
    """For each path, the row of its nearest ancestor that is there both before and after."""
    row_of, found = {path: row for row, path in enumerate(paths)}, [0]
    for path in paths[1:]:
        parent = row_of.get(path[:-1], 0)
        found.append(parent if lasting[parent] else found[parent])
    return found


def without_new_ranges(
    event: Event, panel: Panel, above: Sequence[int], moves: list[Move]
) -> list[Move]:
    """A range that comes or goes counts only as far as it and the phase above moved in sum."""
    before, after = event.medians(panel.times)
    families: dict[int, set[int]] = {}
    for row in np.flatnonzero((before > 0) != (after > 0)).tolist():
        families.setdefault(above[row], {above[row]}).add(row)
    for rows in families.values():
        if not (members := [move for move in moves if move.row in rows]):
            continue
        net = event.levels(panel.times[list(rows)].sum(axis=0))
        moves = [move for move in moves if move.row not in rows]
        along = [move for move in members if move.delta * net.delta > 0]
        gross = abs(sum(move.delta for move in along))
        if along and abs(net.delta) > max(_CLEARLY * net.error, _UNPAID * gross):
            # Where the sum moved clearly less, the rest was there before under another name.
            kept = abs(net.delta) / gross if gross - abs(net.delta) > _CLEARLY * net.error else 1
            moves += [_scaled(move, kept) for move in along]
    return moves


def without_shifts(event: Event, panel: Panel, moves: Sequence[Move]) -> list[Move]:
    """Rises and falls may pay for each other, all together or in pairs."""

    def cancel(group: Sequence[Move]) -> bool:
        rise = sum(move.delta for move in group if move.delta > 0)
        fall = -sum(move.delta for move in group if move.delta < 0)
        if min(rise, fall) <= max(rise, fall) / 2:
            return False
        error = event.levels(panel.times[[move.row or 0 for move in group]].sum(axis=0)).error
        return abs(rise - fall) <= max(_UNPAID * rise, _CLEARLY * error)

    if cancel(moves):
        return []
    left = list(moves)
    for rise in sorted((move for move in moves if move.delta > 0), key=lambda move: -move.delta):
        fall = min(left, key=lambda move: abs(move.delta + rise.delta))
        if cancel([rise, fall]):
            left.remove(rise)
            left.remove(fall)
    return left


def _scaled(move: Move, share: float) -> Move:
    """Only a share of the move is real. A phase that went still ends at nothing."""
    before = move.change.before
    if not move.change.after:
        return move.sized(before * share, 0)
    return move.sized(before, before + move.delta * share)
