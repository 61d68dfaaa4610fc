"""Why a phase moved. Each cause is a function that offers its evidence; the first one wins."""

import math
from collections.abc import Callable

import numpy as np

from phasewatch import words
from phasewatch.comparison import imbalance, kernel_changes
from phasewatch.comparison.moves import Move
from phasewatch.comparison.outcome import WALL_TIME, Cause
from phasewatch.model.run import QUANTILES, WORK, Part

_DIRECTIONS = {
    "h2d_bytes": "host to device",
    "d2h_bytes": "device to host",
    "d2d_bytes": "device to device",
}


def explain(move: Move) -> tuple[Cause, str]:
    return next((cause, said) for cause, evidence in _CAUSES if (said := evidence(move)))


def _both(move: Move, column: str) -> tuple[float, float]:
    return move.series.table.both(column, move.row)


def _times(move: Move) -> tuple[float, float]:
    return move.series.base_ns, move.series.base_ns + move.delta_ns


def _a_call(move: Move) -> str:
    (base, head), (base_calls, head_calls) = _times(move), _both(move, "calls")
    if min(base_calls, head_calls) <= 1:
        return words.duration(base, head)
    return f"{words.duration(base / base_calls, head / head_calls)} a call"


def _accounts_for_half(counts: tuple[float, float], times: tuple[float, float]) -> bool:
    if min(*counts, *times) <= 0 or times[0] == times[1]:
        return False
    return math.log(counts[1] / counts[0]) / math.log(times[1] / times[0]) >= 0.5


def _uneven_ranks(move: Move) -> str | None:
    return imbalance.describe(move.series.table, move.row) if move.measure == "busiest" else None


def _calls(move: Move) -> str | None:
    calls = _both(move, "calls")
    if move.part in WORK and _accounts_for_half(calls, _times(move)):
        return f"{words.count(*calls)} calls a run"
    return None


def _tail(move: Move) -> str | None:
    if move.measure != "tail" or move.series.quantiles is None or _copied(move):
        return None
    base, head = move.series.table.medians(move.series.quantiles)
    return (
        f"the slowest {1 - QUANTILES[move.quantile]:.0%} of calls take "
        f"{words.duration(base[move.quantile], head[move.quantile])} or more; "
        f"a typical one {words.duration(base[0], head[0])}"
    )


def _launches(move: Move) -> str | None:
    base, head = _both(move, "launches")
    if move.part not in (Part.HOST, Part.KERNEL) or (head - base) / move.delta_ns <= 0:
        return None
    said = f"{words.count(base, head)} launches a run"
    changes = kernel_changes.kernel_changes(move.series.table, move.row)
    if move.part == Part.HOST:
        # Up to 50 µs is what a launch may cost the host, through a framework.
        return said if abs(head - base) * 50_000 >= abs(move.delta_ns) / 2 else None
    replaced = not all(c.base_launches for c in changes) and not all(
        c.head_launches for c in changes
    )
    if replaced or not changes:
        return said if _accounts_for_half((base, head), _times(move)) else None
    if sum(map(kernel_changes.from_more_launches, changes)) / move.delta_ns < 0.5:
        return None
    most = max(changes, key=lambda c: (c.head_launches - c.base_launches) * move.delta_ns)
    return f"{said}, most of the difference from {most.name}"


def _kernel(move: Move) -> str | None:
    if move.part != Part.KERNEL:
        return None
    graphs = _both(move, "graph_ns")
    if (graphs[1] - graphs[0]) / move.delta_ns > 0.5:
        return f"CUDA graphs: {_a_call(move)}; trace with --cuda-graph-trace=node to see kernels"
    changes = kernel_changes.kernel_changes(move.series.table, move.row)
    return kernel_changes.describe(changes, move.delta_ns) if changes else f"GPU {_a_call(move)}"


def _copied(move: Move) -> list[str]:
    sizes = {
        said: _both(move, name) for name, said in _DIRECTIONS.items() if move.part == Part.COPY
    }
    return [f"{said} {words.size(*size)}" for said, size in sizes.items() if size[0] != size[1]]


def _memcpy(move: Move) -> str | None:
    if move.part != Part.COPY:
        return None
    memsets = _both(move, "memset_ns")
    if (memsets[1] - memsets[0]) / move.delta_ns > 0.5:
        return f"memsets take {words.duration(*memsets)}"
    return "; ".join(_copied(move)) or f"the same bytes take {_a_call(move)}"


def _sync(move: Move) -> str | None:
    if move.part != Part.WAIT:
        return None
    return f"waiting for the GPU {_a_call(move)}, which no change in GPU work explains"


def _communication(move: Move) -> str | None:
    if move.part != Part.COMMUNICATION:
        return None
    mpi, nccl = (abs(head - base) for base, head in (_both(move, "mpi_ns"), _both(move, "nccl_ns")))
    return f"{'MPI' if mpi >= nccl else 'NCCL'} {_a_call(move)}"


def _host(move: Move) -> str:
    allocating = _both(move, "alloc_ns")
    if (allocating[1] - allocating[0]) / move.delta_ns > 0.5:
        return f"CUDA allocation takes {words.duration(*allocating)}"
    has_own = not np.isnan(move.series.table.column("self_ns")[0, move.row])
    return f"{'own time' if has_own else WALL_TIME} {_a_call(move)}"


_CAUSES: list[tuple[Cause, Callable[[Move], str | None]]] = [
    (Cause.COMMUNICATION, _uneven_ranks),
    (Cause.CALLS, _calls),
    (Cause.LAUNCHES, _launches),
    (Cause.TAIL, _tail),
    (Cause.KERNEL, _kernel),
    (Cause.MEMCPY, _memcpy),
    (Cause.SYNC, _sync),
    (Cause.COMMUNICATION, _communication),
    (Cause.HOST, _host),
]
