"""Where an event began: not a wait for it, and not each of many phases that moved as one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.history import shifts
from phasewatch.history.events import Event, Levels
from phasewatch.history.limits import Limits
from phasewatch.history.model import CaseHistory
from phasewatch.history.panel import Move, Panel
from phasewatch.model.run import WORK, Part

_NEARLY_ALL = 0.8
_MOST_RANKS = 64  # that are taken to wait for one


class Tracer:
    """Origins are moves. One without a part stands for everything together."""

    def __init__(
        self, history: CaseHistory, panels: Sequence[Panel], limits: Limits, events: Sequence[Event]
    ) -> None:
        self._history, self._limits = history, limits
        self._panels = {panel.part: panel for panel in panels}
        self._work = [m for e in events for m in e.moves if m.part in WORK and m.row is not None]
        self._shared = {event: list(self._together(event)) for event in events}

    def origins(self, event: Event) -> list[Move]:
        shared = [m for moves in self._shared.values() for m in moves if event.may_echo(m)]
        found = [move for move in self._of_work(event) if _stands_out(move, shared)]
        causes = [*filter(event.may_echo, self._work), *shared]
        found += self._of_standing_still(event, causes)
        found += self._of_everything(event, shared) if shared else self._of_total(event, found)
        return list(filter(self._limits.matters, found))

    def _together(self, event: Event) -> Iterator[Move]:
        """The middle phase moved, and nearly all went along. Sized as all of the part's time."""
        for move in event.moves:
            if move.part not in WORK or move.row is not None or not move.change.before:
                continue
            share, panel = move.delta / move.change.before, self._panels[move.part]
            before, after = event.medians(panel.times[panel.members])
            if abs(share) < self._limits.min_change or not before.sum() > 0:
                continue
            along = (after - before) / share > 0.4 * before
            if min(along.mean(), np.average(along, weights=before)) >= _NEARLY_ALL:
                whole = self._whole(event, move.part).before
                yield move.sized(whole, whole * (1 + share))

    def _of_everything(self, event: Event, shared: Sequence[Move]) -> list[Move]:
        """Where parts disagree on its place or its shape, the one that moved most is believed."""
        own = self._shared[event]
        if not own:
            return []
        rivals = [m for m in shared if m.delta * own[0].delta > 0 and m.part != own[0].part]
        lead = max([*own, *rivals], key=lambda move: (move.change.creep, abs(move.delta)))
        if lead not in own:
            return []
        before, after = np.sum([(m.change.before, m.change.after) for m in own], axis=0)
        return [replace(lead, part=None).sized(before, after)]

    def _of_work(self, event: Event) -> Iterator[Move]:
        sides = [event.medians(panel.times) for panel in self._panels.values()]
        if not sides:
            return
        before, after = np.nansum(sides, axis=0)
        above = shifts.nearest_lasting(self._history.paths, (before > 0) & (after > 0))
        for part in WORK:
            if moves := _of_phases(event, part):
                moves = shifts.without_new_ranges(event, self._panels[part], above, moves)
                yield from shifts.without_shifts(event, self._panels[part], moves)

    def _of_standing_still(self, event: Event, causes: Sequence[Move]) -> Iterator[Move]:
        """Waiting is an origin only as far as the work that is waited for does not explain it."""
        for part in (Part.COMMUNICATION, Part.WAIT):
            for way in (1, -1):
                if group := [move for move in _of_phases(event, part) if move.delta * way > 0]:
                    size, whole = abs(sum(move.delta for move in group)), self._whole(event, part)
                    explained = self._explained(event, part, way, causes)
                    left = min(size, whole.delta * way) - explained
                    if left > max(size / 3, explained, 2 * whole.error):
                        yield from group

    def _explained(self, event: Event, part: Part, way: int, causes: Sequence[Move]) -> float:
        """How much standing still the work accounts for, by its moves or else by its sum."""
        if part == Part.COMMUNICATION:
            # Every other rank waits for a slower one, and a faster one waits for them.
            work = sum(self._whole(event, other).delta for other in WORK)
            return max(sum(abs(move.delta) for move in causes) * _MOST_RANKS, abs(work))
        # The GPU is waited for longer if it is slower, or if the host gets there sooner.
        signs = {Part.KERNEL: way, Part.COPY: way, Part.COMMUNICATION: way, Part.HOST: -way}
        explained = 0.0
        for other, sign in signs.items():
            moved = sum(max(move.delta * sign, 0) for move in causes if move.part == other)
            explained += max(moved, self._whole(event, other).delta * sign)
        return explained

    def _whole(self, event: Event, part: Part) -> Levels:
        if part not in self._panels:
            return Levels(0, 0, 0)
        levels = event.levels(self._panels[part].times.sum(axis=0))
        return Levels(0, 0, 0) if np.isnan(levels.delta) else levels

    def _of_total(self, event: Event, found: Sequence[Move]) -> list[Move]:
        """The total moved, and neither a change that can be named nor a muted one explains it."""
        total = next((move for move in event.moves if move.part is None), None)
        if total is None:
            return []
        named = {*found, *(m for m in self._work if event.may_echo(m) and self._limits.large(m))}
        rest = min(event.levels(self._history.total).delta / total.delta, 1)
        rest -= sum(max(move.delta / total.delta, 0) for move in named)
        origin, stricter = total, self._limits.stricter
        for part, panel in self._panels.items():
            before, after = np.nan_to_num(event.medians(panel.times))
            shares = (after - before) / total.delta
            shares[[m.row for m in named if m.part == part and m.row is not None]] = 0
            known = stricter | ((before > 0) != (after > 0))
            rest -= max(shares[known].sum(), 0)
            shares[known] = 0
            # The total may be sure of a change sooner than the noisy phase that made it.
            if (
                part in WORK
                and shares[row := int(shares.argmax())] > _NEARLY_ALL * self._limits.ranks
            ):
                origin = Move(part, row, total.change).sized(before[row], after[row])
        return [origin] if rest > 0.5 else []


def _of_phases(event: Event, part: Part) -> list[Move]:
    return [move for move in event.moves if move.part == part and move.row is not None]


def _stands_out(move: Move, shared: Sequence[Move]) -> bool:
    """It went twice as far as all of its part did, or as far the other way."""
    for other in shared:
        far = move.delta / (other.delta / other.change.before)
        if -move.change.before < far < (2 if other.part == move.part else 1) * move.change.before:
            return False
    return True
