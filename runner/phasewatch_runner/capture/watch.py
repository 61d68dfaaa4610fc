"""Watching the machine around one process: its state before and after, and peak memory."""

import os
import re
import select
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from phasewatch_runner.capture import gpus, witness

INTERVAL_S = 0.05
_PEAK = re.compile(rb"\nVmHWM:\s*(\d+) kB")
_NSYS_ITSELF = (b"Name:\tnsys", b"Name:\tQdstrmImporter", b"Name:\tCudaGpuInfoDump")
_IN_THE_PROGRAM = b"NSYS_PROFILING_SESSION_ID="  # nsys sets it there, and not in its own processes


class Watch:
    """Records the machine's state around one run, and the peak host and GPU memory of that run.

    The state before is taken on creation, so make it just before the process starts.
    """

    def __init__(self, env: Mapping[str, str], with_root: bool = False) -> None:
        """`with_root` says that the process is the program itself, and does not only start it."""
        self._with_root, self._elapsed_ns = with_root, 0
        self._gpus = list(gpus.visible(env).values())
        self._witness = witness.Witness(to) if (to := env.get(witness.VARIABLE)) else None
        self._before = self._state()
        self._of_others = self._paused_at = self._gpu_bytes()
        self._host_peak = self._gpu_peak = 0
        self._follower: threading.Thread | None = None
        self._ended_at_ns: int | None = None
        self.has_seen_traced = False  # a process under nsys, as opposed to one of nsys's own
        self.fullest = 0.0  # the largest share of a GPU's memory that was in use, by anyone

    def _state(self) -> dict[str, Any]:
        load = round(os.getloadavg()[0] / (os.cpu_count() or 1), 2)
        return {"cpu_load": load, "gpus": [gpus.state(gpu) for gpu in self._gpus]}

    def _gpu_bytes(self) -> list[int]:
        return [gpus.memory_bytes(gpu)[0] for gpu in self._gpus]

    def wait(self, process: subprocess.Popen[bytes], timeout: float) -> None:
        deadline, ended = time.monotonic() + timeout, threading.Event()
        began = time.monotonic_ns()

        def reap() -> None:
            process.wait()
            self._elapsed_ns = time.monotonic_ns() - began
            ended.set()

        threading.Thread(target=reap, daemon=True).start()
        while not ended.wait(INTERVAL_S):
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(process.args, timeout)
            self.sample(process.pid)

    def sample(self, pid: int) -> None:
        below = list(descendants(pid))
        if self._witness:
            self._witness.look_at([pid, *below])
        if not self._with_root and not self._follower:
            self._follow(next(filter(_is_traced, below), None))
        own = [pid, *below] if self._with_root else below
        self._host_peak = max([self._host_peak, *map(_peak_bytes, own)])
        for gpu, others in zip(self._gpus, self._of_others, strict=True):
            used, total = gpus.memory_bytes(gpu)
            self._gpu_peak = max(self._gpu_peak, used - others)
            self.fullest = max(self.fullest, used / max(total, 1))

    def _follow(self, program: int | None) -> None:
        """Notes the moment at which the program ends, which nsys sees only some time later."""

        def await_end(descriptor: int) -> None:
            (waiting := select.poll()).register(descriptor, select.POLLIN)
            waiting.poll()
            self._ended_at_ns = time.time_ns()
            os.close(descriptor)

        if program:
            self.has_seen_traced = True
            with suppress(OSError):
                arguments = (os.pidfd_open(program),)
                self._follower = threading.Thread(target=await_end, args=arguments, daemon=True)
                self._follower.start()

    def pause(self) -> None:
        """Until `resume`, what a GPU gains or loses is another process's."""
        self._paused_at = self._gpu_bytes()

    def resume(self) -> None:
        figures = zip(self._of_others, self._gpu_bytes(), self._paused_at, strict=True)
        self._of_others = [others + now - then for others, now, then in figures]

    def report(self) -> dict[str, Any]:
        return {
            "before": self._before,
            "after": self._state(),
            "host_bytes": self._host_peak,
            "gpu_bytes": self._gpu_peak,
            "elapsed_ns": self._elapsed_ns,
            "ended_at_ns": self._ended_at_ns,
        }


def descendants(pid: int) -> Iterator[int]:
    """The process ids of all that descend from `pid`, each parent before its children.

    They come from the kernel's own lists: psutil would read all of /proc, which slows the case.
    """
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (thread / "children").read_bytes().split()):
                yield child
                yield from descendants(child)


def _is_traced(pid: int) -> bool:
    with suppress(OSError):
        return _IN_THE_PROGRAM in Path(f"/proc/{pid}/environ").read_bytes()
    return False


def _peak_bytes(pid: int) -> int:
    """The kernel keeps each process's peak, so nothing is missed between two looks."""
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        if not status.startswith(_NSYS_ITSELF) and (found := _PEAK.search(status)):
            return int(found[1]) * 1024
    return 0
