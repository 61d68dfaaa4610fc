"""Starting one run of a case: its folders, its environment, its turn on the GPU."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.errors import about
from phasewatch_runner.capture import commands, gpus, processes, rank
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.secrets import clean_environment
from phasewatch_runner.config.schema import CaseSettings


def traces_folder(
    project: Path, chosen: str | None, settings: CaseSettings
) -> TemporaryDirectory[str]:
    """Other nodes see the project's folder, and seldom this one's temporary folder."""
    shared = project / (chosen or "") if chosen or settings.launcher else None
    with about("the folder for traces"):
        if shared:
            shared.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix=".phasewatch-", dir=shared, ignore_cleanup_errors=True)


def missing_program(program: str, settings: CaseSettings, checkout: Checkout) -> str | None:
    """Why the case could not start `program`, if it could not."""
    folder, path = checkout.folder(settings.folder), _environment(settings, checkout).get("PATH")
    if not folder.is_dir():
        return f"Its folder {folder} does not exist."
    if shutil.which(folder / program if "/" in program else program, path=path):
        return None
    where = f"in {folder}" if "/" in program else "on PATH"
    return f"There is no program {program} {where}. Check its name, or build it."


def _environment(settings: CaseSettings, checkout: Checkout) -> dict[str, str]:
    return checkout.environment(clean_environment() | settings.env)


@dataclass(frozen=True)
class Ready:
    line: list[str]
    folder: Path
    env: dict[str, str]
    timeout: float

    def run(
        self,
        log: Path,
        wait: Callable[[subprocess.Popen[bytes], float], object] = subprocess.Popen.wait,
    ) -> int | None:
        return processes.supervise(self.line, self.folder, self.env, log, self.timeout, wait)


@contextmanager
def ready(
    launch: commands.Launch,
    settings: CaseSettings,
    checkout: Checkout,
    traces: Path,
    on_wait: Callable[[], None],
) -> Iterator[Ready]:
    """Inside, the GPUs are this run's."""
    with (
        gpus_held(settings, checkout, on_wait),
        prepared(launch, settings, checkout, traces) as run,
    ):
        yield run


def gpus_held(
    settings: CaseSettings, checkout: Checkout, on_wait: Callable[[], None]
) -> AbstractContextManager[None]:
    return gpus.turn(_environment(settings, checkout), on_wait)


@contextmanager
def prepared(
    launch: commands.Launch, settings: CaseSettings, checkout: Checkout, traces: Path
) -> Iterator[Ready]:
    line, env = launch.command, _environment(settings, checkout) | launch.env
    with ExitStack() as stack:
        if launch.plan:
            (traces / "plan").write_text(launch.plan)
        elif launch.nsys:
            line, env = stack.enter_context(rank.undisturbed(line, env))
        yield Ready(line, checkout.folder(settings.folder), env, settings.timeout)
