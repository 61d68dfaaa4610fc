"""How much nsys slows a case: its process is timed from inside, with and without."""

import sys
from pathlib import Path
from statistics import median

from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import commands, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config.cases import Spec

_PAIRS = 3
_TIMER = """
import subprocess, sys, time
started = time.perf_counter_ns()
status = subprocess.call(sys.argv[2:], close_fds=False)
print(time.perf_counter_ns() - started, file=open(sys.argv[1], "a"))
sys.exit(status)
"""


def with_and_without_nsys(
    spec: Spec, checkout: Checkout, traces: str | None
) -> tuple[float, float] | None:
    """The process's median nanoseconds with nsys and without, from three new runs of each.

    None if a run fails. `traces` is the project's setting of that name.
    """
    nsys = Nsys.find()
    times: dict[bool, list[int]] = {True: [], False: []}
    for traced in (True, False) * _PAIRS:
        with starting.traces_folder(checkout.project, traces, spec.settings) as folder:
            ns = _timed(spec, checkout, nsys if traced else None, Path(folder))
        if ns is None:
            return None
        times[traced].append(ns)
    return median(times[True]), median(times[False])


def _timed(spec: Spec, checkout: Checkout, nsys: Nsys | None, traces: Path) -> int | None:
    settings = spec.settings
    timed = [sys.executable, "-I", "-c", _TIMER, str(traces / "times"), *settings.command]
    launch = (
        commands.launch(nsys, settings, timed, traces)
        if nsys
        else commands.untraced(settings, timed)
    )
    with starting.ready(launch, settings, checkout, traces, lambda: None) as ready:
        status = ready.run(traces / "log", Watch(ready.env))
    return max(map(int, (traces / "times").read_text().split())) if status == 0 else None
