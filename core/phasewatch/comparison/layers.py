"""One edit to many layers: too small to see in any one of them, and told as one change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from phasewatch import words
from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.attribution.ledger import Effect, Support
from phasewatch.comparison.adjusting import Adjuster
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.outcome import Finding, Kind
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.layers import FEWEST_LAYERS, family_of, label_of, pattern_of
from phasewatch.model.policy import Limits, matches
from phasewatch.model.run import WORK, Part
from phasewatch.stats import tuning
from phasewatch.stats.estimates import ratio

Measure = Callable[[Floats, int, Part], Effect]


@dataclass(frozen=True)
class LayerSum:
    """One part of the same phase in many layers. Their sum is a series too."""

    rows: Ints
    part: Part
    ns: Floats  # layers × runs
    weight: float


def stacks_of(table: AlignedRuns, limits: Limits) -> list[LayerSum]:
    """For each phase that layers repeat, each part's sum over them. The heaviest first.

    Sums that are too small to matter are left out, and all beyond `MOST_STACKS`.
    """
    found = []
    for part in (part for part in WORK if part in table.times and not table.tree.flat):
        ns = table.times[part]
        always = np.asarray((ns[:, : table.design.runs] > 0).all(axis=1))
        weights = np.maximum(*table.medians(ns))
        for family in table.families:
            rows = family[always[family]]
            weight = float(weights[rows].sum())
            if len(rows) >= FEWEST_LAYERS and weight >= limits.general.min_share * table.size:
                found.append(LayerSum(rows, part, ns[rows], weight))
    return sorted(found, key=lambda stack: -stack.weight)[: tuning.MOST_STACKS]


def moved_together(
    table: AlignedRuns, stack: LayerSum, limits: Limits, adjuster: Adjuster, measure: Measure
) -> Iterator[Effect]:
    """The effects of those layers that share in a certain change of the stack."""
    estimates, (before, _) = adjuster.of_each(stack.ns, stack.part), table.medians(stack.ns)
    change = ratio(estimates.shift)
    for way in (1, -1):
        delta = way * change * before
        along = (way * change >= limits.general.min_change) & _is_typical(delta)
        seen = along & (estimates.p < tuning.CONFIRMED)
        # Those that seem to have moved must be nearly all, or mostly show it by themselves.
        many = along.mean() >= tuning.NEARLY_ALL or seen.sum() >= tuning.MOST * along.sum()
        size = float(delta[along].sum())
        if along.sum() < FEWEST_LAYERS or not many or size < limits.general.min_share * table.size:
            continue
        # A change of one or two layers is theirs alone.
        rest = np.argsort(-delta)[FEWEST_LAYERS - 1 :]
        whole = measure(stack.ns[rest].sum(axis=0), int(stack.rows[0]), stack.part)
        if whole.support < Support.CERTAIN or whole.delta * way <= 0:
            continue
        proof = SeriesTest.of(whole)
        for k in np.flatnonzero(along).tolist():
            test = SeriesTest("all layers", estimates[k], proof.alpha, proof.controls)
            effect = test.effect(table, int(stack.rows[k]), stack.part, stack.ns[k])
            test = replace(SeriesTest.of(effect), estimate=proof.estimate)
            yield replace(effect, support=Support.CERTAIN, test=test, among=size / delta[k])


def _is_typical(delta: Floats) -> Flags:
    """Not far below the rise at which half of all the rise is reached, the largest left out."""
    rises = np.sort(delta.clip(0))[: 1 - FEWEST_LAYERS]
    typical = rises[np.searchsorted(rises.cumsum(), rises.sum() / 2)]
    return np.asarray(delta > tuning.ALONG * typical)


def grouped(table: AlignedRuns, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with a `group` on those that are the same change in repeated layers."""
    found, alike = list(findings), defaultdict(list)
    for place, f in enumerate(findings):
        if f.path and f.kind != Kind.RENAMED:
            alike[family_of(f.path), f.kind, f.part, f.cause, f.relative_to].append(place)
    for places in alike.values():
        usual = median(abs(findings[place].change or 0) for place in places)
        places = [p for p in places if abs(findings[p].change or 0) <= tuning.ODD_LAYER * usual]
        if len(paths := list({findings[place].path for place in places})) >= FEWEST_LAYERS:
            pattern = words.path(pattern_of(paths))
            kin = next(rows for rows in table.families if table.rows[paths[0]] in rows)
            layers = sum(matches(pattern, words.path(table.paths[row])) for row in kin)
            update = {"group": label_of(paths), "layers": layers}
            for place in places:
                found[place] = findings[place].model_copy(update=update)
    return found
