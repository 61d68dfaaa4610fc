"""One run of a case: start it under nsys, and read what it leaves."""

import json
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Failure
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import MEMORY, Metric, Run
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers import read, read_ranks
from phasewatch.readers.nsys.export import EmptyTrace, NoEvents
from phasewatch.readers.nsys.tool import BadStream, Nsys
from phasewatch_runner.capture import commands, figures, processes, rank, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings

OUTPUT = "output.log"
WAITING = "waiting for another job to leave the GPU"
_NO_TRACE = "nsys wrote no trace. `phasewatch doctor` checks the set-up."
_SILENT = "Python's nvtx can be silent under this old nsys: try nvtx==0.2.11."
_NEARLY_FULL_BYTES = 20 * 10**6
_NO_FIGURES = CodedWarning(
    code=WarningCode.FIGURE_LEFT_OUT,
    message="A suite's `figures` belong to none of its tests, so they are not compared. Give the "
    "program that prints them a case of its own.",
)
_REPEATED_CAPTURE = CodedWarning(
    code=WarningCode.REPEATED_CAPTURE,
    message="The capture range opens more than once, and only its first call is compared.",
)

Outcome = TypeVar("Outcome")


class RunFailed(Exception):
    """A build or a run gave no measurement. `failure` says why, with the end of `log`."""

    def __init__(
        self,
        kind: Literal["exit", "timeout", "no_ranges", "trace", "build"],
        message: str,
        log: Path | None = None,
    ) -> None:
        output = processes.last_output(log) if log and log.exists() else ""
        self.failure = Failure(kind=kind, message=message[:2000], output=output)

    @property
    def last_words(self) -> str:
        """A sentence for a failure that is not recorded, so that nothing else shows its output."""
        last = " ".join(" ".join(self.failure.output.splitlines()[-2:]).split()).rstrip(".")
        return f" Its last output was: {last}." if last else ""


class Unmarked(RunFailed):
    """The program ran well, and gave nsys no events. `advice` says what else could measure it."""

    advice: str | None = None


class NsysFailed(RunFailed):
    """The fault seems to be nsys's own: it left no trace, or one that it cannot read itself."""


def once_more_if_nsys_fails(
    attempt: Callable[[], Outcome], name: str, say: Callable[[str], None]
) -> Outcome:
    """Calls `attempt`, and once more if it raises `NsysFailed`. A second failure is raised.

    nsys's failure says nothing of the program, so one should not cost a case its runs.
    """
    try:
        return attempt()
    except NsysFailed as failed:
        say(f"{name}: nsys may have failed, so that run is repeated.{failed.last_words}")
        return attempt()


@dataclass(frozen=True)
class Profiler:
    """Runs a case under nsys, and reads its traces into a result by `policy`."""

    nsys: Nsys
    policy: Policy
    say: Callable[[str], None]

    def run(self, spec: Spec, checkout: Checkout, traces: Path) -> Result:
        """Runs the case once, and reads it. `traces` is an empty folder. Raises `RunFailed`."""
        command = checkout.command(spec.settings.command, spec.settings.folder)
        launch = commands.launch(self.nsys, spec.settings, command, traces)
        watched = run_to_its_end(spec, checkout, launch, traces, self.say)
        return self.read(spec, checkout, traces, watched)

    def read(
        self, spec: Spec, checkout: Checkout, traces: Path, watched: figures.Watched
    ) -> Result:
        """What a run has left in `traces`. Raises `RunFailed`."""
        settings, log = spec.settings, traces / OUTPUT
        command = checkout.command(settings.command, settings.folder)
        try:
            result = self._read(spec, traces, watched)
            metrics = figures.memory(watched) | figures.reported(settings.figures, log)
        except PhasewatchError as error:
            kind: Any = "no_ranges" if isinstance(error, EmptyTrace) else "trace"
            reason = re.sub(rf"^{re.escape(str(traces))}/\S+: ", "", str(error))
            said = f"{reason[:1].upper()}{reason[1:]}{_disk(traces)}"
            if isinstance(error, BadStream):
                raise NsysFailed(kind, said, log) from error
            if not isinstance(error, NoEvents) or settings.capture.range:
                raise RunFailed(kind, said, log) from error
            unmarked = Unmarked(kind, said, log)
            unmarked.advice = _other_way(command, log) or (
                _SILENT if self.nsys.version < "2025" else None
            )
            raise unmarked from error
        repeats = any(len(calls) > 1 for calls in rank.reports(traces).values())
        return with_facts(result, metrics, watched, [_REPEATED_CAPTURE] if repeats else [])

    def _read(self, spec: Spec, traces: Path, watched: figures.Watched) -> Result:
        if not (found := rank.reports(traces)):
            raise _no_trace(spec)
        if missing := commands.expected_ranks(spec.settings) - found.keys():
            raise PhasewatchError(
                f"{words.plural(len(missing), 'rank')} left no trace, such as rank {min(missing)}. "
                "Set `traces` to a folder that all nodes share."
            )
        files = [calls[0] for calls in found.values()]
        ended = [each["ended_at_ns"] for each in watched] if len(watched) == len(files) else []
        if len(files) == 1:
            at, is_one = next(iter(ended), None), spec.settings.ranks == 1
            return read(files[0], policy=self.policy, ended_at_ns=at, one_rank=is_one)
        return read_ranks(files, policy=self.policy, ended_at_ns=ended)


