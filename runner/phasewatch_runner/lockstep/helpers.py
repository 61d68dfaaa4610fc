"""What a side's other threads and processes do while it waits. They must get no free time.

One that works on, such as a pool's spinning worker, can be frozen. One that wakes by itself is
sleeping or reading, and that goes on even while it is frozen.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from phasewatch import words
from phasewatch_runner.capture.watch import descendants
from phasewatch_runner.lockstep.gate import Unfair

# gate.c gives the first name to all threads of nsys and the driver. Some then take the others.
_OF_TOOLS = re.compile(
    r"phasewatch tool|\[NSys|\*\d|CommsProcess|TaskRunner|CUPTI worker|cuda-EvtHandlr"
    r"|cuda[0-9a-f]{8}"
)
_STATUS = re.compile(
    r"Name:\t([^\n]*).*?\nState:\t(.)(?:.*\nvoluntary_ctxt_switches:\t(\d+))?", re.DOTALL
)
_SLEEPS_TO_SETTLE = 3  # a worker may meet a lock or two on its way to sleep
_FREEZING_S = 5


class _Thread(NamedTuple):
    process: int
    name: str
    is_running: bool
    sleeps: int
    cpu_ns: int


class Helpers:
    """All threads of the program's session and its descendants, but the one that hands over."""

    def __init__(self, process: int, leader: int) -> None:
        self._process, self.leader = process, leader
        self._newest, self._members, self._watched = "", set[int](), list[Path]()
        self._before: dict[Path, _Thread] = {}

    def rest(self) -> None:
        """The side begins to wait."""
        self._before = self._threads()

    def can_all_be_frozen(self) -> bool:
        """Whether, as the wait began, each was running. None then has a sleep that would go on."""
        running = [thread.is_running for thread in self._before.values()]
        return bool(running) and all(running) and self._is_one_group()

    def resume(self) -> int:
        """The CPU time that they used meanwhile. Raises `Unfair` if one woke up."""
        after = self._threads()
        for task in self._before.keys() | after.keys():
            old, new = self._before.get(task), after.get(task)
            if new and _OF_TOOLS.match(new.name):  # it had no name yet when it was listed
                continue
            if not old or not new or _woke(old, new):
                thread = after.get(task) or self._before[task]
                kind = "thread" if thread.process == self._process else "process"
                raise Unfair(
                    f'its {kind} "{words.printable(thread.name)}" goes on while it waits, as a '
                    "prefetcher does, and would get free time"
                )
        return sum(after[task].cpu_ns - old.cpu_ns for task, old in self._before.items())

    def cpu_ns(self) -> int:
        """What all the program's live processes have used, the leader's share included."""
        self._refresh()
        used = 0
        for pid in self._members:
            with suppress(OSError):
                used += time.clock_gettime_ns(~pid << 3 | 2)  # clock_getcpuclockid(3)
        return used

    def await_frozen(self) -> None:
        """The gate stops its own process group, just after it has reported."""
        deadline = time.monotonic() + _FREEZING_S
        with suppress(OSError):  # it was ended meanwhile
            while _status(Path(f"/proc/{self._process}/task/{self.leader}"))[2] not in "TtZ":
                if time.monotonic() > deadline:
                    raise Unfair("its other threads cannot be stopped on this system")
                os.sched_yield()

    def require_one_group(self) -> None:
        if not self._is_one_group():
            raise Unfair("it starts processes that leave its group, and cannot be stopped")

    def _is_one_group(self) -> bool:
        groups = set()
        for pid in self._members:
            with suppress(ProcessLookupError):
                groups.add(os.getpgid(pid))
        return len(groups) <= 1

    def _refresh(self) -> None:
        """Listing is slow, and needed only if the machine has started a thread since."""
        newest = Path("/proc/loadavg").read_text().split()[-1]
        if newest != self._newest or newest == "0":  # as in some sandboxes
            with suppress(ProcessLookupError):
                self._newest, self._members = newest, self._processes()
                self._watched = list(self._tasks())

    def _threads(self) -> dict[Path, _Thread]:
        self._refresh()
        found = {}
        for task in self._watched:
            with suppress(OSError):
                if (status := _status(task))[2] == "Z":
                    continue
                if not int(status[3] or 0) and status[2] != "R":
                    raise Unfair("this system does not show what its other threads do")
                cpu_ns = _cpu_ns(task)
                process = int(task.parts[2])
                found[task] = _Thread(
                    process, status[1], status[2] == "R", int(status[3] or 0), cpu_ns
                )
        return found

    def _processes(self) -> set[int]:
        session = os.getsid(self._process)
        found = {self._process, *descendants(session)}
        for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal()):
            with suppress(OSError):
                found |= {pid} if os.getsid(pid) == session else set()
        return found

    def _tasks(self) -> Iterator[Path]:
        for pid in self._members:
            with suppress(OSError):
                for task in Path(f"/proc/{pid}/task").iterdir():
                    with suppress(OSError):
                        if int(task.name) != self.leader and not _OF_TOOLS.match(_status(task)[1]):
                            yield task


def _status(task: Path) -> re.Match[str]:
    if found := _STATUS.match((task / "status").read_text(errors="replace")):
        return found
    raise ProcessLookupError


def _cpu_ns(task: Path) -> int:
    user, system = (task / "stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) * 10**9 // os.sysconf("SC_CLK_TCK")


def _woke(old: _Thread, new: _Thread) -> bool:
    if old.is_running:
        return new.sleeps - old.sleeps > _SLEEPS_TO_SETTLE
    return new.is_running or new.sleeps > old.sleeps
