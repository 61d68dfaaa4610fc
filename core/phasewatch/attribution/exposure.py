"""Lost overlap: the total grew beyond all work, since work that was hidden no longer is.

The wait or the total only shows that this happened. The origin is the phase whose work was exposed.
Overlap that was won is the same with the sides swapped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution import waiting
from phasewatch.attribution.ledger import Exposure, Ledger, LedgerOrigin
from phasewatch.attribution.tree import ROOT, Tree
from phasewatch.model.figures import with_children
from phasewatch.model.run import Part
from phasewatch.stats import tuning


def traced_back(
    ledger: Ledger, symptoms: Sequence[LedgerOrigin], known: Sequence[LedgerOrigin]
) -> list[LedgerOrigin]:
    """The symptoms, with those that lost or won overlap explains replaced by origins at that work.

    `symptoms` are waits or a total that the `known` origins do not explain.
    """
    if not (exposure := ledger.exposure):
        return list(symptoms)
    found, changes = list(symptoms), [origin for origin in known if origin.kind != "shift"]
    for way in (1, -1):
        own = [o for o in symptoms if o.delta * way > 0 and not _is_new_wait(exposure, o)]
        if not own:
            continue
        measured, explained = waiting.beyond_all_work(ledger, changes, way)
        amount = min(way * sum(origin.delta for origin in own), way * measured.delta - explained)
        gains = {part: _newly_exposed(exposure, part, changes, way) for part in exposure.hidden}
        least = (1 - tuning.NEARLY_ALL) * sum(ns.sum() for ns in gains.values())
        places = [
            (part, rows, float(ns[rows].sum()))
            for part, ns in gains.items()
            for rows in _places(ledger.tree, ns, least)
        ]
        if not 0 < tuning.MOST * amount <= (whole := sum(ns for *_, ns in places)):
            continue
        proof = max(own, key=lambda origin: (origin.certain, abs(origin.delta))).effects[0]
        found = [origin for origin in found if origin not in own]
        for part, rows, ns in places:
            before = float((exposure.own[part] - exposure.hidden[part])[0, rows].sum())
            effect = replace(proof, row=rows[0], part=part, before=max(before, 0))
            delta = way * ns * min(amount / whole, 1)
            found.append(LedgerOrigin(rows[0], [replace(effect, delta=delta)], "overlap", rows))
    return found


def _is_new_wait(exposure: Exposure, origin: LedgerOrigin) -> bool:
    """A call that now waits is itself the change, whatever work it exposes."""
    if origin.part != Part.WAIT:
        return False
    before, after = exposure.syncs[:, [origin.row, *origin.sources]].sum(axis=1)
    more = (after - before) * np.sign(origin.delta)
    return bool(more > tuning.LEAST_COUNT_CHANGE * max(before, after))


def _newly_exposed(
    exposure: Exposure, part: Part, changes: Sequence[LedgerOrigin], way: int
) -> Floats:
    """For each row, its exposed time that was hidden before: there, or where it moved from."""
    own, hidden = (way * np.diff(ns[part], axis=0)[0] for ns in (exposure.own, exposure.hidden))
    fell = (-own).clip(0)
    was_hidden = np.full(len(own), np.minimum(fell, (-hidden).clip(0)).sum() / max(fell.sum(), 1))
    was_hidden[[row for o in changes if o.part == part for row in (o.row, *o.sources)]] = 0
    return np.asarray((own - hidden - own.clip(0) * (1 - was_hidden)).clip(0))


def _places(tree: Tree, ns: Floats, least: float, row: int = ROOT) -> Iterator[list[int]]:
    """The innermost phases that hold `least`, each with the rows that it stands for."""
    held = with_children(ns, tree.parent)
    below = [child for child in np.flatnonzero(held >= least).tolist() if tree.parent[child] == row]
    own = ns[row] if ns[row] >= least else 0
    if row != ROOT and held[below].sum() + own < tuning.MOST * held[row]:
        yield [other for other in range(row, len(ns)) if row in tree.line(other)]
        return
    if own:
        yield [row]
    for child in below if least else ():
        yield from _places(tree, ns, least, child)