def run_to_its_end(
    spec: Spec,
    checkout: Checkout,
    launch: commands.Launch,
    traces: Path,
    say: Callable[[str], None],
    with_root: bool = False,
) -> figures.Watched:
    """Runs `launch` with its GPUs locked, and gives a `Watch` report for each watched process.

    Its output goes to `OUTPUT` in `traces`. Raises `RunFailed` unless it exits with 0 in time.
    """
    settings, log = spec.settings, traces / OUTPUT
    command = launch.command
    if launch.starts_nsys_directly:
        command = checkout.command(settings.command, settings.folder)
    if missing := starting.missing_program(command[0], settings, checkout):
        raise RunFailed("exit", missing)
    try:
        with starting.ready(launch, settings, checkout, traces, partial(say, WAITING)) as ready:
            watch = Watch(ready.env, with_root)
            status = ready.run(log, watch)
            watched = _ranks_reports(traces) if launch.plan else [watch.report()]
    except OSError as error:
        raise RunFailed("trace", f"It could not be started: {error}.{_disk(traces)}") from error
    _require_success(status, spec, launch, traces, log)
    if launch.nsys:
        require_reports(settings, traces, len(watched))
    return watched


def require_reports(settings: CaseSettings, traces: Path, ranks: int = 1) -> None:
    """Raises `NsysFailed` unless each of the `ranks` in which nsys ran has left a report.

    nsys's exit status does not tell, since it may be 0 when nsys loses its agent process. With a
    capture range, a missing report may only mean that the range never opened, so nothing is raised.
    """
    if len(rank.reports(traces)) < ranks and not settings.capture.range:
        raise NsysFailed("trace", f"{_NO_TRACE}{_disk(traces)}", traces / OUTPUT)


def _other_way(command: list[str], log: Path) -> str | None:
    if any(Path(word).name == "pytest" for word in command) and "--phasewatch" not in command:
        return "To measure a pytest-benchmark suite, add --phasewatch to its command."
    with suppress(PhasewatchError):
        timer = read(log).cases[0].source
        return f"The program printed a table of {timer}: to measure that, set `table = true`."
    return None


def _no_trace(spec: Spec) -> PhasewatchError:
    if spec.settings.capture.range:
        return PhasewatchError(f'the capture range "{spec.settings.capture.range}" never opened.')
    if spec.settings.launcher == commands.EXTERNAL:
        return PhasewatchError("no rank was traced. Put `phasewatch exec --` before the program.")
    return PhasewatchError(_NO_TRACE)


def _ranks_reports(traces: Path) -> list[dict[str, Any]]:
    """In the order of the ranks."""
    files = sorted(traces.glob("rank*.json"), key=lambda file: int(file.stem.removeprefix("rank")))
    return [json.loads(text) for file in files if (text := file.read_text())]


def _require_success(
    status: int | None, spec: Spec, launch: commands.Launch, traces: Path, log: Path
) -> None:
    if status is None:
        raise RunFailed(
            "timeout",
            f"It timed out after {spec.settings.timeout:g} s and was ended. If it needs longer, "
            "raise its timeout.",
            log,
        )
    if status:
        with_mpi = any(flag.startswith("--trace=") and "mpi" in flag for flag in launch.nsys)
        crashed = with_mpi and (status in (11, 139) or "egmentation" in processes.last_output(log))
        remedy = (
            'If it runs without nsys, set capture.mpi = "off": tracing MPI crashes some bindings, '
            "such as MPICH's mpi_f08."
            if crashed
            else "The job's log has its last output."
        )
        # nsys writes a trace of a program that fails.
        left_nothing = launch.starts_nsys_directly and not rank.reports(traces)
        failed = NsysFailed if status == rank.NSYS_ERROR and left_nothing else RunFailed
        raise failed("exit", f"It {processes.how_it_ended(status)}. {remedy}{_disk(traces)}", log)


def _disk(traces: Path) -> str:
    full = shutil.disk_usage(traces).free < _NEARLY_FULL_BYTES
    return f" The disk of {traces.parent} is full: make room, or set `traces`." if full else ""


def with_facts(
    result: Result,
    metrics: dict[str, Metric],
    watched: figures.Watched,
    noticed: Sequence[CodedWarning] = (),
) -> Result:
    """A copy of `result` whose runs have `metrics`, the machine's state, and more warnings.

    Those are the `noticed` ones, and any disturbance. The runs of a test suite get no metrics.
    """
    disturbed = figures.disturbance(watched)
    machine = {moment: watched[0][moment] for moment in ("before", "after")} if watched else {}

    def completed(run: Run) -> Run:
        # The memory of a whole test suite says nothing of one of its tests.
        own = {} if run.iterations else metrics
        warnings = [*run.warnings, *noticed, *filter(None, [disturbed])]
        if run.iterations and metrics.keys() - MEMORY:
            warnings.append(_NO_FIGURES)
        return run.model_copy(update={"machine": machine, "metrics": own, "warnings": warnings})

    cases = [c.model_copy(update={"runs": list(map(completed, c.runs))}) for c in result.cases]
    return result.model_copy(update={"cases": cases})
