"""The command line of one run: the launcher outside, nsys inside it, the program innermost."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phasewatch.errors import PhasewatchError
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import mpi, rank
from phasewatch_runner.config.schema import CaseSettings

EXTERNAL = "external"
_LAUNCHERS = {
    "mpiexec": "mpiexec -n {ranks}",
    "mpirun": "mpirun -n {ranks}",
    "srun": "srun --ntasks {ranks}",
    "jsrun": "jsrun --nrs {ranks} --tasks_per_rs 1 --gpu_per_rs 1",
    "torchrun": "torchrun --standalone --nproc-per-node {ranks} --no-python",
}
_PROFILER_API = "cudaProfilerApi"
# Sampling disturbs the program, and an orphan must not keep nsys waiting.
_QUIET = ("--sample=none", "--cpuctxsw=none", "--wait=primary", "--discard-environment=true")


@dataclass(frozen=True)
class Launch:
    """How to start one run: its whole command line, and the variables to add to its environment.

    `nsys` is the `nsys profile` prefix of a traced process, and is empty for an untraced run.
    """

    command: list[str]
    env: dict[str, str]
    nsys: list[str]
    plan: dict[str, Any] | None  # for the ranks to read, in the run's folder
    bare_rank: list[str] | None = None  # what the launcher starts, where that reads no plan

    @property
    def starts_nsys_directly(self) -> bool:
        """Whether `command` is nsys's own line, with no launcher around it."""
        return bool(self.nsys) and not self.plan


def nsys_flags(nsys: Nsys, settings: CaseSettings) -> list[str]:
    """The flags of `nsys profile` for a case. Its own `capture.flags` come last, and replace ours.

    It may run the MPI launcher to learn its kind. Raises `PhasewatchError` if `pytorch` is asked
    of an nsys that lacks it.
    """
    capture = settings.capture
    with_mpi = settings.launcher and "torchrun" not in settings.launcher
    apis = capture.apis or ["cuda", "nvtx", *(["mpi"] if with_mpi or capture.mpi else [])]
    apis = [api for api in apis if api != "mpi" or capture.mpi != "off"]
    flags = [f"--trace={','.join(apis)}"]
    flags += [flag for flag in _QUIET if flag.partition("=")[0] in nsys.profile_help]
    if "mpi" in apis and (implementation := capture.mpi or _mpi_implementation(settings)):
        flags.append(f"--mpi-impl={implementation}")
    if capture.graphs:
        flags.append(f"--cuda-graph-trace={capture.graphs}")
    if capture.pytorch:
        if "functions-trace" not in nsys.profile_help:
            raise PhasewatchError(
                f"nsys {nsys.version} cannot mark PyTorch's modules. Install a newer one."
            )
        flags.append("--pytorch=functions-trace")
    if capture.range == _PROFILER_API:
        flags.append(f"--capture-range={_PROFILER_API}")
    elif capture.range:
        flags += ["--capture-range=nvtx", f"--nvtx-capture={capture.range}"]
    if capture.range:
        # Only the first call is read. A second report tells that the range repeats.
        flags += ["--capture-range-end=repeat:2", "--kill=none"]
    own = {flag.partition("=")[0] for flag in capture.flags}
    return [flag for flag in flags if flag.partition("=")[0] not in own] + capture.flags


def _mpi_implementation(settings: CaseSettings) -> str | None:
    return mpi.implementation(launched(settings, []), settings.folder, settings.env.get("PATH"))


def launch(nsys: Nsys, settings: CaseSettings, command: list[str], traces: Path) -> Launch:
    """How to run `command` under nsys, so that each traced rank leaves a report in `traces`.

    The case is not started. Raises `PhasewatchError` if its ranks or launcher are set wrongly.
    """
    profile = [str(nsys.program), "profile", *nsys_flags(nsys, settings)]
    env = {"NSYS_NVTX_PROFILER_REGISTER_ONLY": "0"} if settings.capture.range else {}
    if not settings.launcher:
        if settings.ranks not in (None, 1) or settings.trace_ranks:
            raise PhasewatchError(
                'it has ranks but no launcher. Add one, such as launcher = "mpiexec".'
            )
        return Launch(rank.traced(profile, traces / "rank0", command), env, profile, None)
    plan, plan_file = {"nsys": profile, "ranks": settings.trace_ranks}, traces / "plan"
    if settings.launcher == EXTERNAL:
        return Launch(command, env | {rank.PLAN_VARIABLE: str(plan_file)}, profile, plan)
    each = [sys.executable, "-m", rank.__name__, str(plan_file), *command]
    return Launch(launched(settings, each), env, profile, plan)


def untraced(settings: CaseSettings, command: list[str]) -> Launch:
    """How to run `command` under the case's launcher, if it has one, and without nsys."""
    bare = command if settings.launcher not in (None, EXTERNAL) else None
    return Launch(launched(settings, command), env={}, nsys=[], plan=None, bare_rank=bare)


def launched(settings: CaseSettings, command: list[str]) -> list[str]:
    """`command` inside the case's launcher line; unchanged with no launcher, or an external one.

    Raises `PhasewatchError` if that line cannot be split, or needs `ranks` and has none.
    """
    if settings.launcher in (None, EXTERNAL):
        return command
    template = _LAUNCHERS.get(str(settings.launcher), str(settings.launcher))
    if "{ranks}" in template and settings.ranks is None:
        raise PhasewatchError("its launcher needs the number of ranks. Add, say, ranks = 2.")
    try:
        line = [word.replace("{ranks}", str(settings.ranks)) for word in shlex.split(template)]
    except ValueError as error:
        raise PhasewatchError(f"its launcher cannot be split into words: {error}.") from error
    at = line.index("{command}") if "{command}" in line else len(line)
    return [*line[:at], *command, *line[at + 1 :]]


def expected_ranks(settings: CaseSettings) -> set[int]:
    """The ranks that must each leave a trace. Empty if the case declares none."""
    declared = range(settings.ranks) if isinstance(settings.ranks, int) else ()
    return set(settings.trace_ranks or declared)
