"""What changed in the kernels of a phase."""

from statistics import median

from phasewatch import words
from phasewatch.comparison.outcome import KernelChange
from phasewatch.comparison.table import Table
from phasewatch.model.kernel_names import short_names
from phasewatch.model.run import KernelUse


def kernel_changes(table: Table, row: int) -> list[KernelChange]:
    """The largest change of time first."""
    uses = [table.kernel_uses(row, run) for run in range(table.design.runs)]
    sides = uses[: table.design.base_runs], uses[table.design.base_runs :]
    names = list(dict.fromkeys(name for of_run in uses for name in of_run))
    changes = []
    for name, short in zip(names, short_names(names), strict=True):
        base, head = ([run[name] for run in side if name in run] for side in sides)
        changes.append(
            KernelChange(
                name=short,
                base_launches=median([use.launches for use in base] or [0]),
                head_launches=median([use.launches for use in head] or [0]),
                base_ns=median([use.ns for use in base] or [0]),
                head_ns=median([use.ns for use in head] or [0]),
                launch=_launch_change(base[0], head[0]) if base and head else "",
            )
        )
    return sorted(changes, key=lambda change: -abs(change.head_ns - change.base_ns))


def _launch_change(base: KernelUse, head: KernelUse) -> str:
    def facts(use: KernelUse) -> dict[str, str | None]:
        return {
            "grid": use.grid and words.shape(use.grid),
            "block": use.block and words.shape(use.block),
            "registers": None if use.registers is None else str(use.registers),
            "shared memory": None if use.shared_bytes is None else f"{use.shared_bytes:,} B",
        }

    old, new = facts(base), facts(head)
    return "; ".join(
        f"{k} {old[k]} → {new[k]}" for k in old if old[k] and new[k] and old[k] != new[k]
    )


def from_more_launches(change: KernelChange) -> float:
    """The part of a kernel's change that its number of launches accounts for."""
    if not change.base_launches:
        return change.head_ns
    return (change.head_launches - change.base_launches) * change.base_ns / change.base_launches


def describe(changes: list[KernelChange], direction: float) -> str:
    """The kernel that did most to move its phase in this direction."""
    main = max(changes, key=lambda change: (change.head_ns - change.base_ns) * direction)
    if main.base_launches and main.head_launches:
        each = words.duration(main.base_ns / main.base_launches, main.head_ns / main.head_launches)
        facts = [f"{each} a launch", main.launch]
        if main.base_launches != main.head_launches:
            facts.append(f"{words.count(main.base_launches, main.head_launches)} launches")
        return f"{main.name}: {'; '.join(filter(None, facts))}"
    gone = next((change for change in changes if not change.head_launches), None)
    new = next((change for change in changes if not change.base_launches), None)
    if gone and new:
        return f"{new.name} replaces {gone.name}: {words.duration(gone.base_ns, new.head_ns)}"
    return (
        f"{main.name} is {'new' if new else 'gone'}: {words.duration(main.base_ns + main.head_ns)}"
    )
