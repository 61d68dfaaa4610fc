"""Five phases of equal sweeps. The file `work` has the number of each one's sweeps a step."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import nvtx

CELLS, STEPS = 8192, 80
u = 1 + np.sin(np.arange(CELLS)) / 2
table, places = np.resize(u, 1 << 17), np.arange(CELLS) * 40503 % (1 << 17)
PHASES: dict[str, Callable[[], object]] = {
    "flux": lambda: 0.5 * u[1:-1] + 0.25 * (u[:-2] + u[2:]) / (1 + u[1:-1]),
    "equation of state": lambda: np.sqrt(1 + u * u),
    "gather": lambda: table[places],
    "limiter": lambda: [min(cell, 50) for cell in range(100)],
    "update": lambda: 0.999 * u + 0.001,
}

if __name__ == "__main__":
    sweeps = list(map(int, Path("work").read_text().split()))
    for _ in range(STEPS):
        with nvtx.annotate("time step"):
            for (name, sweep), times in zip(PHASES.items(), sweeps, strict=True):
                with nvtx.annotate(name):
                    for _ in range(times):
                        sweep()
