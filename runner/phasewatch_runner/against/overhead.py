"""How much nsys slows a case: its process is timed from inside, with and without."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import commands, gpus, processes
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.secrets import clean_environment
from phasewatch_runner.config.cases import Spec

_PAIRS = 3
_TIMER = """
import subprocess, sys, time
started = time.perf_counter_ns()
status = subprocess.call(sys.argv[2:], close_fds=False)
print(time.perf_counter_ns() - started, file=open(sys.argv[1], "a"))
sys.exit(status)
"""


def with_and_without_nsys(spec: Spec, checkout: Checkout) -> tuple[float, float] | None:
    """Median nanoseconds; None if a run fails."""
    nsys = Nsys.find()
    times: dict[bool, list[int]] = {True: [], False: []}
    for traced in (True, False) * _PAIRS:
        if (ns := _timed(spec, checkout, nsys if traced else None)) is None:
            return None
        times[traced].append(ns)
    return median(times[True]), median(times[False])


def _timed(spec: Spec, checkout: Checkout, nsys: Nsys | None) -> int | None:
    settings = spec.settings
    with TemporaryDirectory(
        prefix=".phasewatch-", dir=checkout.project if settings.launcher else None
    ) as scratch:
        traces, env = Path(scratch), clean_environment() | settings.env
        timed = [sys.executable, "-I", "-c", _TIMER, str(traces / "times"), *settings.command]
        command = commands.launched(settings, timed)
        if nsys:
            launch = commands.launch(nsys, settings, timed, traces)
            (traces / "plan").write_text(launch.plan or "")
            command, env = launch.command, env | launch.env
        with gpus.turn(env, lambda: None):
            folder = checkout.folder(settings.folder)
            status = processes.supervise(command, folder, env, traces / "log", settings.timeout)
        return max(map(int, (traces / "times").read_text().split())) if status == 0 else None
