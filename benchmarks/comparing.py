"""How the cost of `phasewatch compare` grows with the number of phases, on simulated results."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measuring import PHASEWATCH, Cost, cost_of, report
from benchmarks.simulation import Machine, Program


def _cost(phases: int, cases: int) -> Cost:
    with TemporaryDirectory() as scratch:
        files = Path(scratch, "base"), Path(scratch, "head")
        program = Program(phases, Machine(), np.random.default_rng(0), cases)
        for result, file in zip(program.job(10, 0, 0.1), files, strict=True):
            result.save(file)
        return cost_of(PHASEWATCH, "compare", *files, "--format", "json", repeats=3)


def main() -> None:
    for shape, cases in (("in one case", (1, 1)), ("in cases of 35", (10, 100))):
        small, large = _cost(350, cases[0]), _cost(3500, cases[1])
        report(f"3,500 phases {shape}, 10 runs a side, s", large.seconds, "a few")
        report("times what 350 take", large.seconds / small.seconds, "12 at most")
        report("peak memory, GiB", large.peak_gib, "under 1")


if __name__ == "__main__":
    main()
