"""One rank of a launched program: `python -m phasewatch_runner.capture.rank PLAN COMMAND…`.

This runs on the compute node, once for each rank, so it imports little.
"""

import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NoReturn

from phasewatch_runner.capture import carrying

if TYPE_CHECKING:
    from phasewatch_runner.capture.watch import Watch

PLAN_VARIABLE = "PHASEWATCH_PLAN"
NSYS_ERROR = 1  # its exit status for its own errors, though a program may use it too
NSYS_TRIES = 2  # the most times that nsys is started for one run; see `is_false_start`
_TRY_MARK = "PHASEWATCH_START"  # the variable that marks the processes of one try on one rank
# The innermost launcher first: mpiexec and torchrun also run inside Slurm jobs.
RANK_VARIABLES = (
    *("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID"),
    *("MV2_COMM_WORLD_RANK", "JSM_NAMESPACE_RANK", "SLURM_PROCID"),
)


def traced(nsys: Sequence[str], report: Path, command: Sequence[str]) -> list[str]:
    """The line that runs `command` under the `nsys profile` prefix, and writes to `report`."""
    return [*nsys, "-o", str(report).replace("%", "%%"), *command]


def reports(folder: Path) -> dict[int, list[Path]]:
    """Each rank's reports, in order. There is one for each recorded call of a capture range.

    A raw stream stands in for a report that nsys could not make.
    """
    found: dict[int, dict[int, Path]] = {}
    for ending in ("qdstrm", "nsys-rep"):
        for file in folder.glob(f"rank*.{ending}"):
            rank, _, call = file.stem.removeprefix("rank").partition(".")
            found.setdefault(int(rank), {})[int(call or 1)] = file
    return {rank: [calls[n] for n in sorted(calls)] for rank, calls in sorted(found.items())}


def is_false_start(status: int | None, watch: "Watch", folder: Path, rank: int = 0) -> bool:
    """Whether nsys failed before the program began, as it does now and then on a busy machine.

    Nothing has run then, so it can be started again while other ranks, or the other side, wait.
    """
    # nsys may exit with 0 when it loses its agent. A program too brief to be seen leaves a report.
    return status in (0, NSYS_ERROR) and not watch.has_seen_traced and rank not in reports(folder)


@contextmanager
def undisturbed(
    line: Sequence[str], env: Mapping[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """An `nsys profile` line and its environment, with a temporary folder for nsys alone.

    Releases of nsys that share one, as different users' jobs do, lose each other's events.
    """
    usual = env.get("TMPDIR") or "/tmp"
    if "," in usual:  # nsys could not hand it on
        yield list(line), dict(env)
        return
    with TemporaryDirectory(prefix="nsys-", ignore_cleanup_errors=True) as own:
        yield [*line[:2], f"--env-var=TMPDIR={usual}", *line[2:]], {**env, "TMPDIR": own}


def run_rank(plan_file: str | None, command: Sequence[str]) -> NoReturn:
    """Runs `command` under nsys, as the plan in `plan_file` says, and exits with its status.

    With no plan, or on a rank that is not traced, this process becomes the command itself.
    """
    try:
        plan = json.loads(Path(plan_file).read_bytes()) if plan_file else None
    except OSError as error:
        sys.exit(
            f"phasewatch: rank {_number({})} cannot read {plan_file} ({error.strerror}). Set "
            "`traces` in phasewatch.toml to a folder that all nodes share."
        )
    rank = _number(plan["env"] if plan else {})
    if plan:
        carrying.restore(os.environ, plan["env"])
        os.environ.setdefault("PATH", plan["path"])
    try:
        if not plan_file or not plan or (plan["ranks"] is not None and rank not in plan["ranks"]):
            os.execvp(command[0], list(command))
        sys.exit(_trace(plan["nsys"], Path(plan_file).parent, rank, command))
    except OSError as error:
        sys.exit(f"phasewatch: rank {rank}: {error.filename or command[0]}: {error.strerror}.")


def _number(own: Mapping[str, str]) -> int:
    """As the launcher says it. `own` has the case's variables, which are the same on all ranks."""
    values = (os.environ.get(name, "") for name in RANK_VARIABLES)
    given = (v for name, v in zip(RANK_VARIABLES, values, strict=True) if v != own.get(name))
    return next((int(value) for value in given if value.isdecimal()), 0)


def _trace(nsys: Sequence[str], folder: Path, rank: int, command: Sequence[str]) -> int:
    from phasewatch_runner.capture.watch import Watch

    report = folder / f"rank{rank}"
    facts = report.with_suffix(".json")
    try:
        facts.touch(exist_ok=False)
    except FileExistsError:
        sys.exit(
            f"phasewatch: two processes claim to be {report.name}. The launcher must set one of "
            f"{', '.join(RANK_VARIABLES)}, and launch once a run."
        )
    watch, signals = Watch(os.environ), list[int]()

    def forward(number: int, _: object) -> None:
        signals.append(number)
        process.send_signal(number)

    for _ in range(NSYS_TRIES):
        with undisturbed(traced(nsys, report, command), os.environ) as (line, env):
            env[_TRY_MARK] = os.urandom(16).hex()
            # MPI hands a rank its connection as an open file descriptor.
            process = subprocess.Popen(line, env=env, close_fds=False)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, forward)
            watch.wait(process, math.inf)
        if signals or not is_false_start(process.returncode, watch, folder, rank):
            break
        from phasewatch_runner.capture.processes import end_marked

        # The launcher would wait for ever on the pipes that nsys's leftover processes hold open.
        end_marked(_TRY_MARK, env[_TRY_MARK])
    facts.write_text(json.dumps(watch.report()))
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


if __name__ == "__main__":
    run_rank(sys.argv[1], sys.argv[2:])
