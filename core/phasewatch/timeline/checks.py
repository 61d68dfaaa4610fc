"""The warnings about a trace. Each says what was seen, what follows, and what to try."""

from collections.abc import Iterator

import numpy as np

from phasewatch import words
from phasewatch.arrays import Flags, Ints
from phasewatch.model.figures import GPU_COLUMNS
from phasewatch.model.folding import ANY
from phasewatch.model.kernel_names import family
from phasewatch.model.run import RANGE_COST_NS
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.timeline import groups
from phasewatch.timeline.events import Timeline, WorkKind
from phasewatch.timeline.tree import PhaseTree

_MANY_CALLS = 100


def warnings_of(
    timeline: Timeline, tree: PhaseTree, owner: Ints, columns: dict[str, Ints], lost: int
) -> Iterator[CodedWarning]:
    """Warnings of unclosed ranges, very short ones, ambiguous names and missing GPU work.

    `owner` is the range of each piece of work, and `lost` counts the launches that have no work.
    """
    calls, unclosed = columns["calls"], columns["unclosed"]
    if unclosed.any():
        yield CodedWarning(
            code=WarningCode.UNCLOSED_RANGE,
            message=f"{words.plural(int(unclosed.sum()), 'range')} of {_names(tree, unclosed > 0)} "
            "never ended. Time is known only up to the end of the capture, if at all, so these "
            "phases' host time is not compared. Look for a push with no pop.",
        )
    least = 10 * RANGE_COST_NS * (calls - unclosed)
    # A range around one launch is short, and tracing takes nothing from its kernel's time.
    on_gpu = sum(columns.get(name, 0) for name in GPU_COLUMNS)
    short = (calls >= _MANY_CALLS) & (columns["wall_ns"] < least) & (on_gpu < least)
    if short.any():
        yield CodedWarning(
            code=WarningCode.SHORT_RANGES,
            message=f"The ranges of {_names(tree, short)} last under "
            f"{words.duration(10 * RANGE_COST_NS)}, so tracing is over a tenth of their time. "
            "Annotate the loop around them instead.",
        )
    shared = _in_two_domains(timeline, tree) | _launches_two_things(timeline, tree, owner, calls)
    if shared.any():
        yield CodedWarning(
            code=WarningCode.AMBIGUOUS_NAME,
            message=f"{_names(tree, shared)}: one name seems to cover two different things (two "
            "domains, or calls with no kernel in common). A change in one is diluted by the other. "
            "Give each its own name.",
        )
    if lost:
        yield CodedWarning(
            code=WarningCode.MISSING_KERNELS if len(timeline.work) else WarningCode.NO_GPU_DATA,
            message=f"The trace holds no GPU work for {words.plural(lost, 'launch')}, so GPU "
            "time is missing. Synchronise before the program ends, and use an nsys that is as new "
            "as the driver.",
        )


def _names(tree: PhaseTree, chosen: Flags) -> str:
    return words.some(path[-1] for path, flag in zip(tree.domains, chosen, strict=True) if flag)


def _in_two_domains(timeline: Timeline, tree: PhaseTree) -> Flags:
    names = max(len(timeline.range_names), 1)
    pairs, _ = groups.numbered(tree.phase * np.int64(names) + tree.ranges.name)
    return groups.sums(pairs // names, None, len(tree.domains)) > 1


def _launches_two_things(timeline: Timeline, tree: PhaseTree, owner: Ints, calls: Ints) -> Flags:
    """Phases with two large groups of calls that have no kernel in common."""
    split = np.zeros(len(calls), bool)
    families, of_kernel = np.unique([family(n) for n in timeline.kernel_names], return_inverse=True)
    if len(families) < 2:
        return split
    launched = (owner >= 0) & (timeline.work.kind == WorkKind.KERNEL)
    owner, kernel = owner[launched], of_kernel[timeline.work.kernel[launched]]
    # Calls with the same kernels have the same lowest-numbered one, which stands for the group.
    mark = np.full(len(tree.ranges), len(families))
    np.minimum.at(mark, owner, kernel)
    launchers = np.flatnonzero(mark < len(families))
    keys, group = groups.numbered(tree.phase[launchers] * np.int64(len(families)) + mark[launchers])
    phase = keys // len(families)
    large = groups.sums(group, None, len(keys)) >= 0.25 * calls[phase]
    mark[launchers] = group
    pairs, _ = groups.numbered(mark[owner] * len(families) + kernel)
    pairs = pairs[large[pairs // len(families)]]
    uses, use = groups.numbered(
        phase[pairs // len(families)] * len(families) + pairs % len(families)
    )
    split[groups.sums(phase, large, len(calls)) >= 2] = True
    split[uses[groups.sums(use, None, len(uses)) > 1] // len(families)] = False
    # An operator of a library covers many things by design, and so does a folded name.
    split[np.array(["::" in path[-1] or ANY in path[-1] for path in tree.domains], bool)] = False
    return split
