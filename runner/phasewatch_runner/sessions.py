"""What `phasewatch run` does, from choosing cases to saving what was measured, come what may."""

import os
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.result import Result, Testbed
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner import git
from phasewatch_runner.against import overhead
from phasewatch_runner.against.edits import Edits
from phasewatch_runner.against.unmeasured import as_message
from phasewatch_runner.against.worktree import base_checkout, started_like
from phasewatch_runner.capture import commands, rank, secrets
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.config import cases
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.config.schema import CaseSettings
from phasewatch_runner.explaining.explainer import keep_code
from phasewatch_runner.job import Job, launch_of

if TYPE_CHECKING:
    from phasewatch.comparison.outcome import Comparison

Say = Callable[[str], None]

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def labelled(project: LocalProject, testbed: str | None) -> LocalProject:
    """A copy of `project` with `testbed` as its machine's label. With None, its own label stays."""
    label = Testbed(label=testbed or project.config.testbed).label
    return replace(project, config=project.config.model_copy(update={"testbed": label}))


def choose(
    project: LocalProject,
    command: Sequence[str] | None,
    names: Sequence[str],
    tags: Sequence[str],
    changed: str | None,
    lockstep: bool | None = None,
    pytorch: bool = False,
    **overrides: float | None,
) -> list[Spec]:
    """The cases to run: `command` as one case, or else those of the settings that are selected.

    It is empty if none depends on what changed since the ref `changed`. `lockstep` and `overrides`
    replace settings, unless they are None. Raises `PhasewatchError` if there is nothing to choose.
    """
    if command:
        if len(names) > 1 or tags or changed:
            raise PhasewatchError(
                "a command is one case: give it one --case, and no --tag or --changed."
            )
        specs = [cases.of_command(project.config, command, names[0] if names else None)]
    elif project.config.cases:
        paths = git.changed_since(project.folder, changed) if changed else None
        if project.file and paths and project.file.name in paths:
            paths = None  # the cases themselves changed
        with about(project.file):
            specs = cases.select(cases.of_config(project.config), names, tags, paths)
    else:
        raise PhasewatchError(
            "there is nothing to run. Give a command, as in `phasewatch run -- ./benchmark`, or "
            "describe cases in phasewatch.toml; `phasewatch init` writes one."
        )
    given = {key: value for key, value in overrides.items() if value is not None}

    def overridden(settings: CaseSettings) -> CaseSettings:
        # A case that names its range keeps it.
        turns = settings.lockstep if lockstep is None else lockstep and (settings.lockstep or True)
        capture = settings.capture.model_copy(update={"pytorch": True} if pytorch else {})
        return settings.model_copy(update={**given, "lockstep": turns, "capture": capture})

    return [replace(spec, settings=overridden(spec.settings)) for spec in specs]


def doubts_of_paths(project: LocalProject) -> str | None:
    """For a selection by what changed: a warning if some `paths` may be mistyped, or else None."""
    specs = cases.of_config(project.config)
    if unmatched := cases.unmatched_paths(specs, git.files(project.folder)):
        return (
            f"git tracks no file in the `paths` {words.some(unmatched)}. If that is a mistake, "
            "cases are skipped that should run."
        )
    return None


def commands_of(project: LocalProject, specs: Sequence[Spec]) -> Iterator[str]:
    """The shell lines that would build and run each case, with comments. None of them is run.

    TRACES stands for the fresh folder of each run.
    """
    traces = Path("TRACES")

    def line(folder: Path, env: dict[str, str], command: Sequence[str]) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in env.items()]
        return f"cd {shlex.quote(str(folder))} && {' '.join([*variables, shlex.join(command)])}"

    for spec in specs:
        settings = spec.settings
        nsys = Nsys.find() if settings.is_traced else None
        with about(spec.name):
            launch = launch_of(nsys, settings, traces)
        yield f"# {words.printable(spec.name)}: {words.plural(settings.runs, 'run')}"
        if settings.build:
            yield line(project.folder, settings.build_env, ["sh", "-ec", settings.build])
        yield line(project.folder / settings.folder, settings.env | launch.env, launch.command)
        if launch.plan:
            ranks = f"ranks {settings.trace_ranks}" if settings.trace_ranks else "each rank"
            program = ["PROGRAM"] if settings.launcher == commands.EXTERNAL else settings.command
            inner = rank.traced(launch.nsys, traces / "rankN", program)
            yield f"#   which on {ranks} runs: {shlex.join(inner)}"


def _own(project: LocalProject, label: str = "") -> Checkout:
    return Checkout(project.folder, project.config.policy, git.checked_out(project.folder), label)


def measure(
    project: LocalProject,
    specs: Sequence[Spec],
    output: Path,
    keep_traces: Path | None,
    say: Say,
    base: str | None = None,
) -> Result:
    """Runs the cases on the working tree, writes the result to `output`, and returns it.

    The result warns of cases that were dropped since the commit `base`. A case's failure is in it
    too. An interruption saves the finished runs, and then raises `PhasewatchError`.
    """
    job = Job(project, specs, [_own(project)], say, keep_traces)
    if base:
        job.warnings = Edits.since(project, base).lost_cases(specs)
    with _saved(job, [output], say) as results:
        for spec in specs:
            job.measure(spec, spec.settings.runs)
        keep_code(job)
    return results[0]


