"""False alarms and power on simulated machines, where every trial is independent."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

from benchmarks.simulation import Machine, Program
from phasewatch import compare

MACHINES = {
    "steady": Machine(),
    "heavy tails": Machine(tails=3, stalls=0.02),
    "drift": Machine(drift=0.04),
}
# Runs a side, whether the sides share a job, and jobs of history.
MODES = {
    "10 runs": (10, True, 0),
    "5 runs": (5, True, 0),
    "5 runs, 2 jobs": (5, False, 0),
    "5 runs, history": (5, False, 10),
    "1 run, history": (1, False, 20),
}
_SLOWDOWN = 0.10


def trial(machine: str, mode: str, phases: int, seed: int) -> tuple[bool, bool]:
    """Whether the same code raised an alarm, and whether the slowed phase alone was named."""
    runs, one_job, jobs = MODES[mode]
    rng = np.random.default_rng(
        [seed, phases, list(MACHINES).index(machine), list(MODES).index(mode)]
    )
    program = Program(phases, MACHINES[machine], rng)
    base, same, slower = program.job(runs, 0, 0, _SLOWDOWN)
    history = [program.job(runs, 0)[0] for _ in range(jobs)]
    if not one_job:
        [base] = program.job(runs, 0)
    named = [f.path for f in compare(base, slower, history).findings if f.kind == "regression"]
    return compare(base, same, history).verdict == "regression", named == [("phase 1",)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trials", type=int, default=100, help="a cell; a 25th of it for 3,500 phases"
    )
    parser.add_argument("--phases", type=int, nargs="+", default=[5, 35, 3500])
    options = parser.parse_args()
    print(f"Percent of simulated trials: false alarms / a {_SLOWDOWN:.0%} slower phase caught")
    print(f"{'':26}", *(f"{mode:>16}" for mode in MODES))
    with ProcessPoolExecutor() as pool:
        for phases, machine in product(options.phases, MACHINES):
            trials, cells = max(options.trials // (25 if phases > 500 else 1), 1), []
            for mode in MODES:
                same = [machine] * trials, [mode] * trials, [phases] * trials
                alarms, caught = 100 * np.mean(list(pool.map(trial, *same, range(trials))), axis=0)
                cells.append(f"{alarms:.1f} / {caught:3.0f}")
            print(
                f"{phases:5} phases, {machine:12}", *(f"{cell:>16}" for cell in cells), flush=True
            )


if __name__ == "__main__":
    main()
