"""One run of a case with no nsys: start it, and read the table that its own timer prints."""

from collections.abc import Callable
from pathlib import Path

from phasewatch.errors import PhasewatchError
from phasewatch.model.parts import is_trace
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import PEAK_HOST_MEMORY
from phasewatch.readers import read, reader_named
from phasewatch_runner.capture import commands, figures
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import OUTPUT, RunFailed, run_to_its_end, with_facts
from phasewatch_runner.capture.secrets import redacted
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings


def launch(settings: CaseSettings, command: list[str]) -> commands.Launch:
    """How to run a case that prints a table, without nsys.

    Raises `PhasewatchError` for an unknown reader, `trace_ranks`, or ranks with no launcher.
    """
    if isinstance(settings.table, str):
        reader_named(settings.table)
    if settings.trace_ranks or (settings.ranks not in (None, 1) and not settings.launcher):
        raise PhasewatchError("with a table, ranks needs a launcher, and trace_ranks has no use.")
    return commands.untraced(settings, command)


def run(
    spec: Spec, checkout: Checkout, scratch: Path, policy: Policy, say: Callable[[str], None]
) -> Result:
    """Runs the case once, and reads the table in its output or its `table_file`.

    `scratch` is an empty folder. Raises `RunFailed`, also if this run did not write the file.
    """
    settings, log = spec.settings, scratch / OUTPUT
    file = checkout.folder(settings.folder) / name if (name := settings.table_file) else log
    before, old = _written_at(file), file.read_bytes() if file.is_file() else b""
    plain = launch(settings, checkout.command(settings.command, settings.folder))
    watched = run_to_its_end(spec, checkout, plain, scratch, say, with_root=not settings.launcher)
    if _written_at(file) == before:
        raise RunFailed("no_ranges", f"It did not write {name}. Check its table_file.", log)
    try:
        file = _own_part(file, old, scratch)
        reader = settings.table if isinstance(settings.table, str) else None
        result = read(file, policy=policy, reader=reader)
        metrics = figures.memory(watched) | figures.reported(settings.figures, log)
    except PhasewatchError as error:
        reason = redacted(str(error).removeprefix(f"{file}: "))
        raise RunFailed("no_ranges", f"In {name or 'its output'}: {reason}", log) from error
    if (peak := metrics.get(PEAK_HOST_MEMORY)) and not settings.launcher:
        metrics[PEAK_HOST_MEMORY] = peak.model_copy(update={"method": "with the first process"})
    return with_facts(_with_lifetime(result, watched[0]["elapsed_ns"]), metrics, watched)


def _with_lifetime(result: Result, ns: int) -> Result:
    """The process's time belongs to a table only if that has one run, and of the whole program."""
    case, *other_cases = result.cases
    if other_cases or len(case.runs) != 1 or case.runs[0].iterations or is_trace(case):
        return result
    runs = [case.runs[0].model_copy(update={"lifetime_ns": ns})]
    return result.model_copy(update={"cases": [case.model_copy(update={"runs": runs})]})


def _own_part(file: Path, old: bytes, scratch: Path) -> Path:
    """The file; or if the run only appended to its `old` content, a copy of the new part.

    Rows that were appended to a CSV get its header.
    """
    if not old or not (content := file.read_bytes()).startswith(old) or content == old:
        return file
    header, new = old.splitlines(keepends=True)[0], content.removeprefix(old)
    (part := scratch / f"appended{file.suffix}").write_bytes(
        new if header in new.splitlines(keepends=True) else header + new
    )
    return part


def _written_at(file: Path) -> int | None:
    """An earlier run's table must not be taken for this one's."""
    return file.stat().st_mtime_ns if file.is_file() else None
