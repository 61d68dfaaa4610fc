"""What to say of a side that fails in a pair, where the other side may be the cause."""

from collections.abc import Sequence
from pathlib import Path
from subprocess import Popen

from phasewatch import words
from phasewatch_runner.capture import processes
from phasewatch_runner.capture.profiler import OUTPUT, NsysFailed, RunFailed
from phasewatch_runner.capture.rank import NSYS_ERROR

CLASH = "as when two copies need one port or file, or do not fit the GPU"


def require_success(started: Sequence[Popen[bytes]], folders: Sequence[Path], traced: bool) -> None:
    """Raises `RunFailed` if one of the sides that have started so far has ended badly."""
    for process, folder in zip(started, folders, strict=False):
        if status := process.returncode:
            when = "before the other had started"
            if len(started) > 1:
                when = f"beside the other, by itself or {CLASH}"
            # Even if it left a trace: the case would be run again in any event, without lockstep.
            failed = NsysFailed if traced and status == NSYS_ERROR else RunFailed
            message = f"one side {processes.how_it_ended(status)} {when}"
            raise failed("exit", message, folder / OUTPUT)


def as_clause(failed: RunFailed) -> str:
    """Why the case leaves lockstep. Its later runs may all succeed, and then show no cause."""
    if failed.failure.kind == "exit":
        return f"{failed.failure.message}.{failed.last_words}".rstrip(".")
    return not_measured(failed.failure.message)


def not_measured(cause: str) -> str:
    """The clause that says why a case leaves lockstep when a side gave no measurement."""
    return f"one side could not be measured beside the other ({words.clip(cause.rstrip('.'), 400)})"
