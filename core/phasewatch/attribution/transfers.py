"""Time that only moved: between phases, into new ranges, or out of old ones.

Effects of one part that add up to nothing pay for each other, and are then spent. The likeliest
groups are tried first, so that a real slowdown is not paid for with what a refactoring gave up.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.attribution import margins
from phasewatch.attribution.ledger import Effect, Ledger, LedgerOrigin, Support
from phasewatch.attribution.tree import ROOT
from phasewatch.model.run import Part
from phasewatch.stats import tuning

_TOP = ROOT, Part.HOST


@dataclass(frozen=True, eq=False)
class _Entry:
    effect: Effect
    ns: Floats  # in each observation
    rows: Sequence[int]  # those that it sums; none for time that is in no series


class Transfers:
    """Nets out the time of one part that only moved between phases.

    `origins` are the shifts, and the changes that no opposite change makes up for.
    """

    def __init__(self, ledger: Ledger, part: Part) -> None:
        self._ledger, self._part, self._tree = ledger, part, ledger.tree
        self._times = ledger.times[part].copy()  # a donor's row comes to hold what it gave
        self._shifts, self._untold = list[LedgerOrigin](), set[int]()
        self._payers = set[int]()  # lasting phases that have paid, with no total to check that by
        self._given_to: dict[int, list[_Entry]] = defaultdict(list)
        self.newly_marked: list[Effect] = []  # old work before the first event or after the last
        own = [e for e in ledger.effects if e.part == part]
        self._uneven = [LedgerOrigin(e.row, [e]) for e in own if e.uneven]
        self._open = {e.row: self._entry(e) for e in own if not e.uneven}
        self._spent = {origin.row for origin in self._uneven}
        families: dict[int, list[int]] = defaultdict(list)
        for row in self._open:
            if self._tree.changed[row]:
                families[self._tree.parent[self._tree.branch[row]]].append(row)
        # A phase pays for the ranges inside it before it pays for those beside it.
        innermost = sorted(families, key=lambda above: -len(self._tree.line(above)))
        families = {above: families[above] for above in innermost}

        at_edges = [
            entry.effect
            for row, entry in self._open.items()
            if self._is_at_edge(row) or (self._tree.changed[row] and self._tree.share_at_edge(row))
        ]
        # They come to include what they have paid for.
        self._margins, self._slack = margins.adjoining(ledger, at_edges)
        self._at_edge = set[int]()  # the pools that only the lifetime can judge

        for above, rows in families.items():  # what a fallen inner phase gave came from no margin
            if len(self._tree.line(above)) > 2 and any(map(self._is_at_edge, rows)):
                self._settle(self._entries([above, *rows]), 4)
        if edges := [entry for row, entry in self._open.items() if self._is_at_edge(row)]:
            can_pay = self._margins_can_excuse(edges)
            self._settle([*edges, *self._reserve(self._margins if can_pay else None)], 4)
        inner = [[r for r in rows if not self._is_at_edge(r)] for rows in families.values()]
        for above, rows in zip(families, inner, strict=True):
            self._settle(self._entries(rows), 4)
            self._settle(self._entries(self._around(above, rows)), 4)
        self._settle(self._entries([row for rows in inner for row in rows]), 2)
        busy = {
            row
            for above, rows in families.items()
            if (left := [row for row in rows if row in self._open])
            for row in self._around(above, left)
        }
        self._settle(self._entries([row for row in self._open if row not in busy]), 2)
        for above, rows in families.items():
            for pool in self._pools(above, [row for row in rows if row in self._open]):
                self._net(above, pool)
        if self._is_at_edge(ROOT):
            self._at_edge.add(ROOT)
        if edges := self._entries(sorted(self._at_edge)):
            self._judge_by_lifetime(edges)
        self._settle([*self._open.values(), *self._reserve(ledger.overlapped)], 4)

    @property
    def origins(self) -> list[LedgerOrigin]:
        changes = [
            LedgerOrigin(
                row, [entry.effect], "untold" if row in self._untold else "change", entry.rows
            )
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
                if not spent.isdisjoint(group):
                    continue
                pieces = self._missing_pieces(group, (e for e in left if e not in spent))
                if pieces and self._spend(group + pieces):
                    spent.update(group + pieces)
                elif self._spend(group):
                    spent.update(group)
            left = [entry for entry in left if entry not in spent]
        if 2 < most < len(left):
            self._spend(left)

    def _missing_pieces(self, group: Sequence[_Entry], unspent: Iterable[_Entry]) -> list[_Entry]:
        """The other pieces of a split or a merge that bring the group's sum closer to nothing.

        Noise can excuse a sum that lacks a piece, which would then be left to look like new work.
        """
        tree, pieces = self._tree, list[_Entry]()
        changed = (e.rows[0] for e in group if e.rows and tree.changed[e.rows[0]])
        places = {(tree.parent[row], tree.between(row)) for row in changed}
        if not places:
            return []
        net = sum(entry.effect.delta for entry in group)
        for entry in unspent:
            row, delta = entry.effect.row, entry.effect.delta
            is_piece = tree.changed[row] and (tree.parent[row], tree.between(row)) in places
            if is_piece and entry not in group and abs(net + delta) < abs(net):
                pieces.append(entry)
                net += delta
        return pieces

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
        payers = self._payers | self._lasting_payers(group)
        # In a flat list, one may lie inside another, and then they have gained only once.
        may_be_nested = self._tree.flat and len(payers) > 1
        if may_be_nested and self._ledger.total_has_grown:
            return False
        ns = sum((entry.ns for entry in group), 0 * group[0].ns)
        left = self._measure(ns, group[0].effect.row)
        after = sum(entry.effect.after for entry in rises)
        if left.support and self._ledger.matters(replace(left, before=after)):
            return False
        sources = [entry.effect.row for entry in group if entry not in rises]
        self._close([entry.rows[0] for entry in group if entry.rows])
        is_unchecked = may_be_nested and not self._ledger.has_total
        self._payers = set() if self._ledger.has_total else payers
        if any(entry.ns is self._margins for entry in group):
            self._mark([entry for entry in group if entry.rows])
        else:
            self._keep_donor(group, ns, left)
        # A rise that only a doubtful fall pays for is in doubt itself.
        unseen = is_unchecked or any(map(self._may_run_unseen, sources))
        self._shifts += [
            LedgerOrigin(e.row, [e], "untold" if unseen else "shift", sources)
            if sure
            else LedgerOrigin(e.row, [replace(e, support=Support.LIKELY)])
            for e in (entry.effect for entry in rises if entry.rows)
            if not self._tree.added[e.row] and e.support == Support.CERTAIN
            if self._ledger.matters(e) and (unseen or not self._absorbed(e.row, sources))
            if set(sources) != {e.row}
        ]
        return True

    def _lasting_payers(self, group: Sequence[_Entry]) -> set[int]:
        """The lasting phases that fell, if a lasting one rose. If none did, it is a split."""
        lasting = [e.effect for e in group if e.rows and not self._tree.changed[e.rows[0]]]
        any_rose = any(effect.delta > 0 for effect in lasting)
        return {effect.row for effect in lasting if any_rose and effect.delta < 0}

    def _may_run_unseen(self, row: int) -> bool:
        """Whether a phase that went may only have lost its range, with no total to show that."""
        unseen = row in self._untold or (self._tree.flat and not self._ledger.has_total)
        return bool(self._tree.removed[row] and unseen)

    def _absorbed(self, row: int, sources: Sequence[int]) -> bool:
        """Whether all these went, and lay in or beside it: they were merged into it."""
        tree = self._tree
        if not tree.removed[sources].all():
            return False
        above = {tree.parent[tree.branch[source]] for source in sources}
        beside = {other for source in sources for other in tree.neighbours(source)}
        return tree.flat or row in above or not beside.isdisjoint(tree.line(row))

    def _keep_donor(self, group: Sequence[_Entry], ns: Floats, left: Effect) -> None:
        """A phase that ranges were cut from may have given a smaller one too, with what is left."""
        lasting = [e.rows[0] for e in group if e.rows and not self._tree.changed[e.rows[0]]]
        if len(lasting) != 1 or not any(e.rows and e.rows[0] not in lasting for e in group):
            return
        [row] = lasting
        self._times[row] = ns
        self._spent.remove(row)
        self._given_to[row] += [entry for entry in group if entry.rows]
        if left.support:
            self._open[row] = self._entry(replace(left, row=row, support=Support.NONE))

    def _mark(self, entries: Sequence[_Entry]) -> None:
        """These lay before the first event or after the last."""
        self.newly_marked += [entry.effect for entry in entries]
        self._margins = sum((entry.ns for entry in entries), np.asarray(self._margins))

    def _close(self, rows: Sequence[int]) -> None:
        self._spent.update(rows)
        for row in rows:
            self._open.pop(row, None)

    def _pools(self, above: int, rows: list[int]) -> list[list[int]]:
        """Divides the phases that came or went under one parent into separate changes.

        Those that stand together are one, if any took from another or from a neighbour. The
        others are one if some came and some went, or if the parent gave or took.
        """
        places, pools, rest = defaultdict(list), [], list[int]()
        for row in rows:
            places[self._tree.between(row), above == ROOT and self._is_at_edge(row)].append(row)
        for (_, at_edge), together in places.items():
            if at_edge or self._trade(together, set(self._donors(above, together)) - {above}):
                pools.append(together)
            else:
                rest += together
        if rest and self._trade(rest, self._donors(above, rest)):
            return [rest, *pools]
        branches = defaultdict(list)
        for row in rest:
            branches[self._tree.branch[row]].append(row)
        large = [own for own in branches.values() if any(self._is_large(row) for row in own)]
        small = [row for own in branches.values() if own not in large for row in own]
        return [*pools, *large, small] if small else [*pools, *large]

    def _trade(self, rows: Sequence[int], donors: Iterable[int]) -> bool:
        """Whether some of these rose and some fell."""
        return len({entry.effect.delta > 0 for entry in self._entries([*rows, *donors])}) > 1

    def _is_large(self, row: int) -> bool:
        return self._ledger.matters(self._open[row].effect)

    def _around(self, above: int, rows: Sequence[int]) -> list[int]:
        """These with their parent and their lasting neighbours."""
        return sorted({above, *rows, *(n for row in rows for n in self._tree.neighbours(row))})

    def _donors(self, above: int, rows: Sequence[int]) -> list[int]:
        """The lasting phases that these may have been cut from, or merged into."""
        net = sum(self._open[row].effect.delta for row in rows)
        leading = [row for row in rows if self._open[row].effect.delta * net > 0]

        def may_trade(row: int) -> bool:
            if row not in self._open:
                return row not in self._spent
            share = -self._open[row].effect.delta / net if net else 0
            # A neighbour that grew by a little of what went did not take it over: it is slower.
            return share > (tuning.MOST if net < 0 and row != above else 0)

        return [row for row in self._around(above, leading) if row not in rows and may_trade(row)]

    def _net(self, above: int, rows: list[int]) -> None:
        """Replaces a pool by its sum with its donors.

        A donor that did not clearly move is left out of the size, but not out of the test: a
        small range cut from a large phase is no more of a change than if it had stayed inside.
        """
        donors = self._donors(above, rows)
        members = [*rows, *(row for row in donors if row in self._open)]
        place, at_edges = self._place(above, rows, members), self._at_edges(rows, donors)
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
            new, needed = self._adds_to_total(effect), tuning.MOST * abs(effect.delta)
            if new and self._ledger.has_total and at_edges[effect.delta > 0] >= needed:
                self._at_edge.add(place)
        self._keep(entry, new)

    def _keep(self, entry: _Entry, new: bool | None) -> None:
        """What is no real change may still pay for another. None: in doubt."""
        row = entry.effect.row
        self._open[row] = entry
        if new is None:
            self._untold.add(row)
        elif not new:
            self._open[row] = replace(entry, effect=replace(entry.effect, support=Support.NONE))

    def _confirms(self, ns: Floats, effect: Effect, part: Part | None) -> bool:
        check = self._ledger.measure(ns, effect.row, part)
        return bool(check.support) and check.delta / effect.delta > tuning.MOST

    def _adds_to_total(self, effect: Effect) -> bool:
        """Old code under GPU work or on another thread adds nothing to it when it is marked."""
        ledger = self._ledger
        if not ledger.has_total:
            return True
        unheld = ledger.total - ledger.whole(Part.HOST, Part.WAIT, Part.COMMUNICATION)
        if ledger.overlapped is not None:
            unheld += ledger.overlapped
        elif Part.WAIT in ledger.times:
            unheld += ledger.times[Part.WAIT][ROOT]  # older results count such code as waiting
        # The host spends the time of MPI, but only waits for that of NCCL.
        readings = unheld, unheld + ledger.whole(Part.COMMUNICATION)
        paid = replace(effect, delta=-effect.delta)
        return not all(self._confirms(ns, paid, None) for ns in readings)

    def _is_at_edge(self, row: int) -> bool:
        """Whether most of its change may be code from before the first event or after the last."""
        tree = self._tree
        if self._part != Part.HOST or row != ROOT:
            return self._part == Part.HOST and tree.share_at_edge(row) >= tuning.MOST
        # With another first or last range, unmarked time begins or ends elsewhere too.
        outermost = np.flatnonzero(tree.changed & np.equal(tree.parent, ROOT)).tolist()
        return not self._ledger.gaps_placed and any(map(tree.share_at_edge, outermost))

    def _margins_can_excuse(self, entries: Sequence[_Entry]) -> bool:
        gained = sum(entry.effect.delta for entry in entries)
        return margins.can_excuse(self._ledger, self._margins, self._slack, gained)

    def _judge_by_lifetime(self, entries: Sequence[_Entry]) -> None:
        """Marking old code at an edge lengthens the total. The lifetime says how much is new."""
        if self._margins is None:
            self._untold.update(entry.effect.row for entry in entries)
            return
        lead = max(entries, key=lambda entry: abs(entry.effect.delta))
        weights = [margins.weight_in_total(self._ledger, entry.effect.row) for entry in entries]
        ns = sum((w * entry.ns for w, entry in zip(weights, entries, strict=True)), self._margins)
        delta = sum(w * entry.effect.delta for w, entry in zip(weights, entries, strict=True))
        row = lead.effect.row
        outside = self._measure(self._margins, ROOT)
        moved = outside.support or abs(outside.delta) > tuning.PAID * outside.se > 0
        if not moved or outside.delta * delta >= 0:
            if not self._confirms(ns, replace(lead.effect, delta=delta or 1), self._part):
                self._untold.update(entry.effect.row for entry in entries)
            return
        if not self._margins_can_excuse(entries):
            self._untold.update(entry.effect.row for entry in entries)
            return
        self._close([entry.effect.row for entry in entries])
        ns = ns - min(outside.before, outside.after)  # what is left spans the same code
        new = self._measure(ns, row)
        if new.support and max(new.delta, new.delta * delta) > 0 and self._ledger.matters(new):
            unmarked = self._open.get(ROOT)
            if new.delta / delta > tuning.MOST:
                self._keep(_Entry(new, ns, lead.rows), True)
            elif unmarked and unmarked.effect.delta / new.delta > 1:  # one more turn of its loop
                effect = replace(unmarked.effect, delta=unmarked.effect.delta + new.delta)
                self._open[ROOT] = replace(unmarked, effect=effect)
            else:  # any code in the margins may have changed
                self._keep(_Entry(new, ns, lead.rows), None)
            delta -= new.delta
        self.newly_marked.append(replace(outside, delta=delta))

    def _at_edges(self, rows: Sequence[int], donors: Sequence[int]) -> tuple[float, float]:
        """The time that these may have given to the margins, and that they may have taken."""
        entries = [*self._entries(rows), *(e for row in donors for e in self._given_to[row])]
        changed = (entry.effect for entry in entries if self._tree.changed[entry.effect.row])
        ns = [effect.delta * self._tree.share_at_edge(effect.row) for effect in changed]
        return -sum(min(each, 0) for each in ns), sum(max(each, 0) for each in ns)

    def _place(self, above: int, rows: Sequence[int], members: Sequence[int]) -> int:
        """The phase that they were cut from; or else the innermost that holds the most of them."""
        tree, held = self._tree, defaultdict[int, float](float)
        deltas = {row: self._open[row].effect.delta for row in members}
        if above != ROOT and above in members:
            return above
        net = sum(deltas.values())
        if (lead := max(members, key=lambda row: deltas[row] * net)) not in rows:
            return lead  # a lasting phase went further than these made up for
        # New phases stand for those that went, unless they are a mere trifle beside them.
        added = [row for row in rows if tree.added[row]]
        stand_in = sum(deltas[row] for row in added) > tuning.REPLACED * -net
        for row in added if added and stand_in else rows:
            for each in filter(tree.changed.__getitem__, tree.line(row)):
                held[each] += abs(self._open[row].effect.delta)
        least = tuning.NEARLY_ALL * max(held.values())
        return max(held, key=lambda row: (held[row] >= least, len(tree.line(row)), held[row]))


@cache
def _combinations(count: int, size: int) -> Ints:
    return np.array(list(combinations(range(count), size)))
