"""In lockstep: making pytest-benchmark choose the same rounds on both sides.

It chooses them from a few trial rounds. Two sides that chose alone would do different numbers, and
soon be in different tests, where they no longer meet the same machine.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

Runner = Callable[[range], float]  # makes so many calls, and gives their seconds
_SHORT_S = 0.1  # one wait for a turn or a core makes such a round many times as long
_FAR_SLOWER = 10  # such a side would take too long over the other's rounds, and needs no lockstep


def agreed(runner: Runner, case: str, folder: str) -> Runner:
    """Runs as `runner` does, but gives the time of the side that first tried that many calls."""

    def run(loops: range) -> float:
        if (own := runner(loops)) < _SHORT_S:
            own = min(own, runner(loops), runner(loops))
        note = Path(folder, hashlib.sha256(f"{len(loops)} {case}".encode()).hexdigest())
        with suppress(FileExistsError):
            note.symlink_to(repr(own))  # made with its content in one step
        first = float(note.readlink().name)
        return own if own > _FAR_SLOWER * first else first

    return run
