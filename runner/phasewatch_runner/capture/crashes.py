"""Workers that died while their program went on, and ended as if nothing had happened."""

import re
from pathlib import Path

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner.capture.secrets import redacted

_TRACEBACK = "Traceback (most recent call last):"
# What a shell, the C++ and Fortran runtimes, and Julia print.
_DEATH = re.compile(
    r"Segmentation fault|\(core dumped\)|^Killed$|: +\d+ Killed |^terminate called"
    r"|^Program received signal|^Unhandled Task ERROR"
)
_AT_EXIT = "Exception ignored"  # Python goes on to print a traceback of no consequence


def in_output(log: Path) -> CodedWarning | None:
    """A warning that quotes the first crash in a program's output, if there is one."""
    if not (sign := _first_sign(log)):
        return None
    quoted = words.clip(words.printable(redacted(sign)), 200)
    message = f"The program ended normally, but its output shows a crash ({quoted})."
    return CodedWarning(code=WarningCode.WORKER_CRASHED, message=message)


def _first_sign(log: Path) -> str | None:
    """Of a traceback, the line that names the exception."""
    with log.open(errors="replace") as lines:
        before = ""
        for line in lines:
            if line.startswith(_TRACEBACK) and not before.startswith(_AT_EXIT):
                return next((each for each in lines if not each[0].isspace()), line).strip()
            if _DEATH.search(line):
                return line.strip()
            before = line
    return None
