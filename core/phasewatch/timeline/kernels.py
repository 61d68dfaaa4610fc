"""The main kernels of each phase."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from phasewatch import words
from phasewatch.arrays import Flags, Ints
from phasewatch.model.kernel_names import family
from phasewatch.model.run import KernelUse
from phasewatch.timeline import attribution, groups
from phasewatch.timeline.events import Timeline, WorkKind

KERNELS_A_PHASE = 5
UNATTRIBUTED_KERNELS = 30
_STORED_NAME = 400


def is_nccl(timeline: Timeline) -> Flags:
    """For each piece of work, whether it is a kernel whose function's name begins with `nccl`."""
    named = [family(name).startswith("nccl") for name in timeline.kernel_names]
    work = timeline.work
    nccl: Flags = np.array([*named, False])[work.kernel] & (work.kind == WorkKind.KERNEL)
    return nccl


def main_kernels(
    timeline: Timeline, phase: Ints, wanted: Collection[int]
) -> tuple[dict[int, list[KernelUse]], list[str]]:
    """The heaviest kernels of the wanted phases (-1: of none), and the names that they use."""
    chosen = (timeline.work.kind == WorkKind.KERNEL) & np.isin(phase, list(wanted))
    work, known = timeline.work.take(chosen), max(len(timeline.kernel_names), 1)
    keys, pair = groups.numbered((phase[chosen] + np.int64(1)) * known + work.kernel)
    duration = work.duration
    launches, total = groups.sums(pair, None, len(keys)), groups.sums(pair, duration, len(keys))
    longest, example = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    np.maximum.at(longest, pair, duration)
    is_longest = duration == longest[pair]
    example[pair[is_longest]] = work.extra[is_longest]

    faults, causes = attribution.faulting_kernels(timeline)
    faulted = (
        np.where(chosen[causes], np.append(pair, -1)[np.cumsum(chosen)[causes] - 1], -1)
        if len(faults)
        else faults
    )
    migrations = groups.sums(faulted, None, len(keys))
    migration_ns = groups.sums(faulted, timeline.work.take(faults).duration, len(keys))

    uses: dict[int, list[KernelUse]] = defaultdict(list)
    names: dict[str, int] = {}
    for row in np.argsort(-total, kind="stable").tolist():
        owner, kernel = int(keys[row]) // known - 1, int(keys[row]) % known
        if len(uses[owner]) < (KERNELS_A_PHASE if owner >= 0 else UNATTRIBUTED_KERNELS):
            name = words.clip_uniquely(timeline.kernel_names[kernel], _STORED_NAME)
            uses[owner].append(
                KernelUse(
                    kernel=names.setdefault(name, len(names)),
                    launches=int(launches[row]),
                    ns=int(total[row]),
                    migrations=int(migrations[row]) or None,
                    migration_ns=int(migration_ns[row]) or None,
                    **timeline.launch_shape(int(example[row])),
                )
            )
    return uses, list(names)
