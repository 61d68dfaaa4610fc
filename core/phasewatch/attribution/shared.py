"""A change that all phases share is one origin, and not one for each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.attribution.ledger import Effect, Ledger, LedgerOrigin, Support
from phasewatch.attribution.tree import ROOT
from phasewatch.stats import tuning


def nearly_all_went(change: float, changes: Floats, weights: Floats, flat: bool) -> bool:
    """Whether the phases went along with their median's change: by number, and by time.

    The heaviest phases stand first.
    """
    along = changes / change > tuning.ALONG
    shares = [along.mean(), np.average(along, weights=weights)]
    if flat:  # the longer half may all hold one and the same phase
        shares.append(along[len(along) // 2 :].mean())
    return bool(min(shares) >= tuning.NEARLY_ALL)


def with_shared(ledger: Ledger, origins: Sequence[LedgerOrigin]) -> list[LedgerOrigin]:
    """The origins, and one at the root for each change that all phases of a part share.

    A phase that stands out gets its whole change, and the shared origin that of the rest.
    """
    found = list(origins)
    for shared in ledger.shared:
        if shared.support < Support.CERTAIN:  # a near miss, which nothing was adjusted for
            found.append(LedgerOrigin(ROOT, [shared], "shared"))
            continue
        share, others, before = shared.delta / shared.before, [], shared.before
        for origin in found:
            if origin.part != shared.part or origin.kind == "shift":
                others.append(origin)
                continue
            [effect] = origin.effects
            before -= effect.before * (origin.certain and not ledger.tree.flat)
            whole = replace(effect, delta=effect.after * (1 + share) - effect.before)
            # A phase that only went less far than the others has not moved the other way.
            if whole.delta / effect.delta > tuning.MOST and ledger.matters(whole):
                others.append(replace(origin, effects=[whole]))
        rest = replace(shared, before=before, delta=share * before)
        found = [*others, LedgerOrigin(ROOT, [rest], "shared")] if ledger.matters(rest) else others
    return found


def factor_of(shared: Sequence[Effect], part: object) -> float:
    """By how much all phases of a part were multiplied."""
    return next((effect.after / effect.before for effect in shared if effect.part == part), 1.0)
