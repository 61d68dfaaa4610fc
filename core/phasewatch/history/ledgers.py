"""Each event of a history as a ledger, so that it is attributed as a comparison is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats, median_of_known
from phasewatch.attribution.ledger import Effect, Ledger, Support
from phasewatch.attribution.shared import factor_of, nearly_all_went
from phasewatch.attribution.tree import ROOT, Tree
from phasewatch.history.events import JointMove
from phasewatch.history.model import CaseHistory
from phasewatch.history.panel import Move, Panel
from phasewatch.model.policy import Limits, Policy
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.despiking import running_median

_ERROR_OF_MEDIAN = 1.86  # times the median deviation, over the root of the count


class Scale:
    """The policy's thresholds for each path of a history, and what they are shares of."""

    def __init__(self, history: CaseHistory, policy: Policy) -> None:
        self.limits = Limits(policy, history.case, history.paths)
        sums = {part: np.nansum(times, axis=1) for part, times in history.parts.items()}
        total = np.nan_to_num(history.total)
        # Own times are summed over ranks and threads, and the total is not.
        on_the_clock = sums.keys() & {Part.HOST, Part.WAIT, Part.COMMUNICATION}
        clock, timed = sum((sums[part] for part in on_the_clock), 0 * total), total > 0
        seen = round(np.median(clock[timed] / total[timed])) if timed.any() else 1
        self.ranks = history.ranks or max(seen, 1)
        size = np.where(timed, total * self.ranks, np.max([clock, *sums.values()], axis=0))
        self.size = np.maximum(running_median(size[None])[0], 1)
        rows = range(len(history.paths))
        shares = np.array([self.limits.followed(row, Part.HOST).min_share for row in rows])
        self.least_ns = np.maximum(shares * self.size.min(), 1)

    def is_large(self, move: Move) -> bool:
        size = self.size[move.change.first - 1] if move.row is not None else 0
        limits = self.limits.of(move.row or ROOT, move.part if move.row is not None else None)
        return limits.passed_by(move.delta, move.change.before, size)


def shared_moves(event: JointMove, panels: dict[Part, Panel], scale: Scale) -> Iterator[Move]:
    """The event's moves of a part's median phase that nearly all phases went along with.

    Each is sized as all of the part's time.
    """
    for move in event.moves:
        if move.part in WORK and move.row is None and move.change.before:
            share, panel = move.delta / move.change.before, panels[move.part]
            before, after = event.medians(panel.times[panel.members])
            known = before > 0
            changes = after[known] / before[known] - 1
            large = abs(share) >= scale.limits.followed(ROOT).min_change
            if large and known.any() and nearly_all_went(share, changes, before[known], flat=False):
                whole = float(event.medians(panel.times.sum(axis=0))[0])
                yield move.sized(whole, whole * (1 + share))


class Bookkeeper:
    """Makes a ledger for each event. An effect's `test` is the move that showed it, if any did."""

    def __init__(self, history: CaseHistory, panels: dict[Part, Panel], scale: Scale) -> None:
        self._history, self._panels, self._scale = history, panels, scale
        rows = {path: row for row, path in enumerate(history.paths)}
        self._parent = [-1, *(rows.get(path[:-1], ROOT) for path in history.paths[1:])]

    def ledger(self, event: JointMove, moves: Sequence[Move], shared: Sequence[Move]) -> Ledger:
        """`moves` and `shared` are the event's own, and those near it that it may be an echo of."""
        history, ranks = self._history, self._scale.ranks
        sides = event.sides(np.arange(len(history.total), dtype=float))
        commits, split = np.concatenate(sides).astype(int), len(sides[0])
        times = {part: panel.times[:, commits] for part, panel in self._panels.items()}
        common = [
            Effect(ROOT, m.part, m.change.before, m.delta, 0, Support.CERTAIN, test=m)
            for m in shared
        ]

        def measure(ns: Floats, row: int, part: Part | None) -> Effect:
            return _measured(ns[:split], ns[split:] / factor_of(common, part), row, part)

        levels = {
            part: np.nan_to_num([median_of_known(side, 1) for side in np.split(ns, [split], 1)])
            for part, ns in times.items()
        }
        before, after = sum(levels.values(), np.zeros((2, len(self._parent)))) > 0
        before[ROOT] = after[ROOT] = True
        calls = np.zeros((2, len(self._parent)))
        rows = np.flatnonzero(before).tolist(), np.flatnonzero(after).tolist()
        tree = Tree(self._parent, rows, calls, history.flat)

        total = history.total[commits] * ranks
        effects: dict[tuple[Part | None, int], Effect] = {}
        if not np.isnan(median_of_known(total[:split]) + median_of_known(total[split:])):
            effects[None, ROOT] = replace(measure(total, ROOT, None), support=Support.NONE)
        for part, (old, new) in levels.items():
            for row in np.flatnonzero(tree.changed & (old != new)).tolist():
                effects[part, row] = replace(
                    measure(times[part][row], row, part), support=Support.CERTAIN
                )
        for move in moves:
            row, change = move.row or ROOT, move.change
            effect = measure(times[move.part][row] if move.part else total, row, move.part)
            if move.part and not tree.changed[row]:  # the fit knows its size best
                delta = change.after / factor_of(common, move.part) - change.before
                effect = replace(effect, before=change.before, delta=delta)
            elif not move.part:  # or a neighbouring event would be counted twice
                delta = min(effect.delta, move.delta * ranks, key=abs)
                effect = replace(effect, before=change.before * ranks, delta=delta)
            if effect.delta:
                effects[move.part, row] = replace(effect, support=Support.CERTAIN, test=move)

        def known(ns: Floats | None) -> Floats | None:
            if ns is None or any(np.isnan(side).all() for side in event.sides(ns)):
                return None
            return np.asarray(ns[commits] * ranks)

        return Ledger(
            tree=tree,
            times=times,
            total=total,
            effects=list(effects.values()),
            measure=measure,
            limits=self._scale.limits,
            size=float(self._scale.size[event.first - 1]),
            ranks=history.ranks,
            shared=common,
            overlapped=known(history.overlapped),
            margins=0 * total if history.margins is None else known(history.margins),
        )


def _measured(before: Floats, after: Floats, row: int, part: Part | None) -> Effect:
    """By the medians of the commits on each side, which spikes do not move."""
    old, new = (float(median_of_known(side)) for side in (before, after))
    if math.isnan(old + new):
        return Effect(row, part, 0, 0, 0, Support.NONE)
    spreads = (
        median_of_known(np.abs(s - m)) / math.sqrt(len(s)) for s, m in ((before, old), (after, new))
    )
    se = math.hypot(_ERROR_OF_MEDIAN * math.hypot(*spreads), tuning.LEAST_NOISE * old)
    clear = abs(new - old) > tuning.CLEAR_STEP * se
    return Effect(row, part, old, new - old, se, Support.CERTAIN if clear else Support.NONE)
