"""Timing whole commands."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

PHASEWATCH = Path(sys.executable).with_name("phasewatch")


class Cost(NamedTuple):
    seconds: float
    peak_gib: float


def cost_of(*command: str | Path, repeats: int = 1, cwd: Path | None = None) -> Cost:
    """The fastest of the repeats. Exit status 1 is a verdict, and no failure."""
    costs = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            raise subprocess.CalledProcessError(process.returncode, command)
        costs.append(Cost(time.perf_counter() - started, usage.ru_maxrss / 2**20))
    return min(costs)


def report(what: str, value: float, goal: str = "") -> None:
    print(f"{what:64} {value:8.2f}  {f'(goal: {goal})' if goal else ''}".rstrip(), flush=True)
