"""One run of a case under nsys's samplers. Its times are of no use, only its stacks."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from phasewatch.errors import PhasewatchError
from phasewatch.readers.nsys import export, samples
from phasewatch.readers.nsys.samples import Samples
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import commands, rank, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler, run_to_its_end
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings

_SAMPLES_A_RUN = 5_000
_SHORTEST_PERIOD_NS, _LONGEST_PERIOD_NS = 250_000, 16_000_000
_FASTEST_PYTHON_HZ = 2_000
_PYTHON = re.compile(r"python[\d.]*|pytest|torchrun|.*\.py")


@cache
def obstacle(nsys: Nsys) -> str | None:
    """What keeps nsys from sampling compiled code here, as a sentence with its remedy."""
    said = subprocess.run(
        [nsys.program, "status", "-e"], capture_output=True, text=True, errors="replace"
    )
    if not re.search(r"^.*(process-tree|Sampling Environment).*\bFail", said.stdout, re.MULTILINE):
        return None
    return (
        "This machine does not allow stack samples of compiled code. To get its functions, set "
        "`sysctl kernel.perf_event_paranoid=2`, and start a container with `--cap-add SYS_ADMIN`."
    )


def python_obstacle(nsys: Nsys) -> str | None:
    """Why this nsys cannot sample Python, as a sentence with its remedy. None if it can."""
    if "--python-sampling" in nsys.profile_help:
        return None
    return f"nsys {nsys.version} cannot sample Python. To get its functions, install a newer one."


def is_python(settings: CaseSettings, checkout: Checkout) -> bool:
    """Whether the case's program is Python, by its name or its `#!` line."""
    program = settings.command[0]
    found = starting.find_program(program, settings, checkout)
    with Path(found or os.devnull).open("rb") as stream:
        return bool(
            _PYTHON.fullmatch(Path(program).name) or re.match(rb"#!.*python", stream.read(200))
        )


def sample(
    profiler: Profiler,
    spec: Spec,
    checkout: Checkout,
    traces: Path,
    lifetime_ns: float,
    native: bool,
    may_be_own: Callable[[str], bool],
) -> list[Samples]:
    """Runs the case once under nsys's samplers, and gives the stacks of each traced rank.

    `lifetime_ns`, a run's usual length, sets the rate. `native` samples compiled code too.
    Raises `RunFailed` and `PhasewatchError`.
    """
    nsys, settings = profiler.nsys, _sampled(profiler.nsys, spec.settings, lifetime_ns, native)
    command = checkout.command(settings.command, settings.folder)
    launch = commands.launch(nsys, settings, command, traces)
    run_to_its_end(replace(spec, settings=settings), checkout, launch, traces, profiler.say)
    found, with_json = [], not python_obstacle(nsys)
    firsts = (calls[0] for calls in rank.reports(traces).values())
    for report in (first for first in firsts if first.suffix == ".nsys-rep"):
        database = report.with_suffix(".sqlite")
        nsys.export(report, database, None, (*export.TABLES, *samples.TABLES), with_json)
        found.append(samples.read_samples(database, profiler.policy.names, may_be_own))
    if not found:
        raise PhasewatchError("nsys wrote no report.")
    return found


def _sampled(nsys: Nsys, settings: CaseSettings, lifetime_ns: float, native: bool) -> CaseSettings:
    """A longer case is sampled less often, so that reading its samples takes no longer."""
    period = round(min(max(lifetime_ns / _SAMPLES_A_RUN, _SHORTEST_PERIOD_NS), _LONGEST_PERIOD_NS))
    flags = []
    if not python_obstacle(nsys):
        rate = min(10**9 // period, _FASTEST_PYTHON_HZ)
        flags += ["--python-sampling=true", f"--python-sampling-frequency={rate}"]
    if native:
        [traced] = (f for f in commands.nsys_flags(nsys, settings) if f.startswith("--trace="))
        flags += [traced if "osrt" in traced else f"{traced},osrt", "--sample=process-tree"]
        flags += ["--cpuctxsw=process-tree", "--backtrace=dwarf", "--samples-per-backtrace=1"]
        if "--sampling-period" in nsys.profile_help:
            flags.append(f"--sampling-period={period}")
    names = {flag.partition("=")[0] for flag in flags}
    own = [flag for flag in settings.capture.flags if flag.partition("=")[0] not in names]
    capture = settings.capture.model_copy(update={"flags": own + flags})
    return settings.model_copy(update={"capture": capture})
