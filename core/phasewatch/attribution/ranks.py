"""A phase of a few ranks delays them all, and so costs more than its sum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.attribution.ledger import Ledger, LedgerOrigin
from phasewatch.attribution.tree import ROOT
from phasewatch.model.run import WORK
from phasewatch.stats import tuning


def by_busiest(ledger: Ledger, origins: Sequence[LedgerOrigin]) -> list[LedgerOrigin]:
    """The origins, with such phases as long as on their busiest rank, if the total shows that.

    It does not if the other ranks wait in communication, or have new work of their own meanwhile.
    """
    changes = [o for o in origins if o.kind == "untold" or (o.kind != "shift" and o.certain)]
    longer = {id(o): longest for o in changes if (longest := _on_busiest(ledger, o))}
    if not longer or not ledger.has_total:
        return list(origins)
    left = ledger.measure(ledger.total, ROOT, None).delta - sum(o.delta for o in changes)
    idle = sum(longer[id(o)].delta - o.delta for o in changes if id(o) in longer)
    is_shown = idle and left / idle > tuning.NEARLY_ALL
    return [longer.get(id(o), o) for o in origins] if is_shown else list(origins)


def _on_busiest(ledger: Ledger, origin: LedgerOrigin) -> LedgerOrigin | None:
    """None unless it is most of the change of a phase that one rank has, or that came or went.

    Ranks must share that change unevenly.
    """
    rows = list(origin.sources or [origin.row])
    if ledger.busiest is None or origin.part not in WORK or origin.effects[0].uneven:
        return None
    longest = ledger.measure(ledger.busiest[rows].sum(axis=0), origin.row, None)
    works = [ledger.times[part][rows] for part in WORK if part in ledger.times]
    summed = ledger.measure(np.sum(works, axis=(0, 1)), origin.row, None)
    is_of_one = longest.before >= tuning.NEARLY_ALL * summed.before * (ledger.ranks or 1) > 0
    if not is_of_one and not ledger.tree.changed[rows].all():
        return None
    work = summed.delta
    if not work or min(origin.delta / work, longest.delta / work - 1) <= tuning.MOST:
        return None
    return replace(origin, effects=[replace(longest, part=origin.part, uneven=True)])
