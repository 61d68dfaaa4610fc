"""A phase's own time, split by what it was spent on."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.model.case import Case
from phasewatch.model.figures import added, column
from phasewatch.model.run import Part


def own_times(case: Case) -> dict[Part, Floats]:
    """Runs × phases, start-up included.

    Wall time stands in where a source knows no self time, and a range's projection onto the GPU
    where it knows no kernels.
    """
    self_ns = column(case, "self_ns")
    self_ns = np.where(np.isnan(self_ns), column(case, "wall_ns"), self_ns)
    wait, mpi, nccl = (column(case, name) for name in ("wait_ns", "mpi_ns", "nccl_ns"))
    kernel = added([column(case, "kernel_ns"), column(case, "graph_ns"), -nccl])
    return {
        Part.HOST: np.maximum(self_ns - np.nan_to_num(wait) - np.nan_to_num(mpi), 0),
        Part.KERNEL: column(case, "projected_ns") if np.isnan(kernel).all() else kernel,
        Part.COPY: added([column(case, "copy_ns"), column(case, "memset_ns")]),
        Part.WAIT: wait,
        Part.COMMUNICATION: added([mpi, nccl]),
    }


def steady_times(case: Case) -> dict[Part, Floats]:
    """Own times with start-up left out."""
    return {
        part: np.maximum(time - np.nan_to_num(column(case, f"startup_{part}_ns")), 0)
        for part, time in own_times(case).items()
    }
