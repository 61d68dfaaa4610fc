"""The warnings about a case's runs and history, as against those about one finding."""

from collections.abc import Iterator, Sequence

import numpy as np

from phasewatch import words
from phasewatch.comparison.noise import FEW_RUNS
from phasewatch.comparison.series import PLAUSIBLE
from phasewatch.comparison.table import Table
from phasewatch.model.caveats import Caveat, Code
from phasewatch.model.run import Part

_ODD = 2  # times the next slowest run


def of_case(table: Table, vetoed_rows: Sequence[int]) -> Iterator[Caveat]:
    def names(rows: Sequence[int]) -> str:
        return words.some(words.path(table.paths[row]) for row in rows)

    yield from _odd_run(table)
    if vetoed_rows:
        yield Caveat(
            code=Code.BASELINE_OUTLIER,
            message=f"For {names(vetoed_rows)} the baseline differs from the commits before it and "
            "the head does not, so this is no finding. If the baseline was a real gain, measure it "
            "again.",
        )
    if rows := list(gaps(table)):
        yield Caveat(
            code=Code.NOT_COMPARED,
            message=f"Not compared, as some runs have no time for it: {names(rows)}. Leave out "
            "those runs, or repeat them.",
        )
    if table.design.noise == "bound":
        yield Caveat(
            code=Code.UNTESTED,
            message="With one run a side and no history, a finding needs an exact count "
            "(calls, launches, bytes) or a change beyond any plausible noise: a factor of "
            f"{PLAUSIBLE[Part.KERNEL]} for kernels, {PLAUSIBLE[Part.COPY]} for copies and "
            f"{PLAUSIBLE[Part.HOST]} for other time.",
        )


def gaps(table: Table) -> dict[int, float]:
    """The longest time of each phase that only some runs have, as when a table was cut off."""
    wall, unclosed = (table.column(name)[: table.design.runs] for name in ("wall_ns", "unclosed"))
    partly = np.isnan(wall).any(axis=0) & ~(unclosed > 0).any(axis=0) & ~table.added
    longest = np.fmax.reduce(wall)
    return {row: float(longest[row]) for row in np.flatnonzero(partly & (longest > 0)).tolist()}


def _odd_run(table: Table) -> Iterator[Caveat]:
    """It is not left out: a slow run may be the very thing that changed."""
    for name, ns in zip(("baseline", "head"), table.design.sides(table.total), strict=True):
        if len(ns) >= FEW_RUNS and ns.max() > _ODD * np.sort(ns)[-2] > 0:
            remedy = (
                "Set `warmup = 1` for the case." if not ns.argmax() else "Is the machine shared?"
            )
            yield Caveat(
                code=Code.ODD_RUN,
                message=f"Run {ns.argmax() + 1} of the {name} took {words.duration(ns.max())}, and "
                f"the others about {words.duration(float(np.median(ns)))}, which blurs the total. "
                + remedy,
            )
