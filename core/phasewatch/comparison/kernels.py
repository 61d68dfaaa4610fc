"""What changed in the kernels of a phase."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from phasewatch import words
from phasewatch.comparison.align import AlignedRuns
from phasewatch.comparison.functions import definition
from phasewatch.comparison.outcome import Fact, KernelChange
from phasewatch.model.kernel_names import family, short_names
from phasewatch.model.run import KernelUse, Run
from phasewatch.stats import tuning

# Counters that say why a kernel takes its time, where most only say again that it does.
_TELLING = re.compile(
    r"occupancy|warps_active|hit.?rate|efficiency|conflict|spill|local|diverge|stall|bytes|sectors|"
    r"transactions|inst_executed|executed instructions",
    re.IGNORECASE,
)
_RESTATING = re.compile(
    r"duration|time|cycles|invocations|launch__|(grid|block) size|registers per|per block",
    re.IGNORECASE,
)
_MOST_COUNTERS = 3


def kernel_changes(table: AlignedRuns, rows: Sequence[int]) -> list[KernelChange]:
    """Each kernel's change, summed over the phases in `rows`. The largest change of time first.

    One that a side does not list is left out, if it may have run there below those listed.
    """
    uses = [table.kernel_uses(rows, run) for run in range(table.design.runs)]
    sides = uses[: table.design.base_runs], uses[table.design.base_runs :]
    names = list(dict.fromkeys(name for of_run in uses for name in of_run))
    runs, split = table.runs[: table.design.runs], table.design.base_runs
    counters, changes = (_counters(runs[:split]), _counters(runs[split:])), []
    unlisted = [table.unlisted_ns(rows, run) for run in range(table.design.runs)]
    most_in_base, most_in_head = max(unlisted[:split]), max(unlisted[split:])
    for name, short in zip(names, short_names(names), strict=True):
        base, head = ([run[name] for run in side if name in run] for side in sides)
        if not (base and head):
            unseen = most_in_head if base else most_in_base
            if unseen > tuning.MOST * median(use.ns for use in base or head):
                continue
        changes.append(
            KernelChange(
                name=short,
                base_launches=median([use.launches for use in base] or [0]),
                head_launches=median([use.launches for use in head] or [0]),
                base_ns=median([use.ns for use in base] or [0]),
                head_ns=median([use.ns for use in head] or [0]),
                shape=(_shape_change(base[0], head[0]) if base and head else {})
                | _counter_changes(*(side[name] for side in counters)),
                source=definition(family(name), (table.base.profile, table.head.profile)),
            )
        )
    return sorted(changes, key=lambda change: -abs(change.head_ns - change.base_ns))


def _shape_change(base: KernelUse, head: KernelUse) -> dict[str, tuple[str, str]]:
    def facts(use: KernelUse) -> dict[str, str | None]:
        return {
            "grid": use.grid and words.shape(use.grid),
            "block": use.block and words.shape(use.block),
            "registers": None if use.registers is None else str(use.registers),
            "shared memory": None if use.shared_bytes is None else f"{use.shared_bytes:,} B",
        }

    old, new = facts(base), facts(head)
    return {key: (a, b) for key in old if (a := old[key]) and (b := new[key]) and a != b}


def _counters(runs: Sequence[Run]) -> dict[str, dict[str, list[float]]]:
    """For each kernel, what a profiler such as Nsight Compute counted in each run."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for extra in (extra for run in runs for extra in run.extras or () if extra.kind == "kernel"):
        for name, value in extra.figures.items():
            found[extra.name][name].append(value)
    return found


def _counter_changes(
    base: dict[str, list[float]], head: dict[str, list[float]]
) -> dict[str, tuple[str, str]]:
    """The most telling of those that differ between every two runs."""
    moved = {}
    for name in (name for name in base if name in head and not _RESTATING.search(name)):
        gap = max(min(head[name]) - max(base[name]), min(base[name]) - max(head[name]))
        if gap > tuning.NOTABLE_COUNTER * (size := max(map(abs, base[name] + head[name]))):
            moved[name] = not _TELLING.search(name), -gap / size
    return {
        name: (words.count(median(base[name])), words.count(median(head[name])))
        for name in sorted(moved, key=moved.__getitem__)[:_MOST_COUNTERS]
    }


def from_more_launches(change: KernelChange) -> float:
    """The part of a kernel's change that its number of launches accounts for."""
    if not change.base_launches:
        return change.head_ns
    return (change.head_launches - change.base_launches) * change.base_ns / change.base_launches


def main_change(changes: list[KernelChange], direction: float) -> Fact:
    """The kernel that did most to move its phase in this direction."""
    main = max(changes, key=lambda change: (change.head_ns - change.base_ns) * direction)
    if main.base_launches and main.head_launches:
        return Fact.of("kernel", changes.index(main))
    gone = next((change for change in changes if not change.head_launches), None)
    new = next((change for change in changes if not change.base_launches), None)
    if (
        gone
        and new
        and min(gone.base_ns, new.head_ns) > tuning.REPLACED * max(gone.base_ns, new.head_ns)
    ):
        return Fact.of("kernel replaced", gone.base_ns, new.head_ns, names=[gone.name, new.name])
    kind = "new kernel" if main.head_launches else "kernel gone"
    return Fact.of(kind, main.base_ns + main.head_ns, names=[main.name])
