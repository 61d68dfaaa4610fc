"""The cost of `phasewatch compare` on simulated results: by size, with renames, and over time."""

import argparse
import subprocess
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import phasewatch
from benchmarks.measuring import Cost, cost_of, report
from benchmarks.simulation import Machine, Program
from phasewatch.garbage import collect_rarely
from phasewatch.model.case import PhaseTable

_ROOT = Path(__file__).parents[1]


def _cost(phases: int, cases: int, source: Path = _ROOT) -> Cost:
    with TemporaryDirectory() as scratch:
        files = Path(scratch, "base"), Path(scratch, "head")
        program = Program(phases, Machine(), np.random.default_rng(0), cases)
        for result, file in zip(program.job(10, 0, 0.1), files, strict=True):
            result.save(file)
        command = "env", f"PYTHONPATH={source}/core:{source}/runner", sys.executable, "-m"
        return cost_of(*command, "phasewatch_runner", "compare", *files, "--format=json", repeats=5)


def _renaming(phases: int) -> float:
    """How many times longer a comparison takes if every phase has a new name."""
    base, head = Program(phases, Machine(), np.random.default_rng(0)).job(10, 0, 0.1)
    [case] = head.cases
    names = PhaseTable.of({(f"new {name}",): None for name in case.phases.name})
    renamed = head.model_copy(update={"cases": [case.model_copy(update={"phases": names})]})

    def seconds(side: phasewatch.Result) -> float:
        return min(timeit.repeat(lambda: phasewatch.compare(base, side), "gc.enable()", number=1))

    return seconds(renamed) / seconds(head)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--since", metavar="COMMIT", help="also time the code of this commit")
    since = parser.parse_args().since
    collect_rarely()
    with TemporaryDirectory() as old:
        if since:
            archive = subprocess.check_output(["git", "archive", since], cwd=_ROOT)
            subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
        for shape, cases in (("in one case", (1, 1)), ("in cases of 35", (10, 100))):
            small, large = _cost(350, cases[0]), _cost(3500, cases[1])
            report(f"3,500 phases {shape}, 10 runs a side, s", large.seconds, "a few")
            report("times what 350 take", large.seconds / small.seconds, "12 at most")
            report("peak memory, GiB", large.peak_gib, "under 1")
            if since:
                before = _cost(3500, cases[1], Path(old))
                report(f"times as fast as {since}", before.seconds / large.seconds)
    report("4,000 phases, all renamed: times what none renamed take", _renaming(4000), "3 at most")


if __name__ == "__main__":
    main()
