"""Build commands, and the versions of the tools that they use."""

import re
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import processes
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import RunFailed
from phasewatch_runner.capture.secrets import clean_environment, redacted
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject

_BUILD_TIMEOUT_S = 6 * 3600
_TICK_S = 0.01  # the most that the clock of files lags


class Builder:
    """Builds once for the cases that share a build, and again if another has come between."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._last: dict[Checkout, tuple[object, RunFailed | None]] = {}
        self.times: dict[Checkout, range] = {}  # of the last build, as by `time.time_ns`

    def build(self, spec: Spec, checkout: Checkout) -> None:
        command, wanted = spec.settings.build, (spec.settings.build, spec.settings.build_env)
        if not command:
            return
        if checkout not in self._last or self._last[checkout][0] != wanted:
            side = f" the {checkout.label}" if checkout.label else ""
            self._say(f"building{side}: {command}")
            began = time.time_ns()
            try:
                shell(command, checkout, spec.settings.build_env)
                self._last[checkout] = wanted, None
            except RunFailed as failed:
                self._last[checkout] = wanted, failed
            self.times[checkout] = range(began, time.time_ns())
        if failure := self._last[checkout][1]:
            raise failure


def shell(command: str, checkout: Checkout, variables: Mapping[str, str]) -> None:
    """Runs a build or set-up command with `sh -ec` in the checkout's project folder.

    It gets `variables`, and none of the job's tokens. Raises `RunFailed` if it fails, or takes
    more than six hours.
    """
    nsys = {}
    with suppress(PhasewatchError):  # a case that prints a table needs none
        # A build may want the NVTX headers that lie beside it.
        nsys["PHASEWATCH_NSYS"] = str(Nsys.find().program)
    env = checkout.environment(clean_environment() | nsys | dict(variables))
    with TemporaryDirectory(prefix="phasewatch-") as scratch:
        log = Path(scratch, "output.log")
        time.sleep(_TICK_S)  # so that no file which it writes seems older than this call
        status = processes.supervise(
            ["sh", "-ec", command], checkout.project, env, log, _BUILD_TIMEOUT_S
        )
        if status != 0:
            ended = "timed out" if status is None else processes.how_it_ended(status)
            raise RunFailed("build", f"The build {ended}. The job's log has its last output.", log)


def toolchain(project: LocalProject) -> dict[str, str]:
    """Runs the `toolchain` commands, and gives by name the first line of each with a version.

    With no such line, it is the very first. Raises `PhasewatchError` if a command fails.
    """
    versions = {}
    for name, command in project.config.toolchain.items():
        answer = subprocess.run(
            command,
            shell=True,
            cwd=project.folder,
            env=clean_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        lines = redacted(answer.stdout.decode(errors="replace")).strip().splitlines() or [""]
        if answer.returncode:
            raise PhasewatchError(
                f"toolchain.{name}: `{command}` failed ({lines[-1][:200]}). Mend or remove it."
            )
        versioned = (line for line in lines if re.search(r"\d\.\d", line))
        versions[name] = words.printable(next(versioned, lines[0])).strip()[:200]
    return versions
