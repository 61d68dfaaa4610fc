"""Where an event began: not a wait for it, and not work that only moved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.history.events import Event
from phasewatch.history.limits import Limits
from phasewatch.history.panel import Move, Panel
from phasewatch.model.run import WORK, Part

_NEARLY_ALL = 0.8
_CLEARLY = 3  # standard errors
_PAID = 0.1  # how much of a rise a fall may leave unpaid
_MOST_RANKS = 64  # that may be waiting for one


class Tracer:
    """Origins are moves. One without a part stands for everything together."""

    def __init__(
        self, panels: Sequence[Panel], total: Floats, limits: Limits, moves: Sequence[Move]
    ) -> None:
        self._panels = {panel.part: panel for panel in panels}
        self._total, self._limits, self._moves = total, limits, moves

    def origins(self, event: Event) -> list[Move]:
        together, found = [], []
        for panel in (self._panels[part] for part in WORK if part in self._panels):
            own = [m for m in event.moves if m.part == panel.part and m.row is not None]
            if shared := self._together(event, panel):
                together.append(shared)
                own = [move for move in own if _stands_out(move, shared)]
            elif self._amid_shared_move(event, panel):
                own = [move for move in own if move.change.creep]
            found += _without_shifts(event, panel, self._without_new_ranges(event, panel, own))
        if together:
            before, after = np.sum([(m.change.before, m.change.after) for m in together], axis=0)
            found.append(_sized(replace(together[0], part=None), before, after))
        found += self._of_standing_still(event)
        if not together:
            found += list(self._of_total(event, found))
        return list(filter(self._limits.matters, found))

    def _together(self, event: Event, panel: Panel) -> Move | None:
        """The middle phase moved, and nearly all went along. Sized as all of the part's time."""
        for move in event.moves:
            if (move.part, move.row) == (panel.part, None):
                before, after = event.medians(panel.times[panel.members])
                share = move.delta / move.change.before
                along = (after - before) / share > 0.4 * before
                if before.sum() > 0 and (
                    min(along.mean(), np.average(along, weights=before)) >= _NEARLY_ALL
                ):
                    whole = float(event.levels(panel.times.sum(axis=0)).before)
                    shared = _sized(move, whole, whole * (1 + share))
                    return shared if abs(share) >= self._limits.min_change else None
        return None

    def _amid_shared_move(self, event: Event, panel: Panel) -> bool:
        """A noisy series shows a creep that all share as a step of no certain place."""
        return event.last - event.first >= 3 and any(
            (move.part, move.row) == (panel.part, None) and move.change.creep
            for move in filter(event.touches, self._moves)
        )

    def _without_new_ranges(self, event: Event, panel: Panel, own: list[Move]) -> list[Move]:
        """A range that comes or goes counts only as far as it and the phase above moved in sum."""
        before, after = (level > 0 for level in event.medians(panel.times))
        changed, families = before != after, dict[int, list[int]]()
        for row in np.flatnonzero(changed).tolist():
            above = self._limits.parents[row]
            while above and (changed[above] or not self._exists(event, above)):
                above = self._limits.parents[above]
            families.setdefault(above, [above] * (not changed[above])).append(row)
        for rows in families.values():
            if not (members := [move for move in own if move.row in rows]):
                continue
            net = event.levels(panel.times[rows].sum(axis=0))
            own = [move for move in own if move.row not in rows]
            along = [move for move in members if move.delta * net.delta > 0]
            gross = abs(sum(move.delta for move in along))
            if along and abs(net.delta) > max(_CLEARLY * net.error, _PAID * gross):
                # Where the sum moved clearly less, the rest was there before under another name.
                kept = abs(net.delta) / gross if gross - abs(net.delta) > 2 * net.error else 1
                own += [_scaled(move, kept) for move in along]
        return own

    def _exists(self, event: Event, row: int) -> bool:
        """On both sides, in any part."""
        sides = np.array([event.medians(panel.times[row]) for panel in self._panels.values()])
        return bool((sides > 0).any(axis=0).all())

    def _of_standing_still(self, event: Event) -> Iterator[Move]:
        """Waiting is an origin only as far as the work that is waited for does not explain it."""
        work = {part: self._whole(event, part) for part in WORK}
        moved = [m for m in self._moves if m.part in WORK and m.row is not None]
        largest = max((abs(m.delta) for m in moved if _coincide(m, event)), default=0)
        for part in (Part.COMMUNICATION, Part.WAIT):
            for way in (1, -1):
                group = [m for m in event.moves if m.part == part and m.row is not None]
                if not (group := [move for move in group if move.delta * way > 0]):
                    continue
                size = abs(sum(move.delta for move in group))
                if part == Part.WAIT:
                    gpu = work[Part.KERNEL] + work[Part.COPY]
                    others = (gpu, -work[Part.HOST], self._whole(event, Part.COMMUNICATION))
                    explained = sum(max(delta * way, 0) for delta in others)
                else:
                    explained = max(largest * _MOST_RANKS, abs(sum(work.values())))
                if self._whole(event, part) * way - explained > max(size / 3, explained / 2):
                    yield from group

    def _whole(self, event: Event, part: Part) -> float:
        if part not in self._panels:
            return 0
        return float(np.nan_to_num(event.levels(self._panels[part].times.sum(axis=0)).delta))

    def _of_total(self, event: Event, found: Sequence[Move]) -> Iterator[Move]:
        """The total moved, and neither a change that can be named nor a muted one explains it."""
        near = [m for m in self._moves if m.part in WORK and event.touches(m)]
        named = [*found, *filter(self._limits.large, near)]
        for move in (move for move in event.moves if move.part is None):
            rest, origin = event.levels(self._total).delta / move.delta, move
            for part, panel in self._panels.items():
                before, after = np.nan_to_num(event.medians(panel.times))
                shares, stricter = (after - before) / move.delta, self._limits.stricter
                known = (before > 0) != (after > 0)
                known[[m.row for m in named if m.part == part and m.row is not None]] = True
                rest -= shares[known].clip(0).sum() + max(shares[stricter & ~known].sum(), 0)
                row = int(np.where(known | stricter, 0, shares).argmax())
                # The total may be sure of a change sooner than the noisy phase that made it.
                if part in WORK and shares[row] > _NEARLY_ALL * self._limits.ranks:
                    origin = _sized(Move(part, row, move.change), before[row], after[row])
            if rest > 0.5:
                yield origin


