"""Starting one run of a case: its folders, its environment, its turn on the GPU."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from phasewatch.errors import about
from phasewatch_runner.capture import carrying, commands, gpus, owners, processes, rank, witness
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.secrets import clean_environment
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config.schema import CaseSettings

_TRACES = ".phasewatch-"


def traces_folder(
    project: Path, chosen: str | None, settings: CaseSettings
) -> TemporaryDirectory[str]:
    """A new temporary folder for one run's traces, below `chosen` if the project names one.

    Otherwise a case with a launcher gets it in `project`, since other nodes see that folder, and
    seldom this node's temporary one.
    """
    shared = project / (chosen or "") if chosen or settings.launcher else None
    with about("the folder for traces"):
        if shared:
            shared.mkdir(parents=True, exist_ok=True)
        prefix = _TRACES + owners.prefix()
        return TemporaryDirectory(prefix=prefix, dir=shared, ignore_cleanup_errors=True)


def remove_abandoned_traces(project: Path, chosen: str | None) -> None:
    """Deletes the folders from `traces_folder` whose job was killed."""
    for parent in (Path(gettempdir()), project / (chosen or "")):
        for folder in parent.glob(f"{_TRACES}*"):
            if owners.is_abandoned(folder.name.removeprefix(_TRACES)):
                shutil.rmtree(folder, ignore_errors=True)


def find_program(program: str, settings: CaseSettings, checkout: Checkout) -> str | None:
    """The file that the case would start, from its own folder and `PATH`. None if there is none."""
    folder, path = checkout.folder(settings.folder), _environment(settings, checkout).get("PATH")
    return shutil.which(str(folder / program) if "/" in program else program, path=path)


def missing_program(program: str, settings: CaseSettings, checkout: Checkout) -> str | None:
    """Why the case could not start `program`, if it could not."""
    if not (folder := checkout.folder(settings.folder)).is_dir():
        return f"Its folder {folder} does not exist."
    if find_program(program, settings, checkout):
        return None
    where = f"in {folder}" if "/" in program else "on PATH"
    return f"There is no program {program} {where}. Check its name, or give the case a `build`."


def _environment(settings: CaseSettings, checkout: Checkout) -> dict[str, str]:
    inherited = clean_environment()
    if settings.launcher:  # an outer launcher's would give all ranks one number
        inherited = {k: v for k, v in inherited.items() if k not in rank.RANK_VARIABLES}
    return checkout.environment(inherited | settings.env)


@dataclass(frozen=True)
class Ready:
    """A run that is prepared and not yet started. `timeout` is in seconds.

    `traces` is the folder for the report if `line` is that of nsys itself, and otherwise None.
    """

    line: list[str]
    folder: Path
    env: dict[str, str]
    timeout: float
    traces: Path | None

    def run(self, log: Path, watch: Watch) -> int | None:
        """Gives the exit status, or None after the timeout. A false start of nsys is retried."""
        for _ in range(rank.NSYS_TRIES):
            status = processes.supervise(
                self.line, self.folder, self.env, log, self.timeout, watch.wait
            )
            if not (self.traces and rank.is_false_start(status, watch, self.traces)):
                break
        return status


@contextmanager
def ready(
    launch: commands.Launch,
    settings: CaseSettings,
    checkout: Checkout,
    traces: Path,
    on_wait: Callable[[], None],
) -> Iterator[Ready]:
    """Yields the `prepared` run while its GPUs are locked, as by `gpus_held`."""
    with (
        gpus_held(settings, checkout, on_wait),
        prepared(launch, settings, checkout, traces) as run,
    ):
        yield run


def gpus_held(
    settings: CaseSettings, checkout: Checkout, on_wait: Callable[[], None]
) -> AbstractContextManager[None]:
    """Locks the GPUs that the case can see against other phasewatch jobs on this host.

    Entering blocks while another job holds one, and calls `on_wait` first.
    """
    return gpus.turn(_environment(settings, checkout), on_wait)


@contextmanager
def prepared(
    launch: commands.Launch, settings: CaseSettings, checkout: Checkout, traces: Path
) -> Iterator[Ready]:
    """Yields the run with its final command line and environment. It locks no GPU.

    Where needed, it writes the ranks' plan and begins the notes of loaded code, in `traces`.
    """
    line, env = launch.command, processes.marked(_environment(settings, checkout) | launch.env)
    # What the ranks must have, whatever their launcher passes on.
    carried = {name: env[name] for name in (*settings.env, *launch.env)}
    if redirecting := checkout.redirecting(env):
        carried |= redirecting | _witnessed(settings, checkout, traces, env)
    with ExitStack() as stack:
        if launch.plan:  # then only the ranks are witnessed: the launcher's code is of no side
            carried[carrying.MARK] = env[carrying.MARK]
            plan = launch.plan | {"env": carried, "path": env.get("PATH", os.defpath)}
            (traces / "plan").write_text(json.dumps(plan))
        elif launch.nsys:
            line, env = stack.enter_context(rank.undisturbed(line, env | carried))
        else:
            env |= carried
            # Some launchers take a script, or a program that only their container has.
            each = launch.bare_rank
            if each and carried and not missing_program(each[0], settings, checkout):
                line = commands.launched(settings, carrying.on_the_line(carried, each))
        own_traces = traces if launch.starts_nsys_directly else None
        yield Ready(line, checkout.folder(settings.folder), env, settings.timeout, own_traces)


def _witnessed(
    settings: CaseSettings, checkout: Checkout, traces: Path, env: dict[str, str]
) -> dict[str, str]:
    """Begins the notes of which code the run loads. Gives the variable that names their folder."""
    (notes := traces / witness.FOLDER).mkdir()
    command = checkout.command(settings.command, settings.folder)
    witness.Witness(str(notes)).starts(command, checkout.folder(settings.folder), env)
    return {witness.VARIABLE: str(notes)}
