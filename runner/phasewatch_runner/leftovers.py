"""Clearing away what a job that was killed could not: processes, traces and worktrees."""

from collections.abc import Callable

from phasewatch import words
from phasewatch_runner.against import leases
from phasewatch_runner.capture import processes, starting
from phasewatch_runner.config.loading import LocalProject


def clear(project: LocalProject, say: Callable[[str], None]) -> None:
    """Ends the processes, and removes the traces and worktrees, that killed jobs have left.

    What belongs to a job that still runs, here or on another node, is left alone.
    """
    if ended := processes.end_abandoned():
        say(f"ended {words.plural(ended, 'process')} that a killed job had left running")
    starting.remove_abandoned_traces(project.folder, project.config.traces)
    leases.remove_abandoned(project.folder)
