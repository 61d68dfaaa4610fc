"""The origins of a case's change, and the books that they must balance."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from phasewatch.attribution import exposure, ranks, shared, waiting
from phasewatch.attribution.ledger import Effect, Ledger, LedgerOrigin, Support
from phasewatch.attribution.transfers import Transfers
from phasewatch.attribution.tree import ROOT, Tree
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning


@dataclass(frozen=True)
class Books:
    """A case's origins, and how they add up to the change of its total.

    That change is the changes among `origins`, less `overlap_ns`, and a remainder.
    """

    origins: list[LedgerOrigin]  # certain, and not silenced by the policy; the largest first
    near_misses: list[LedgerOrigin]
    overlap_ns: float  # of the origins' change: what runs beside other work, and costs no time
    silenced_ns: float  # of the remainder: what the policy's rules keep quiet
    newly_marked: list[
        Effect
    ]  # old code by which the head's first and last events lie further apart

    @property
    def explained_ns(self) -> float:
        return sum(o.delta for o in self.origins if o.kind != "shift") - self.overlap_ns


def attribute(ledger: Ledger) -> Books:
    """Says where a change began. Each nanosecond of it goes to one origin at most."""
    moved = {effect.part for effect in ledger.effects}
    transfers = {part: Transfers(ledger, part) for part in Part if part in moved}
    found = [origin for part in WORK if part in transfers for origin in transfers[part].origins]
    found = shared.with_shared(ledger, list(filter(None, (_exposed(ledger, o) for o in found))))
    for part in (Part.COMMUNICATION, Part.WAIT):
        if part in transfers:
            standing = list(waiting.unexplained(ledger, transfers[part].origins, found))
            found += (
                exposure.traced_back(ledger, standing, found) if part == Part.WAIT else standing
            )

    found = ranks.by_busiest(ledger, found)
    reported = [origin for origin in found if _is_reported(ledger, origin)]
    silenced = [o for o in found if o.certain and o.kind != "shift" and o not in reported]
    near_misses = sorted((o for o in reported if not o.certain), key=lambda o: -abs(o.delta))
    origins = _in_loops(ledger.tree, [origin for origin in reported if origin.certain])
    changes = [origin for origin in origins if origin.kind != "shift"]
    overlap = _overlap(ledger, changes)
    both = [*changes, *silenced]
    silenced_ns = (
        sum(o.delta for o in silenced) - _overlap(ledger, both) + overlap if silenced else 0
    )
    marked = [effect for each in transfers.values() for effect in each.newly_marked]
    books = Books(origins, near_misses, overlap, silenced_ns, marked)
    for origin in list(_of_total(ledger, books)):
        is_diffuse = origin.kind == "diffuse"
        origins += exposure.traced_back(ledger, [origin], both) if is_diffuse else [origin]
    # Work that was moved into the open has cost time, so it is no mere shift.
    exposed = {(o.row, o.part) for o in origins if o.kind == "overlap"}
    origins[:] = [o for o in origins if o.kind != "shift" or (o.row, o.part) not in exposed]
    origins.sort(key=lambda origin: -abs(origin.delta))
    named = {(origin.row, origin.part) for origin in origins}
    return replace(books, near_misses=[o for o in near_misses if (o.row, o.part) not in named])


def _exposed(ledger: Ledger, origin: LedgerOrigin) -> LedgerOrigin | None:
    """Unmarked time counts only while the GPU idles, so faster GPU work lays more of it bare."""
    if (origin.row, origin.part, origin.kind) != (ROOT, Part.HOST, "change"):
        return origin
    if ledger.overlapped is None:
        return origin
    whole = ledger.measure(ledger.times[Part.HOST][ROOT] + ledger.overlapped, ROOT, Part.HOST)
    return origin if whole.delta / origin.delta > tuning.MOST else None


def _is_reported(ledger: Ledger, origin: LedgerOrigin) -> bool:
    limits = ledger.limits.of(origin.row, origin.part if origin.kind != "shared" else None)
    size = ledger.size / origin.effects[0].among
    return not limits.mute and limits.passed_by(origin.delta, origin.before, size)


def _in_loops(tree: Tree, origins: Sequence[LedgerOrigin]) -> list[LedgerOrigin]:
    """If a loop runs more often, the loop is the origin, and not everything in it."""
    placed = defaultdict(list)
    for origin in sorted(origins, key=lambda origin: -abs(origin.delta)):
        row = origin.row
        if origin.kind == "change" and follows(tree.calls[:, row], origin.before, origin.delta):
            (before, after), line = tree.calls[:, row], tree.line(row)
            for above in line[1:-1]:
                if not follows(tree.calls[:, above], before, after - before):
                    break
                row = above
        placed[row, origin.part, origin.kind, origin.delta > 0].append(origin)
    return [
        replace(group[0], row=row, effects=[effect for each in group for effect in each.effects])
        for (row, *_), group in placed.items()
    ]


def follows(counts: Iterable[float], before: float, delta: float) -> bool:
    """Whether a count, such as of calls, accounts for most of a change."""
    count_before, count_after = counts
    if min(count_before, count_after, before, before + delta) <= 0 or not delta:
        return False
    return math.log(count_after / count_before) / math.log1p(delta / before) >= tuning.MOST


def _overlap(ledger: Ledger, changes: Sequence[LedgerOrigin]) -> float:
    """Work can exceed the total: it runs on the GPU, on other threads, or inside another phase."""
    if not changes or not ledger.has_total:
        return 0
    measured = ledger.measure(ledger.whole(*WORK) - ledger.total, ROOT, None)
    standing = sum(
        origin.delta for origin in changes if origin.part not in WORK or origin.kind == "overlap"
    )
    overlap = measured.delta + standing
    if abs(overlap) <= tuning.BALANCED * measured.se:
        return 0
    rises, falls = (sum(side(o.delta, 0) for o in changes) for side in (max, min))
    # It excuses what the total does not show, and never adds to the remainder.
    excess = rises + falls - ledger.measure(ledger.total, ROOT, None).delta
    noise = tuning.BALANCED * measured.se
    low, high = max(falls, min(excess, 0) - noise), min(rises, max(excess, 0) + noise)
    return min(max(overlap, low), high)


def _of_total(ledger: Ledger, books: Books) -> Iterator[LedgerOrigin]:
    """The total moved, and the origins so far leave most of that over."""
    total = next((effect for effect in ledger.effects if effect.part is None), None)
    if not total or total.support < Support.CERTAIN:
        return
    untold = sum(origin.delta for origin in books.near_misses if origin.kind == "untold")
    marked = sum(effect.delta for effect in books.newly_marked)
    known = books.explained_ns + books.silenced_ns + marked + untold
    se = math.hypot(total.se, *(effect.se for effect in books.newly_marked))
    rest = replace(total, delta=total.delta - known, se=se)
    sure = not known or abs(rest.delta) > tuning.BALANCED * se
    if not sure or rest.delta / total.delta <= tuning.MOST:
        return
    # The total may be sure of a change sooner than the noisy phase that made it.
    for origin in books.near_misses:
        if origin.kind == "change" and origin.delta / rest.delta > tuning.NEARLY_ALL:
            effect: Effect = replace(origin.effects[0], support=Support.CERTAIN)
            yield replace(origin, effects=[effect])
            return
    if _is_reported(ledger, origin := LedgerOrigin(ROOT, [rest], "diffuse")):
        yield origin
