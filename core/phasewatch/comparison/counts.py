"""More calls, launches or bytes in every run, and time that grew with them, need less proof."""

import math
from dataclasses import replace

import numpy as np

from phasewatch.attribution.ledger import Effect, Support
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.significance import SeriesTest
from phasewatch.model.run import Part
from phasewatch.stats import tuning

_COUNTS: dict[Part | None, tuple[str, ...]] = {
    Part.HOST: ("calls", "launches"),
    Part.KERNEL: ("calls", "launches"),
    Part.COPY: ("calls", "h2d_bytes", "d2h_bytes", "d2d_bytes", "pageable_bytes"),
}


def backed(table: AlignedRuns, effect: Effect) -> Effect:
    """The effect, made certain if an exact count says the same."""
    test = SeriesTest.of(effect)
    if effect.support == Support.CERTAIN or abs(test.estimate.shift) <= test.estimate.slack:
        return effect
    grew = math.log(max(effect.after, 1) / max(effect.before, 1))
    for name in _COUNTS.get(effect.part, ()):
        base, head = table.design.sides(table.column(name)[effect.row])
        if not (np.ptp(base) == 0 == np.ptp(head) and base[0] != head[0]):
            continue
        counted = math.log(max(head[0], 0.5) / max(base[0], 0.5))
        # Launches are a small part of host time, so the two need not keep step.
        loosely = name != "calls" and grew * np.sign(counted) > tuning.RULED_OUT
        keeps_step = (loosely or grew / counted > tuning.MOST) and tuning.MOST * grew / counted < 1
        untested = not test.estimate.df and (name == "calls" or effect.part != Part.HOST)
        believed = untested or test.estimate.p < tuning.CONFIRMED
        if abs(counted) > tuning.LEAST_COUNT_CHANGE and keeps_step and believed:
            test = replace(test, exact=True, alpha=tuning.CONFIRMED)
            return replace(effect, support=Support.CERTAIN, test=test)
    return effect
