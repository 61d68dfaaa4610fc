"""Running a command so that nothing it starts outlives it."""

import re
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from phasewatch import words
from phasewatch_runner.capture import owners
from phasewatch_runner.capture.carrying import MARK
from phasewatch_runner.capture.secrets import redacted

_GRACE_S = 3
_NSYS_CHATTER = re.compile(
    r"\[\d+/\d+\] \[.*|Collecting data\.\.\.|Generating '.*|Generated:|Processing events.*|"
    r"\t.*\.(nsys-rep|qdstrm)|Capture range \w+ in the application\."
)
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def marked(env: Mapping[str, str]) -> dict[str, str]:
    """A copy of `env` with a mark of this process's, by which all that inherit it are found.

    nsys starts the program in a session of its own and leaves an agent behind, so neither a process
    group nor parentage finds them all.
    """
    if env.get(MARK, "").startswith(owners.prefix()):
        return dict(env)
    return {**env, MARK: owners.prefix() + uuid.uuid4().hex}


def supervise(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float,
    wait: Callable[[subprocess.Popen[bytes], float], object] = subprocess.Popen.wait,
) -> int | None:
    """Runs `command`, and gives its exit status, or None after `timeout` seconds.

    All output goes to `log`. Whatever it has started is ended before this returns.
    """
    with started(command, folder, env, log) as process, suppress(subprocess.TimeoutExpired):
        wait(process, timeout)
        return process.returncode
    return None


@contextmanager
def started(
    command: Sequence[str], folder: Path, env: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts `command` in a new session, with all output to `log`, and yields its process.

    On leaving, it is ended with all that it has started.
    """
    env = marked(env)
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        _end_all(process, env[MARK])


def end_abandoned() -> int:
    """Ends what a killed phasewatch has left running on this machine, and says how many."""
    found = _bearing(owners.is_abandoned) - {psutil.Process(), *psutil.Process().parents()}
    _kill(found)
    return len(found)


def end_marked(variable: str, value: str) -> None:
    """Ends the processes whose environment gives `variable` that value, with their descendants."""
    _kill(_bearing(value.__eq__, variable))


def _end_all(process: subprocess.Popen[bytes], mark: str) -> None:
    doomed: set[psutil.Process] = set()
    if process.poll() is None:
        # A launcher needs the chance to end its ranks on other nodes.
        doomed = _bearing(mark.__eq__)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
    deadline = time.monotonic() + _GRACE_S
    while (doomed := doomed | _bearing(mark.__eq__)) and time.monotonic() < deadline:
        _kill(doomed)
        doomed = set()
        time.sleep(0.005)
    process.kill()
    process.wait()


def _kill(doomed: set[psutil.Process]) -> None:
    for survivor in doomed:
        with suppress(psutil.Error):
            survivor.kill()


def _bearing(is_wanted: Callable[[str], bool], variable: str = MARK) -> set[psutil.Process]:
    """The processes that have such a mark, and their descendants."""
    found = set()
    for candidate in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if is_wanted(candidate.environ().get(variable, "")):
                found |= {candidate, *candidate.children(recursive=True)}
    return found


def how_it_ended(status: int) -> str:
    """A phrase for a status, such as "exited with status 1" or "was ended by SIGKILL".

    A signal is a negative status, or as nsys and shells give it, 128 plus its number.
    """
    with suppress(ValueError):
        return f"was ended by {signal.Signals(-status if status < 0 else status - 128).name}"
    return f"exited with status {status}"


def last_output(log: Path) -> str:
    """The last 20 lines of a log, clipped, without blanks, colours, secrets or nsys's progress."""
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 200_000))
        text = redacted(_COLOUR.sub("", stream.read().decode(errors="replace")))
    own = [line for line in text.splitlines() if line.strip() and not _NSYS_CHATTER.fullmatch(line)]
    return "\n".join(words.clip(words.printable(line), 300) for line in own[-20:])
