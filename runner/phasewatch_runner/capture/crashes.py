"""Workers that died while their program went on, and ended as if nothing had happened."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode

_TRACEBACK = "Traceback (most recent call last):"  # perhaps behind a rank's label
_EXCEPTION = re.compile(r"\b(\w{0,60}(?:Error|Exception|Group|Interrupt))(?::|$)")
_HARMLESS = ("Exception ignored", "--- Logging error")  # a traceback follows these too
# What a shell prints, and the runtimes of C++, Fortran and Julia.
_DEATH = re.compile(
    r"(?:^|line \d+: +\d+ )(Segmentation fault|Bus error|Killed|Aborted)(?=$|  | \(core)"
    r"|(terminate called|Fortran runtime error|Program received signal|Unhandled Task ERROR)"
)


def in_output(log: Path) -> CodedWarning | None:
    """A warning if a program's output shows crashes. Equal kinds of crash give equal messages."""
    with log.open(errors="replace") as lines:
        kinds = sorted(set(_kinds(lines)))
    message = f"The program ended normally, but its output shows a crash: {words.some(kinds, 10)}."
    return CodedWarning(code=WarningCode.WORKER_CRASHED, message=message) if kinds else None


def _kinds(lines: Iterable[str]) -> Iterator[str]:
    before, in_traceback = "", False
    for line in lines:
        if _TRACEBACK in line:
            in_traceback = not any(sign in before for sign in _HARMLESS)
        elif found := (in_traceback and _EXCEPTION.search(line)) or _DEATH.search(line):
            in_traceback = False
            yield found[found.lastindex or 0]
        before = line
    if in_traceback:
        yield "Traceback"
