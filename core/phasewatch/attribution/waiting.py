"""Standing still is an origin only as far as the work that is waited for does not explain it."""

from collections.abc import Iterator, Sequence

from phasewatch.attribution.ledger import Effect, Ledger, LedgerOrigin
from phasewatch.attribution.tree import ROOT
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.estimates import critical

_GPU = (Part.KERNEL, Part.COPY)
_SURELY = float(critical(tuning.CONFIRMED, tuning.HEAVY_TAILS_DF))  # standard errors


def unexplained(
    ledger: Ledger, candidates: Sequence[LedgerOrigin], known: Sequence[LedgerOrigin]
) -> Iterator[LedgerOrigin]:
    """Those of one part's `candidates` that the `known` origins and all other work leave over."""
    changes = [origin for origin in known if origin.kind != "shift"]
    for way in (1, -1):
        group = [o for o in candidates if o.kind != "shift" and o.delta * way > 0]
        if not group:
            continue
        excess = beyond_all_work if group[0].part == Part.WAIT else _of_other_ranks
        measured, explained = excess(ledger, changes, way)
        left = measured.delta * way - explained
        floor = ledger.limits.general.min_share * ledger.size
        # Waiting that is new comes first: old waits also grow when the work does.
        for origin in sorted(group, key=lambda o: -abs(o.delta) / max(o.before, o.after, 1)):
            if left > max(_SURELY * measured.se, floor, tuning.MOST * explained):
                yield origin
            left -= abs(origin.delta)


def beyond_all_work(
    ledger: Ledger, known: Sequence[LedgerOrigin], way: int
) -> tuple[Effect, float]:
    """How the total moved beyond all work; and the work that went the other way, maybe unseen."""
    unseen = 0.0
    for parts in ((Part.HOST,), _GPU, (Part.COMMUNICATION,)):
        named = sum(max(-way * origin.delta, 0) for origin in known if origin.part in parts)
        unseen += max(named, -way * ledger.measure(ledger.whole(*parts), ROOT, None).delta)
    beyond = ledger.clock - ledger.whole(*WORK, Part.COMMUNICATION)
    return ledger.measure(beyond, ROOT, None), unseen


def _of_other_ranks(
    ledger: Ledger, known: Sequence[LedgerOrigin], way: int
) -> tuple[Effect, float]:
    """Every other rank waits for a slower one, and a faster one waits for them."""
    others = max((ledger.ranks or tuning.MOST_RANKS) - 1, 1)
    # Ranks that are late in turn look even too, so only what went the other way counts once.
    named = sum(
        abs(origin.delta) * (1 if origin.delta * way < 0 and _is_even(ledger, origin) else others)
        for origin in known
        if origin.certain
    )
    work = abs(ledger.measure(ledger.whole(*WORK), ROOT, None).delta)
    return ledger.measure(ledger.whole(Part.COMMUNICATION), ROOT, None), max(named, work)


def _is_even(ledger: Ledger, origin: LedgerOrigin) -> bool:
    """Whether all ranks changed alike, so that none has to wait for another."""
    if ledger.busiest is None or origin.kind != "change" or not origin.delta:
        return False
    rows = list(origin.sources or [origin.row])
    longest = ledger.measure(ledger.busiest[rows].sum(axis=0), origin.row, None)
    return abs(longest.delta / origin.delta - 1) < tuning.MOST
