"""A simulated GPU solver: results made from figures, with noise. Nothing here was measured."""

import random
from collections.abc import Mapping
from typing import NamedTuple

from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.run import (
    PEAK_GPU_MEMORY,
    Columns,
    Detail,
    GpuTotals,
    KernelUse,
    Metric,
    Run,
)

RUNS = 5
_STEPS = 50


class Kernel(NamedTuple):
    name: str
    ms: float
    launches: int = _STEPS
    registers: int = 40


class Phase(NamedTuple):
    """Times are a rank's. The host waits for the phase's kernels."""

    host_ms: float
    kernels: tuple[Kernel, ...] = ()
    mpi_ms: float = 0
    uneven: float = 1.03  # the slowest rank's time over the mean


class Machine(NamedTuple):
    gpu: str
    slowness: float
    noise: float


Solver = Mapping[PhasePath, Phase]


def case(name: str, solver: Solver, machine: Machine, seed: str, driver: str, ranks: int) -> Case:
    rng, paths = random.Random(f"{seed} {name} {machine.gpu}"), list(solver)
    kernels = list(dict.fromkeys(k.name for phase in solver.values() for k in phase.kernels))
    of_job = {path: rng.gauss(1, machine.noise) for path in paths}
    shared = rng.gauss(1, machine.noise / 2)

    def run(number: int) -> Run:
        def ns(path: PhasePath, ms: float) -> int:
            return round(ms * 1e6 * ranks * shared * of_job[path] * rng.gauss(1, machine.noise))

        uses = [
            [
                KernelUse(
                    kernel=kernels.index(k.name),
                    launches=k.launches * ranks,
                    ns=ns(path, k.ms * machine.slowness),
                    grid=(4096, 1, 1),
                    block=(256, 1, 1),
                    registers=k.registers,
                )
                for k in phase.kernels
            ]
            for path, phase in solver.items()
        ]
        gpu = [sum(use.ns for use in of_phase) for of_phase in uses]
        mpi = [ns(path, phase.mpi_ms) for path, phase in solver.items()]
        own = [ns(p, solver[p].host_ms) + g + m for p, g, m in zip(paths, gpu, mpi, strict=True)]
        wall = [sum(t for p, t in zip(paths, own, strict=True) if p[: len(a)] == a) for a in paths]
        columns = Columns(
            calls=[_STEPS * ranks if path[0] == "time step" else ranks for path in paths],
            wall_ns=wall,
            self_ns=own,
            kernel_ns=gpu,
            wait_ns=gpu,
            launches=[sum(use.launches for use in of_phase) for of_phase in uses],
        )
        if ranks > 1:
            uneven = [(t / ranks, p.uneven) for t, p in zip(wall, solver.values(), strict=True)]
            of_ranks = {
                "mpi_ns": mpi,
                "rank_count": [ranks] * len(paths),
                "rank_min_ns": [round(mean * (2 - most)) for mean, most in uneven],
                "rank_max_ns": [round(mean * most) for mean, most in uneven],
                "slowest_rank": [ranks - 1] * len(paths),
            }
            columns = columns.model_copy(update=of_ranks)
        total = sum(own) / ranks
        return Run(
            id=f"{seed} {number}",
            job=seed,
            total_ns=round(total),
            gpu=GpuTotals(
                total_ns=sum(gpu), unattributed_ns=0, busy_ns=sum(gpu), available_ns=sum(own)
            ),
            columns=columns,
            details=[Detail(phase=row, kernels=used) for row, used in enumerate(uses) if used],
            metrics={PEAK_GPU_MEMORY: Metric(value=6.4e9 + 2e8 * len(kernels), unit="B")},
        )

    return Case(
        name=name,
        source="simulated",
        ranks=ranks,
        environment={"driver": driver},
        phases=PhaseTable.of(dict.fromkeys(paths)),
        kernels=kernels,
        runs=list(map(run, range(RUNS))),
    )
