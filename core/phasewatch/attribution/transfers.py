"""Time that only moved: between phases, into new ranges, or out of old ones.

Effects of one part that add up to nothing pay for each other, and are then spent. The likeliest
groups are tried first, so that a real slowdown is not paid for with what a refactoring gave up.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.attribution.ledger import ROOT, Effect, Ledger, Origin, Support
from phasewatch.model.run import Part
from phasewatch.stats import tuning

_TOP = ROOT, Part.HOST


@dataclass(frozen=True, eq=False)
class _Entry:
    effect: Effect
    ns: Floats  # in each observation
    rows: Sequence[int]  # those that it sums; none for time that is in no series


class Transfers:
    """Of one part. `origins` are the shifts, and the changes that nothing pays for."""

    def __init__(self, ledger: Ledger, part: Part) -> None:
        self._ledger, self._part, self._tree = ledger, part, ledger.tree
        self._times, self._shifts, self._untold = ledger.times[part], list[Origin](), set[int]()
        self.newly_marked: list[Effect] = []  # old work before the first event or after the last
        own = [e for e in ledger.effects if e.part == part]
        self._uneven = [Origin(e.row, [e]) for e in own if e.uneven]
        self._open = {e.row: self._entry(e) for e in own if not e.uneven}
        self._spent = {origin.row for origin in self._uneven}
        families = defaultdict(list)
        for row in self._open:
            if self._tree.changed[row]:
                families[self._tree.parent[self._tree.branch[row]]].append(row)

        self._margins = ledger.margins  # with what they have paid for

        for above, rows in families.items():
            self._settle(self._entries(rows), 4)
            edges = self._reserve(self._margins) if above == ROOT else []
            self._settle([*self._entries([above, *rows]), *edges], 4)
        self._settle(self._entries(np.flatnonzero(self._tree.changed).tolist()), 2)
        busy = {
            r for above, rows in families.items() if self._entries(rows) for r in (above, *rows)
        }
        self._settle(self._entries([row for row in self._open if row not in busy]), 2)
        for above, rows in families.items():
            for pool in self._pools(above, [row for row in rows if row in self._open]):
                self._net(above, pool)
        # With another first or last range, unmarked time begins or ends elsewhere too.
        if part == Part.HOST and any(map(self._is_at_edge, families.get(ROOT, ()))):
            for entry in self._entries([ROOT]):
                self._keep(entry, self._is_new_at_edge(entry))
        reserves = [*self._reserve(self._margins), *self._reserve(ledger.overlapped)]
        self._settle([*self._open.values(), *reserves], 4)

    @property
    def origins(self) -> list[Origin]:
        changes = [
            Origin(row, [entry.effect], "untold" if row in self._untold else "change", entry.rows)
            for row, entry in self._open.items()
            if entry.effect.support and self._ledger.matters(entry.effect)
        ]
        return [*self._uneven, *self._shifts, *changes]

    def _entry(self, effect: Effect) -> _Entry:
        return _Entry(effect, self._times[effect.row], [effect.row])

    def _entries(self, rows: Sequence[int]) -> list[_Entry]:
        return [self._open[row] for row in rows if row in self._open]

    def _measure(self, ns: Floats, row: int) -> Effect:
        return self._ledger.measure(ns, row, self._part)

    def _reserve(self, ns: Floats | None) -> list[_Entry]:
        """Host time in no series can pay for a range that grew over it, and is never an origin."""
        if ns is None or self._part != Part.HOST or not self._open:
            return []
        return [_Entry(effect, ns, [])] if (effect := self._measure(ns, ROOT)).support else []

    def _settle(self, entries: Sequence[_Entry], most: int) -> None:
        """Spends the groups of up to `most` that add up to nothing, then perhaps all the rest."""
        left = sorted(entries, key=lambda entry: -abs(entry.effect.delta))
        for size in range(2, most + 1):
            spent = set[_Entry]()
            for group in self._candidates(left[: tuning.MOST_CANDIDATES[size]], size):
                if spent.isdisjoint(group) and self._spend(group):
                    spent.update(group)
            left = [entry for entry in left if entry not in spent]
        if 2 < most < len(left):
            self._spend(left)

    def _candidates(self, entries: Sequence[_Entry], size: int) -> list[list[_Entry]]:
        """The groups that may add up to nothing: the nearest in the tree first, then the best."""
        if len(entries) < size:
            return []
        groups = _combinations(len(entries), size)
        delta, se, after = np.array(
            [(e.effect.delta, e.effect.se, e.effect.after) for e in entries]
        )[groups].T
        net, rises = np.abs(delta.sum(axis=0)), delta > 0
        noise = tuning.BALANCED * np.sqrt((se**2).sum(axis=0))
        small = self._ledger.limits.general.min_change * (after * rises).sum(axis=0)
        # A member that is smaller than what is left over would be spent for nothing.
        near = (net <= np.maximum(noise, small)) & (net < np.abs(delta).min(axis=0))
        found = np.flatnonzero(near)[np.argsort(net[near] / (noise + small + 1)[near])]
        chosen = [[entries[k] for k in group] for group in groups[found[: 4 * len(entries)]]]
        return sorted(chosen, key=self._extent)

    def _extent(self, group: Sequence[_Entry]) -> int:
        return max(self._tree.distance(group[0].effect.row, entry.effect.row) for entry in group)

    def _spend(self, group: Sequence[_Entry]) -> bool:
        """If the falls pay for most of the rises, and what is left would be no finding."""
        rises = [entry for entry in group if entry.effect.delta > 0]
        rise, net = (sum(entry.effect.delta for entry in some) for some in (rises, group))
        # Noise may excuse what is left over, but only among effects that are beyond doubt.
        sure = all(entry.effect.support == Support.CERTAIN for entry in group)
        noise = tuning.PAID * math.hypot(*(entry.effect.se for entry in group)) if sure else 0
        if abs(net) >= np.clip(noise, (1 - tuning.NEARLY_ALL) * rise, tuning.MOST * rise):
            return False
        left = self._measure(
            sum((entry.ns for entry in group), 0 * group[0].ns), group[0].effect.row
        )
        after = sum(entry.effect.after for entry in rises)
        if left.support and self._ledger.matters(replace(left, before=after)):
            return False
        sources = [entry.effect.row for entry in group if entry not in rises]
        self._close([entry.rows[0] for entry in group if entry.rows])
        if any(entry.ns is self._margins for entry in group):
            self._mark([entry for entry in group if entry.rows])
        # A rise that only a doubtful fall pays for is in doubt itself.
        self._shifts += [
            Origin(e.row, [e], "shift", sources)
            if sure
            else Origin(e.row, [replace(e, support=Support.LIKELY)])
            for e in (entry.effect for entry in rises if entry.rows)
            if not self._tree.added[e.row] and e.support == Support.CERTAIN
            if self._ledger.matters(e) and not self._tree.removed[sources].all()
            if set(sources) != {e.row}
        ]
        return True

    def _mark(self, entries: Sequence[_Entry]) -> None:
        """These lay before the first event or after the last."""
        self.newly_marked += [entry.effect for entry in entries]
        self._margins = sum((entry.ns for entry in entries), np.asarray(self._margins))

    def _close(self, rows: Sequence[int]) -> None:
        self._spent.update(rows)
        for row in rows:
            self._open.pop(row, None)

    def _pools(self, above: int, rows: list[int]) -> list[list[int]]:
        """Phases that came or went under one parent are one change, if any took from another."""
        branches = defaultdict(list)
        for row in rows:
            branches[self._tree.branch[row]].append(row)
        ways = {self._open[row].effect.delta > 0 for row in rows}
        if len(ways) > 1 or any(r in self._open for r in self._donors(above, rows)):
            return [rows] if rows else []
        large = [own for own in branches.values() if any(self._is_large(row) for row in own)]
        small = [row for own in branches.values() if own not in large for row in own]
        return [*large, small] if small else large

    def _is_large(self, row: int) -> bool:
        return self._ledger.matters(self._open[row].effect)

    def _donors(self, above: int, rows: Sequence[int]) -> list[int]:
        """The lasting phases that these may have been cut from, or merged into."""
        net = sum(self._open[row].effect.delta for row in rows)
        tops = {self._tree.branch[row] for row in rows if self._tree.added[row] and net > 0}
        near = {above, *(row for top in tops for row in self._neighbours[top])}
        return [
            row
            for row in sorted(near)
            if (
                self._open[row].effect.delta * net < 0
                if row in self._open
                else row not in self._spent
            )
        ]

    @cached_property
    def _neighbours(self) -> dict[int, list[int]]:
        """For each row, the lasting siblings just before and after it."""
        found, siblings = defaultdict[int, list[int]](list), defaultdict(list)
        for row in np.flatnonzero(~self._tree.removed).tolist()[1:]:
            siblings[self._tree.parent[row]].append(row)
        for rows in siblings.values():
            for order in (rows, rows[::-1]):
                lasting: list[int] = []
                for row in order:
                    found[row] += lasting
                    lasting = lasting if self._tree.added[row] else [row]
        return found

    def _net(self, above: int, rows: list[int]) -> None:
        """Replaces a pool by its sum with its donors.

        A donor that did not clearly move is left out of the size, but not out of the test: a
        small range cut from a large phase is no more of a change than if it had stayed inside.
        """
        donors = self._donors(above, rows)
        members = [*rows, *(row for row in donors if row in self._open)]
        place, at_edges = self._place(above, rows, members), self._at_edges(rows)
        self._close(members)
        ns, around = (self._times[some].sum(axis=0) for some in (members, rows + donors))
        effect = self._measure(ns, place)
        entry = _Entry(effect, ns, [place, *(row for row in members if row != place)])
        if not (effect.support and self._ledger.matters(effect)):
            return
        if self._tree.flat:  # any phase may be the donor, so only the total can tell
            has_total = self._ledger.has_total
            new = self._confirms(self._ledger.total, effect, None) if has_total else None
        elif (new := self._confirms(around, effect, self._part)) and (above, self._part) == _TOP:
            new = self._is_new(entry, at_edges)
        self._keep(entry, new)

    def _keep(self, entry: _Entry, new: bool | None) -> None:
        """What is no real change may still pay for another, unless the margins took it."""
        row = entry.effect.row
        self._open[row] = entry
        if new is None:
            self._untold.add(row)
        elif any(effect is entry.effect for effect in self.newly_marked):
            self._close([row])
        elif not new:
            self._open[row] = replace(entry, effect=replace(entry.effect, support=Support.NONE))

    def _confirms(self, ns: Floats, effect: Effect, part: Part | None) -> bool:
        check = self._ledger.measure(ns, effect.row, part)
        return bool(check.support) and check.delta / effect.delta > tuning.MOST

    def _is_new(self, entry: _Entry, at_edges: float) -> bool | None:
        """Whether an outermost pool is a change of the program, or only of what is marked.

        Code under GPU work or on another thread adds nothing to the total when it is marked. Code
        before the first event or after the last does, but not to the lifetime. None: in doubt.
        """
        ledger, effect = self._ledger, entry.effect
        if not ledger.has_total:
            return True
        unheld = ledger.total - ledger.whole(Part.HOST, Part.WAIT, Part.COMMUNICATION)
        if ledger.overlapped is not None:
            unheld += ledger.overlapped
        elif Part.WAIT in ledger.times:
            unheld += ledger.times[Part.WAIT][ROOT]  # older results count such code as waiting
        if self._confirms(unheld, replace(effect, delta=-effect.delta), None):
            return False
        return abs(effect.delta) * tuning.MOST > at_edges or self._is_new_at_edge(entry)

    def _is_new_at_edge(self, entry: _Entry) -> bool | None:
        if self._margins is None:
            return None
        if self._confirms(entry.ns + self._margins, entry.effect, self._part):
            return True
        if self._confirms(self._margins, replace(entry.effect, delta=-entry.effect.delta), None):
            self._mark([entry])
            return False
        return None

    def _is_at_edge(self, row: int) -> bool:
        """Whether it may hold the first event of a run, or the last."""
        return len(self._neighbours[self._tree.branch[row]]) < 2

    def _at_edges(self, rows: Sequence[int]) -> float:
        """The time of one call of each of these that is at an edge."""
        return sum(
            abs(self._open[row].effect.delta)
            / max(self._tree.calls[:, self._tree.branch[row]].max(), 1)
            for row in filter(self._is_at_edge, rows)
        )

    def _place(self, above: int, rows: Sequence[int], members: Sequence[int]) -> int:
        """The phase that they were cut from; or else the innermost that holds the most of them."""
        tree, held = self._tree, defaultdict[int, float](float)
        deltas = {row: self._open[row].effect.delta for row in members}
        if above != ROOT and above in members:
            return above
        net = sum(deltas.values())
        if (lead := max(members, key=lambda row: deltas[row] * net)) not in rows:
            return lead  # a lasting phase went further than these made up for
        for row in [row for row in rows if tree.added[row]] or rows:
            for each in filter(tree.changed.__getitem__, tree.line(row)):
                held[each] += abs(self._open[row].effect.delta)
        least = tuning.NEARLY_ALL * max(held.values())
        return max(held, key=lambda row: (held[row] >= least, len(tree.line(row)), held[row]))


@cache
def _combinations(count: int, size: int) -> Ints:
    return np.array(list(combinations(range(count), size)))
