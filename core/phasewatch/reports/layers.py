"""The findings of one group, as the one row that every report shows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from phasewatch.comparison.inheritance import precedence
from phasewatch.comparison.outcome import Fact, Finding, FunctionChange, KernelChange
from phasewatch.model.layers import family_of
from phasewatch.stats.tuning import ADJUSTED

Summable = TypeVar("Summable", KernelChange, FunctionChange)

_TIMES, _LAUNCHES = ("base_ns", "head_ns"), ("base_launches", "head_launches")


def collapsed(findings: Sequence[Finding]) -> list[Finding]:
    """In the order of every report, with one finding for each group."""
    groups = defaultdict(list)
    for place, finding in enumerate(findings):
        groups[group_key(finding) or place].append(finding)
    return sorted(map(summed, groups.values()), key=precedence)


def group_key(f: Finding) -> Hashable:
    """The same for the findings of one group, and None for one of none."""
    return f.group and (f.case, f.group, family_of(f.path), f.kind, f.part, f.cause)


def summed(group: Sequence[Finding]) -> Finding:
    """One finding for a group: a copy of the largest, with the summed figures of all."""
    lead = max(group, key=lambda finding: abs(finding.delta_ns))
    if not lead.group:
        return lead
    base, head, hidden = np.array([(f.base_ns, f.head_ns, f.hidden_ns) for f in group]).sum(0)
    # Layers meet the same machine, so their errors add up as their changes do.
    weights = np.array(
        [(f.base_ns or 0) / base if f.relative_to == "phase" and base else 1 for f in group]
    )
    change, low, high = weights @ [(f.change, *(f.ci or (f.change, f.change))) for f in group]
    measured = weights @ [f.change if f.measured is None else f.measured for f in group]
    update = {
        "members": [finding.path for finding in group],
        "base_ns": float(base),
        "head_ns": float(head),
        "hidden_ns": float(hidden),
        "change": float(change),
        "ci": (float(low), float(high)),
        "measured": float(measured) if abs(measured - change) >= ADJUSTED else None,
        "base_runs_ns": np.sum([f.base_runs_ns for f in group], axis=0).tolist(),
        "head_runs_ns": np.sum([f.head_runs_ns for f in group], axis=0).tolist(),
        "kernels": _added((k for f in group for k in f.kernels), (*_TIMES, *_LAUNCHES)),
        "functions": _added((each for f in group for each in f.functions), _TIMES),
        "flames": [],  # they are of one layer
        "ranks": None,
        "facts": [fact for fact in lead.facts if fact.kind != "kernel"] + _named_kernel(lead),
        "detail": f"in one layer, {lead.detail}" if lead.detail else "",
    }
    return lead.model_copy(update=update)


def _named_kernel(lead: Finding) -> list[Fact]:
    """By its name, since its place among the summed kernels is another."""
    places = (int(fact.values[0]) for fact in lead.facts if fact.kind == "kernel")
    return [Fact.of("of layers", names=[lead.kernels[k].name]) for k in places if lead.kernels]


def _added(items: Iterable[Summable], sums: Sequence[str]) -> list[Summable]:
    """One for each name, the largest change first."""
    found: dict[str, Summable] = {}
    for item in items:
        if known := found.get(item.name):
            item = known.model_copy(update={n: getattr(known, n) + getattr(item, n) for n in sums})
        found[item.name] = item
    return sorted(found.values(), key=lambda item: -abs(item.head_ns - item.base_ns))