@contextmanager
def two_sided(
    project: LocalProject,
    specs: Sequence[Spec],
    against: str | None,
    outputs: Sequence[Path | None],
    keep_traces: Path | None,
    say: Say,
) -> Iterator[Job]:
    """Yields a job with a base and a head, and then saves their results to `outputs`, base first.

    Without `against`, both sides are the user's own code. An output of None is not written.
    An interruption saves the finished runs too, and then raises `PhasewatchError`.
    """
    if any(spec.settings.is_traced for spec in specs):
        Nsys.find()  # before a base is set up in vain
    with terminable(), ExitStack() as stack:
        base = (
            stack.enter_context(base_checkout(project, against, say))
            if against
            else _own(project, "base")
        )
        head = _own(project, "head")
        job = Job(project, specs, [base, started_like(base, head)], say, keep_traces)
        edits = Edits(project, base.project)
        job.warnings, job.base_versions = edits.warnings(specs), edits.versions(specs)
        with _saved(job, outputs, say):
            yield job


@contextmanager
def terminable() -> Iterator[None]:
    """Inside, SIGTERM and SIGHUP raise `KeyboardInterrupt` as Ctrl-C does.

    SIGTERM is how a CI job is cancelled, and a batch job ended. An ignored SIGHUP stays ignored.
    """
    before = {number: signal.signal(number, signal.default_int_handler) for number in _ENDINGS}
    if before[signal.SIGHUP] == signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _saved(job: Job, outputs: Sequence[Path | None], say: Say) -> Iterator[list[Result]]:
    for output in filter(None, outputs):
        _require_writable(output)
    results: list[Result] = []
    interrupted = False
    with terminable():
        try:
            yield results
        except KeyboardInterrupt:
            interrupted = True
        for number in _ENDINGS:
            signal.signal(number, signal.SIG_IGN)  # a second one must not cost the result
        results += job.results()
        for result, file in zip(results, outputs, strict=True):
            if file:
                _save(result, file)
                say(f"wrote {file}")
    if interrupted:
        runs = words.plural(sum(len(case.runs) for case in results[-1].cases), "finished run")
        kept = f"; {outputs[-1]} holds {runs}" if outputs[-1] else ""
        raise PhasewatchError(f"interrupted{kept}.")


def _require_writable(output: Path) -> None:
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if (
        output.is_dir()
        or not folder.is_dir()
        or not (output.exists() or os.access(folder, os.W_OK))
    ):
        raise PhasewatchError(f"cannot write {output}. Name a file in a folder of yours with -o.")


def _save(result: Result, output: Path) -> None:
    """Hours of GPU time must not be lost to one full disk."""
    try:
        result.save(output)
    except PhasewatchError as error:
        spare = Path(gettempdir(), f"phasewatch-result-{os.getpid()}-{output.name}")
        try:
            result.save(spare)
        except PhasewatchError:
            raise error from None
        raise PhasewatchError(f"{error} The result is in {spare} instead.") from error


def exit_status(result: Result) -> int:
    """0 if no case failed, 2 if one gave no usable trace or table, and 1 for any other failure.

    A program that fails is a verdict; a trace that cannot be had is a job not done.
    """
    kinds = {case.failure.kind for case in result.cases if case.failure}
    return 2 if kinds & {"no_ranges", "trace"} else int(bool(kinds))


def with_command(comparison: "Comparison", command: Sequence[str], pytorch: bool) -> "Comparison":
    """A copy whose reports can tell how to run `command` again. Secrets in it are masked."""
    arguments = ["--pytorch"] if pytorch else []
    arguments += ["--", *(as_message(secrets.redacted(word)) for word in command)]
    cases = [case.model_copy(update={"arguments": arguments}) for case in comparison.cases]
    return comparison.model_copy(update={"cases": cases})


def rating(job: Job, comparison: "Comparison") -> Iterator[str]:
    """What a self-test has learned of this machine."""
    from phasewatch.reports import assurance  # a plain run needs none of the comparison

    for case in comparison.cases:
        if found := assurance.detectable(case):
            runs = words.plural(case.head_runs, "run")
            yield f"{case.name}: with {runs} a side, this machine can detect {', or '.join(found)}"
    for spec in job.specs:
        checkout, traces = job.checkouts[-1], job.project.config.traces
        if (
            job.is_traced(spec)
            and job.rounds_done(spec)
            and (times := overhead.with_and_without_nsys(spec, checkout, traces))
        ):
            traced, plain = times
            change = words.percent(traced / plain - 1)
            both = words.duration(plain, traced)
            yield f"{spec.name}: nsys slows the whole process by {change} ({both})"
