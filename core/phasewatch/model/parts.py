"""A phase's own time, split by what it was spent on."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model.case import Case
from phasewatch.model.figures import GPU_COLUMNS, added, column
from phasewatch.model.run import Part


def own_times(case: Case) -> dict[Part, Floats]:
    """Runs × phases, start-up included. Where a source knows no self time, wall time stands in."""
    self_ns = column(case, "self_ns")
    self_ns = np.where(np.isnan(self_ns), column(case, "wall_ns"), self_ns)
    wait, mpi, nccl = (column(case, name) for name in ("wait_ns", "mpi_ns", "nccl_ns"))
    return {
        Part.HOST: np.maximum(self_ns - np.nan_to_num(wait) - np.nan_to_num(mpi), 0),
        Part.GPU: added([column(case, name) for name in GPU_COLUMNS]) - np.nan_to_num(nccl),
        Part.WAIT: wait,
        Part.COMMUNICATION: added([mpi, nccl]),
    }


def steady_times(case: Case) -> dict[Part, Floats]:
    """Own times with start-up left out."""
    return {
        part: np.maximum(time - np.nan_to_num(column(case, f"startup_{part}_ns")), 0)
        for part, time in own_times(case).items()
    }