def _coincide(move: Move, event: Event) -> bool:
    return move.change.first <= event.last + 1 and move.change.last >= event.first - 1


def _stands_out(move: Move, shared: Move) -> bool:
    """It went more than twice as far as all did, or as far the other way."""
    share = shared.delta / shared.change.before
    return not -move.change.before < move.delta / share < 2 * move.change.before


def _without_shifts(event: Event, panel: Panel, moves: Sequence[Move]) -> list[Move]:
    """Rises and falls that pay for each other, all together or in pairs, are cost that moved."""

    def cancel(group: Sequence[Move]) -> bool:
        rise = sum(move.delta for move in group if move.delta > 0)
        fall = -sum(move.delta for move in group if move.delta < 0)
        if min(rise, fall) <= max(rise, fall) / 2:
            return False
        error = event.levels(panel.times[[move.row or 0 for move in group]].sum(axis=0)).error
        return abs(rise - fall) <= max(_PAID * rise, _CLEARLY * np.nan_to_num(error))

    if cancel(moves):
        return []
    left = list(moves)
    for rise in sorted((move for move in moves if move.delta > 0), key=lambda move: -move.delta):
        fall = min(left, key=lambda move: abs(move.delta + rise.delta))
        if cancel([rise, fall]):
            left.remove(rise)
            left.remove(fall)
    return left


def _sized(move: Move, before: float, after: float) -> Move:
    return replace(move, change=replace(move.change, before=float(before), after=float(after)))


def _scaled(move: Move, share: float) -> Move:
    """Only a share of the move is real. A phase that went keeps its end at nothing."""
    before, after = move.change.before, move.change.after
    if not after:
        return _sized(move, before * share, 0)
    return _sized(move, before, before + move.delta * share)
